//! Every fused operation against its plain form, on sizes that fill no vector or tile evenly.

use tch::{Device, Kind, Tensor};

use super::*;

/// Runs `case` plainly in f32, and fused in each precision, on the same inputs.
fn fused_matches_plain(shapes: &[&[i64]], case: impl Fn(&dyn Ops, Vec<Tensor>) -> Vec<Tensor>) {
    let inputs = |kind| {
        let wave = |(index, shape): (usize, &&[i64])| {
            let ramp = Tensor::arange(shape.iter().product::<i64>(), (Kind::Double, Device::Cpu));
            (((ramp + 17 * index as i64).square() * 0.37).sin() * 2.5)
                .view(*shape)
                .to_kind(Kind::BFloat16)
                .to_kind(kind)
        };
        shapes.iter().enumerate().map(wave).collect()
    };
    let expected = case(plain(), inputs(Kind::Float));
    let [f32, bf16] = [Kind::Float, Kind::BFloat16].map(|kind| tuned(Device::Cpu, kind));
    for (ops, kind, tolerance) in
        [(f32, Kind::Float, 1e-5), (integer(), Kind::Float, 5e-4), (bf16, Kind::BFloat16, 2e-2)]
    {
        for (index, (found, expected)) in case(ops, inputs(kind)).iter().zip(&expected).enumerate() {
            let error = ((found.to_kind(Kind::Float) - expected).abs().max() / expected.abs().max()).double_value(&[]);
            assert!(error < tolerance, "result {index} in {kind:?} is off by {error}");
        }
    }
}

#[test]
fn the_products_of_a_linear_layer() {
    fused_matches_plain(&[&[21, 40], &[35, 40], &[35], &[21, 35]], |ops, x| {
        let (products, [gain, bias]) = (ops.products(), [1, 2].map(|at| x[at].to_kind(Kind::Float).copy()));
        products.weight_gradients(&x[3], &x[0], Affine { gain: &gain, bias: &bias });
        let [alone, added] = [None, Some(x[0].copy())].map(|sum| products.input_gradient(&x[3], &x[1], sum.as_ref()));
        let blocks = x[0].view([3, 7, 40]);
        let [wide, tall] = [[1, 2], [2, 1]].map(|[a, b]| blocks.permute([0, a, b]));
        let grams = [products.batched(&wide, &tall), products.batched(&tall, &wide)];
        [products.linear(&x[0], &x[1], &x[2]), gain, bias, alone, added].into_iter().chain(grams).collect()
    });
}

#[test]
fn a_step_with_momentum() {
    fused_matches_plain(&[&[3, 5, 7][..]; 4], |ops, x| {
        let [weights, gradients, momenta] = [0, 1, 2].map(|at| x[at].to_kind(Kind::Float));
        let _ = gradients.get(1).get(2).fill_(f64::NAN);
        let (direction, scalars) = (x[3].to_kind(Kind::BFloat16), [0.5f32, 0.9, 0.8, -0.3].map(Tensor::from));
        ops.momentum_step([&weights, &gradients, &momenta], &direction, scalars.each_ref());
        vec![weights, gradients + 1, momenta]
    });
}

#[test]
fn the_likeliest_tokens() {
    for count in [1, 5, 150] {
        fused_matches_plain(&[&[4, 150]], |ops, x| {
            let (scores, ids) = ops.likeliest(&(&x[0] * 4), count);
            vec![scores, x[0].gather(1, &ids, false)]
        });
    }
}

#[test]
fn gelu_and_its_slope() {
    fused_matches_plain(&[&[7, 45], &[7, 45]], |ops, x| {
        let (y, saved) = ops.gelu(&x[0] * 4);
        vec![y, ops.gelu_backward(x[1].copy(), saved)]
    });
}

#[test]
fn residual_norm() {
    fused_matches_plain(&[&[9, 40], &[9, 40], &[40], &[40], &[9, 40]], |ops, x| {
        let affine = Affine { gain: &x[2], bias: &x[3] };
        let [gain, bias] = [(); 2].map(|()| Tensor::ones([40], (Kind::Float, Device::Cpu)));
        let (y, saved) = ops.add_norm(x[0].copy(), &x[1], affine, 0.25, Dropout { rate: 0.0, key: 1 });
        let (branch, residual) = ops.add_norm_backward(x[4].copy(), saved, affine, Affine { gain: &gain, bias: &bias });
        vec![y, branch, residual, gain, bias]
    });
}

#[test]
fn attention_within_and_across_sentences() {
    let own = [0, 1, 6, 41, 57];
    for (keys, causal) in [(own, false), (own, true), ([0, 19, 20, 23, 57], false)] {
        fused_matches_plain(&[&[57, 3 * 72], &[57, 72]], |ops, x| {
            let split = |x: &Tensor| Qkv { q: x.narrow(1, 0, 72), k: x.narrow(1, 72, 72), v: x.narrow(1, 144, 72) };
            let (layout, grads) = (Layout::new(&Spans::new(&own), &Spans::new(&keys), 3, causal), x[0].zeros_like());
            let (out, saved) = ops.attention(&split(&x[0]), &layout);
            ops.attention_backward(&x[1], &split(&x[0]), &layout, saved, &mut split(&grads));
            vec![out, grads]
        });
    }
}

#[test]
fn attention_over_a_cache() {
    let slots = (Tensor::arange(3 * 19, (Kind::Int64, Device::Cpu)) * 7).remainder(30).view([3, 19]);
    for lengths in [None, Some(Tensor::from_slice(&[1i64, 19, 16]))] {
        let lookup = Lookup::new(slots.copy(), lengths);
        fused_matches_plain(&[&[3, 48], &[30, 96]], |ops, x| vec![ops.attend_cached(&x[0], &x[1], &lookup, 2)]);
    }
}

#[test]
fn cross_entropy_and_argmax() {
    fused_matches_plain(&[&[4, 77]], |ops, x| {
        let (loss, grad) = ops.cross_entropy(&x[0] * 16, &Tensor::from_slice(&[0, 76, NO_LABEL, 33]), 0.1);
        vec![loss, grad, x[0].gather(1, &ops.argmax(&x[0]).unsqueeze(1), false)]
    });
}

#[test]
fn dropout_keeps_its_share_and_repeats_its_mask_backwards() {
    let ops = tuned(Device::Cpu, Kind::Float);
    let ones = || Tensor::ones([500, 64], (Kind::Float, Device::Cpu));
    let dropout = Dropout { rate: 0.25, key: 0x1234_5678_9abc_def0 };
    let (mask, saved) = ops.dropout(ones(), dropout);
    assert!((mask.mean(None).double_value(&[]) - 1.0).abs() < 0.01);
    assert!(mask.equal(&ops.dropout_backward(ones(), saved)));
    let other = ops.dropout(ones(), Dropout { key: 0x0fed_cba9_8765_4321, ..dropout }).0;
    assert!(((&mask * other).mean(None).double_value(&[]) - 1.0).abs() < 0.02, "two keys give unrelated masks");

    let (gain, x) = (ones().get(0), ones().cumsum(1, None).sin());
    let (affine, sums) = (Affine { gain: &gain, bias: &gain }, ones());
    let (y, saved) = ops.add_norm(x.copy(), &x.cos(), affine, 1e-5, dropout);
    let (expected, _) = plain().add_norm(&x * &mask, &x.cos(), affine, 1e-5, Dropout { rate: 0.0, key: 0 });
    assert!(y.allclose(&expected, 1e-4, 1e-5, false));
    let (branch, residual) = ops.add_norm_backward(x, saved, affine, Affine { gain: &sums.get(0), bias: &sums.get(1) });
    assert!(branch.allclose(&(residual * mask), 1e-5, 1e-6, false));
}

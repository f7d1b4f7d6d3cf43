//! The operations that have a hand-written kernel, against their plain forms on the CPU in f32. The sizes fill no warp
//! or block evenly.

use tch::{Device, Kind, Tensor};

use crate::ops::{Affine, Dropout, Lookup, NO_LABEL, Ops, plain};
use crate::shim::AdamW;

/// Where a case runs, and in which precision.
#[derive(Clone, Copy)]
struct Place<'a> {
    ops: &'a dyn Ops,
    device: Device,
    kind: Kind,
}

impl Place<'_> {
    /// The same everywhere, and exact in bf16.
    fn values(&self, seed: i64, shape: &[i64]) -> Tensor {
        let ramp = Tensor::arange(shape.iter().product::<i64>(), (Kind::Double, Device::Cpu)) + 17 * seed;
        ((ramp.square() * 0.37).sin() * 2.5).view(shape).to_kind(Kind::BFloat16).to_kind(self.kind).to(self.device)
    }

    fn integers(&self, values: &[i64]) -> Tensor {
        Tensor::from_slice(values).to(self.device)
    }

    fn sums(&self, shape: &[i64]) -> Tensor {
        Tensor::ones(shape, (Kind::Float, self.device))
    }
}

/// For each operation, its largest error as a share of its largest result. Rounding to bf16 explains up to 0.02.
/// Weight gradients need a GPU.
pub fn compare_kernels(ops: &dyn Ops, device: Device) -> Vec<(&'static str, f64)> {
    type Case = fn(Place) -> Vec<Tensor>;
    let place = Place { ops, device, kind: Kind::BFloat16 };
    let reference = Place { ops: plain(), device: Device::Cpu, kind: Kind::Float };
    let mut cases: Vec<(_, Case)> = vec![
        ("norm", norm),
        ("cross-entropy", cross_entropy),
        ("likeliest", likeliest),
        ("cached attention", cached),
        ("AdamW", adamw),
    ];
    cases.extend(device.is_cuda().then_some(("weight gradients", weight_gradients as Case)));
    let errors = cases.into_iter().map(|(name, case)| (name, error(&case(place), &case(reference))));
    errors.chain([("dropout", dropout(place))]).collect()
}

pub(super) fn error(found: &[Tensor], expected: &[Tensor]) -> f64 {
    let errors = found.iter().zip(expected).map(|(found, expected)| {
        let [found, expected] = [found, expected].map(|x| x.to(Device::Cpu).to_kind(Kind::Float));
        ((found - &expected).abs().max() / expected.abs().max()).double_value(&[]).abs()
    });
    errors.max_by(f64::total_cmp).expect("there are results")
}

/// The output; and the gradients of the branch, the residual, the gain and the bias.
fn through_norm(place: Place, branch: Tensor, rate: f64) -> [Tensor; 5] {
    let (shape, width) = (branch.size(), [branch.size()[1]]);
    let affine = Affine { gain: &place.values(1, &width), bias: &place.values(2, &width) };
    // So large an epsilon shows in the result.
    let (y, saved) = place.ops.add_norm(branch, &place.values(3, &shape), affine, 0.25, Dropout { rate, key: 1 });
    let [gain, bias] = [(); 2].map(|()| place.sums(&width));
    let sums = Affine { gain: &gain, bias: &bias };
    let (branch, residual) = place.ops.add_norm_backward(place.values(4, &shape), saved, affine, sums);
    [y, branch, residual, gain, bias]
}

fn norm(place: Place) -> Vec<Tensor> {
    [[9, 40], [6, 1032]].iter().flat_map(|shape| through_norm(place, place.values(0, shape), 0.0)).collect()
}

/// The backward pass shows its mask. The forward pass must have used that one, and the next call must use another.
fn dropout(place: Place) -> f64 {
    const RATE: f64 = 0.25;
    let branch = || place.values(0, &[80, 264]);
    let [found, other] = [(); 2].map(|()| through_norm(place, branch(), RATE));
    let [mask, other] = [&found, &other].map(|results| results[1].ne(0).to_kind(Kind::Float) / (1.0 - RATE));
    let reference = Place { ops: plain(), kind: Kind::Float, ..place };
    let mut expected = through_norm(reference, branch() * &mask, 0.0);
    expected[1] = &expected[1] * &mask;
    // Both means are 1, with deviations of 0.004 and 0.006.
    let chance = [mask.mean(None), (&mask * other).mean(None)].map(|mean| (mean.double_value(&[]) - 1.0).abs() / 2.0);
    chance.into_iter().chain([error(&found, &expected)]).max_by(f64::total_cmp).expect("there are results")
}

fn cross_entropy(place: Place) -> Vec<Tensor> {
    let case = |width: i64| {
        let labels = place.integers(&[0, width - 1, NO_LABEL, 13]);
        <[_; 2]>::from(place.ops.cross_entropy(place.values(0, &[4, width]) * 4, &labels, 0.1))
    };
    [72, 2600, 33_000].into_iter().flat_map(case).collect()
}

fn likeliest(place: Place) -> Vec<Tensor> {
    let case = |(width, count): (i64, i64)| {
        let logits = place.values(0, &[3, width]) * 4;
        let _ = logits.select(1, 2).fill_(f64::NEG_INFINITY);
        let (scores, columns) = place.ops.likeliest(&logits, count);
        // Equal logits may come in any order, but none twice.
        let distinct = logits.zeros_like().scatter_value(1, &columns, 1).sum(Kind::Float);
        [scores, logits.gather(1, &columns, false), distinct]
    };
    [(24, 23), (2600, 5)].into_iter().flat_map(case).collect()
}

fn cached(place: Place) -> Vec<Tensor> {
    let lengths = || place.integers(&[1, 19, 16]);
    let slots =
        || place.integers(&(0..3 * 25).map(|at| at * 7 % 30).collect::<Vec<_>>()).view([3, 25]).narrow(1, 0, 19);
    let runs = Lookup::runs(&place.integers(&[29, 3, 0]), lengths(), 32);
    let mut results = Vec::new();
    for lookup in [Lookup::new(slots(), None), Lookup::new(slots(), Some(lengths())), runs] {
        for (heads, width) in [(1, 8), (3, 72), (2, 256), (1, 256)] {
            let (q, cache) = (place.values(0, &[3, width]) / 4, place.values(1, &[30, 2 * width]));
            results.push(place.ops.attend_cached(&q, &cache, &lookup, heads));
        }
    }
    results
}

fn weight_gradients(place: Place) -> Vec<Tensor> {
    let (gain, bias) = (place.sums(&[264, 40]), place.sums(&[264]));
    let (grad, x) = (place.values(0, &[70, 264]), place.values(1, &[70, 40]));
    place.ops.products().weight_gradients(&grad, &x, Affine { gain: &gain, bias: &bias });
    vec![gain, bias]
}

/// Three steps, of which the second is skipped. The rate is large, so that a wrong update shows in the weights.
fn adamw(place: Place) -> Vec<Tensor> {
    const SETTINGS: AdamW = AdamW { beta1: 0.9, beta2: 0.98, epsilon: 0.05, weight_decay: 0.3 };
    let values = |seed| place.values(seed, &[8400]).to_kind(Kind::Float);
    let (weights, first, second, working) =
        (values(0), values(1) / 8, values(2).square() / 64, place.values(0, &[8400]));
    let mut left = place.sums(&[8400]);
    for (seed, step, skip) in [(3, 1.0, 0.0), (4, 1.0, 1.0), (5, 2.0, 0.0)] {
        let (gradients, scalars) = (values(seed), [0.7_f32, step, 3.0, skip].map(|x| Tensor::from(x).to(place.device)));
        place.ops.adamw([&weights, &gradients, &first, &second, &working], &SETTINGS, scalars.each_ref());
        left += gradients;
    }
    vec![weights, first, second, working, left]
}

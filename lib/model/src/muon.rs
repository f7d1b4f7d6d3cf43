//! Muon (Jordan and others, 2024): a matrix moves along its momentum with the singular values evened out.

use tch::Tensor;

use crate::network::Hardware;

const MOMENTUM: f64 = 0.95;
const WEIGHT_DECAY: f64 = 0.1;
/// An entry's typical step, in learning rates, whatever the matrix's shape. So one rate serves Muon and Adam.
const STEP: f64 = 0.4;
/// `x ← ax + bx³ + cx⁵` on every singular value; five rounds bring all but the tiniest near 1.
const QUINTIC: [f64; 3] = [3.4445, -4.7750, 2.0315];
const ROUNDS: usize = 5;

/// `blocks` are the weights, gradients and momenta, each `[blocks, rows, columns]`. The scalars are as for Adam.
pub fn update(blocks: [Tensor; 3], [rate, scale, skip]: [&Tensor; 3], hardware: Hardware) {
    let [mut weights, mut gradients, mut momenta] = blocks;
    let size = weights.size();
    if size[0] == 0 {
        return;
    }
    let taken: Tensor = 1 - skip;
    gradients *= &taken / scale;
    let _ = gradients.nan_to_num_(0.0, 0.0, 0.0);
    momenta *= 1 - &taken * (1.0 - MOMENTUM);
    momenta += &gradients;
    let ahead = gradients + &momenta * MOMENTUM;
    let direction = match size[1] > size[2] {
        true => orthogonalise(&ahead.transpose(1, 2), hardware).transpose(1, 2),
        false => orthogonalise(&ahead, hardware),
    };
    let rate = rate * taken;
    weights *= 1 - &rate * WEIGHT_DECAY;
    let _ = weights.addcmul_(&direction, &(rate * (-STEP * (size[1].max(size[2]) as f64).sqrt())));
}

/// For blocks that are no taller than wide.
fn orthogonalise(x: &Tensor, hardware: Hardware) -> Tensor {
    let [a, b, c] = QUINTIC;
    let mut x = (x / (x.norm_scalaropt_dim(2, [1, 2], true) + 1e-12)).to_kind(hardware.kind);
    let (products, plus) = (hardware.ops.products(), |x: Tensor, diagonal: f64| {
        let _ = x.diagonal(0, 1, 2).g_add_scalar_(diagonal);
        x
    });
    for _ in 0..ROUNDS {
        let gram = products.batched(&x, &x.transpose(1, 2));
        x = products.batched(&plus(products.batched(&gram, &plus(&gram * c, b)), a), &x);
    }
    x
}

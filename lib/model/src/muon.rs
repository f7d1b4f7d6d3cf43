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

/// Where the weights will move, from gradients that count `factor` times. All are `[blocks, rows, columns]`.
/// It changes no state, so a group can share this work out, and still lose a member before the update.
pub fn direction([gradients, momenta]: [&Tensor; 2], factor: &Tensor, hardware: Hardware) -> Tensor {
    // Nesterov's g + m(g + m × momenta), up to its length.
    let share = MOMENTUM.powi(2) / (1.0 + MOMENTUM + MOMENTUM.powi(2));
    let ahead = (gradients * factor).nan_to_num_(0.0, 0.0, 0.0).lerp_(momenta, share);
    match ahead.size()[1] > ahead.size()[2] {
        true => orthogonalise(&ahead.transpose(1, 2), hardware).transpose(1, 2),
        false => orthogonalise(&ahead, hardware),
    }
}

/// `blocks` are the weights, gradients and momenta. `taken` is 1, or 0 for a step that is skipped.
pub fn update(blocks: [&Tensor; 3], direction: &Tensor, [rate, factor, taken]: [&Tensor; 3], hardware: Hardware) {
    let (size, rate) = (direction.size(), rate * taken);
    let (keep, decay): (Tensor, Tensor) = (1 - taken * (1.0 - MOMENTUM), 1 - &rate * WEIGHT_DECAY);
    let step = rate * (-STEP * (size[1].max(size[2]) as f64).sqrt());
    hardware.ops.momentum_step(blocks, direction, [factor, &keep, &decay, &step]);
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

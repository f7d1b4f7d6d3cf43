//! The operations that the model is written in, over packed `[tokens, width]` tensors.
//!
//! Each has a plain ATen form, which is the reference and runs anywhere. A device overrides those that it does better.

mod cpu;
mod cuda;
mod layout;
mod plain;
#[cfg(test)]
mod tests;

use tch::{Device, Kind, Tensor};

pub use cpu::{Quantised, integers_are_fast};
pub use cuda::{compare_kernels, hand_written};
pub use layout::{Layout, Lookup, Spans};

use crate::shim::AdamW;

/// The label of a row that has neither loss nor gradient.
pub const NO_LABEL: i64 = -1;

#[derive(Clone, Copy)]
pub struct Dropout {
    pub rate: f64,
    /// Picks the mask in the fused forms. The plain form draws from libtorch's generator.
    pub key: u64,
}

/// A norm's gain or a linear layer's weight, with its bias; or their gradients.
#[derive(Clone, Copy)]
pub struct Affine<'a> {
    pub gain: &'a Tensor,
    pub bias: &'a Tensor,
}

/// Queries `[query tokens, width]`, keys and values `[key tokens, width]`, or their gradients. Rows may be strided.
pub struct Qkv {
    pub q: Tensor,
    pub k: Tensor,
    pub v: Tensor,
}

/// What a forward pass keeps. Only the implementation that made it can read it.
pub struct Saved(Box<dyn std::any::Any>);

impl Saved {
    fn new<T: 'static>(value: T) -> Self {
        Self(Box::new(value))
    }

    fn take<T: 'static>(self) -> T {
        *self.0.downcast().expect("a backward pass runs on the operations of its forward pass")
    }
}

/// The matrix products. A weight is `[outputs, inputs]`.
pub trait Products: Send + Sync {
    fn linear(&self, x: &Tensor, weight: &Tensor, bias: &Tensor) -> Tensor {
        bias.addmm(x, &weight.tr())
    }

    /// Added to `sum`, in place, if there is one.
    fn input_gradient(&self, grad: &Tensor, weight: &Tensor, sum: Option<&Tensor>) -> Tensor {
        sum.map_or_else(|| grad.mm(weight), |sum| sum.shallow_clone().addmm_(grad, weight))
    }

    /// Adds to `sums`, which are f32.
    fn weight_gradients(&self, grad: &Tensor, x: &Tensor, sums: Affine) {
        let (mut weight, mut bias) = (sums.gain.shallow_clone(), sums.bias.shallow_clone());
        if x.kind() == Kind::Float {
            let _ = weight.addmm_(&grad.tr(), x);
        } else {
            weight += grad.tr().mm(x);
        }
        bias += grad.sum_dim_intlist(0, false, None);
    }

    /// `[blocks, rows, depth]` by `[blocks, depth, columns]`
    fn batched(&self, a: &Tensor, b: &Tensor) -> Tensor {
        a.bmm(b)
    }
}

/// A tensor passed by value may be overwritten.
pub trait Ops: Send + Sync {
    fn products(&self) -> &dyn Products {
        &plain::Aten
    }

    fn gelu(&self, x: Tensor) -> (Tensor, Saved) {
        (x.gelu("none"), Saved::new(x))
    }

    fn gelu_backward(&self, grad: Tensor, saved: Saved) -> Tensor {
        saved.take::<Tensor>().gelu_backward(&grad, "none")
    }

    /// `norm(residual + dropout(branch))`
    fn add_norm(
        &self,
        branch: Tensor,
        residual: &Tensor,
        affine: Affine,
        epsilon: f64,
        dropout: Dropout,
    ) -> (Tensor, Saved) {
        plain::add_norm(branch, residual, affine, epsilon, dropout)
    }

    /// Adds to `sums`, and gives the gradients of (branch, residual), which share memory when nothing was dropped.
    fn add_norm_backward(&self, grad: Tensor, saved: Saved, affine: Affine, sums: Affine) -> (Tensor, Tensor) {
        plain::add_norm_backward(grad, saved, affine, sums)
    }

    /// Zeroes entries at random and scales the rest up.
    fn dropout(&self, x: Tensor, dropout: Dropout) -> (Tensor, Saved) {
        let (x, mask) = plain::dropout(x, dropout.rate);
        (x, Saved::new(mask))
    }

    fn dropout_backward(&self, grad: Tensor, saved: Saved) -> Tensor {
        plain::dropout_backward(grad, saved.take())
    }

    fn attention(&self, input: &Qkv, layout: &Layout) -> (Tensor, Saved) {
        plain::attention(input, layout)
    }

    /// Fills `grads`.
    fn attention_backward(&self, grad: &Tensor, _input: &Qkv, layout: &Layout, saved: Saved, grads: &mut Qkv) {
        plain::attention_backward(grad, layout, saved, grads);
    }

    /// One query a row, over the rows of `keys_values` (`[slots, 2 × width]`) that `lookup` names.
    fn attend_cached(&self, q: &Tensor, keys_values: &Tensor, lookup: &Lookup, heads: i64) -> Tensor {
        plain::attend_cached(q, keys_values, lookup, heads)
    }

    /// Each row's loss in f32 and without smoothing, and the gradient of the summed loss with it.
    fn cross_entropy(&self, logits: Tensor, labels: &Tensor, smoothing: f64) -> (Tensor, Tensor) {
        plain::cross_entropy(logits, labels, smoothing)
    }

    /// The column of each row's largest entry.
    fn argmax(&self, logits: &Tensor) -> Tensor {
        logits.argmax(1, false)
    }

    /// Each row's `count` largest log-probabilities in f32, falling, and their columns.
    fn likeliest(&self, logits: &Tensor, count: i64) -> (Tensor, Tensor) {
        logits.log_softmax(1, Kind::Float).topk(count, 1, true, true)
    }

    /// [`crate::shim::fused_adamw`] on the weights, gradients and moments, with its rate, step, scale and skip. Also
    /// brings the fifth buffer, the weights in this precision, up to date, and clears the gradients.
    fn adamw(&self, buffers: [&Tensor; 5], settings: &AdamW, scalars: [&Tensor; 4]) {
        plain::adamw(buffers, settings, scalars);
    }

    /// On f32 `[weights, gradients, momenta]`, with f32 scalars `[factor, keep, decay, step]` and a bf16 `direction`:
    /// `momenta ← keep × momenta + factor × gradients`, `weights ← decay × weights + step × direction`. A gradient
    /// that is not finite counts as zero, and all are cleared.
    fn momentum_step(&self, buffers: [&Tensor; 3], direction: &Tensor, scalars: [&Tensor; 4]) {
        plain::momentum_step(buffers, direction, scalars);
    }
}

struct Plain;

impl Ops for Plain {}

pub fn plain() -> &'static dyn Ops {
    &Plain
}

/// For f32 tensors on the CPU, with products in 16-bit integers.
pub fn integer() -> &'static dyn Ops {
    &cpu::INTEGER
}

/// The fastest operations for a device and precision.
pub fn tuned(device: Device, kind: Kind) -> &'static dyn Ops {
    match (device, kind) {
        (Device::Cpu, Kind::Float) => &cpu::F32,
        (Device::Cpu, Kind::BFloat16) => &cpu::BF16,
        (Device::Cuda(_), Kind::BFloat16) => &cuda::LIBRARY,
        _ => &Plain,
    }
}

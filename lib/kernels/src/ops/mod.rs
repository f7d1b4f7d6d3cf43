//! The operations that the model is written in, over packed `[tokens, width]` tensors.
//!
//! Each has a plain ATen form, which is the reference and runs anywhere. A device overrides those that it does better.

mod cpu;
mod flash;
mod layout;
mod plain;
#[cfg(test)]
mod tests;

use tch::{Device, Kind, Tensor};

pub use layout::{Layout, Lookup};

pub const NORM_EPSILON: f64 = 1e-5;

#[derive(Clone, Copy)]
pub struct Dropout {
    pub rate: f64,
    /// Picks the mask in the fused forms. The plain form draws from libtorch's generator.
    pub key: u64,
}

/// A norm's gain and bias, or their gradients.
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

/// A tensor passed by value may be overwritten.
pub trait Ops: Send + Sync {
    fn gelu(&self, x: Tensor) -> (Tensor, Saved) {
        (x.gelu("none"), Saved::new(x))
    }

    fn gelu_backward(&self, grad: Tensor, saved: Saved) -> Tensor {
        saved.take::<Tensor>().gelu_backward(&grad, "none")
    }

    /// `norm(residual + dropout(branch))`
    fn add_norm(&self, branch: Tensor, residual: &Tensor, affine: Affine, dropout: Dropout) -> (Tensor, Saved) {
        plain::add_norm(branch, residual, affine, dropout)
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

    /// The summed loss without smoothing, and the gradient of the summed loss with it.
    fn cross_entropy(&self, logits: Tensor, labels: &Tensor, smoothing: f64) -> (Tensor, Tensor) {
        plain::cross_entropy(logits, labels, smoothing)
    }

    /// The column of each row's largest entry.
    fn argmax(&self, logits: &Tensor) -> Tensor {
        logits.argmax(1, false)
    }
}

struct Plain;

impl Ops for Plain {}

pub fn plain() -> &'static dyn Ops {
    &Plain
}

/// The fastest operations for a device and precision.
pub fn tuned(device: Device, kind: Kind) -> &'static dyn Ops {
    match (device, kind) {
        (Device::Cpu, Kind::Float) => &cpu::F32,
        (Device::Cpu, Kind::BFloat16) => &cpu::BF16,
        (Device::Cuda(_), Kind::BFloat16) => &flash::Flash,
        _ => &Plain,
    }
}

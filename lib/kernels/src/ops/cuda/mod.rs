//! A GPU in bf16: libtorch's flash attention and products, and on request the kernels of `cuda/`.

mod compare;
mod flash;
mod kernels;
mod nvrtc;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};
use tch::{Kind, Tensor};

use super::{Affine, Dropout, Layout, Lookup, Ops, Products, Qkv, Saved, plain};
use crate::shim::AdamW;
pub use compare::compare_kernels;
use kernels::Kernels;

pub struct Cuda(Option<Kernels>);

pub static LIBRARY: Cuda = Cuda(None);

/// Compiles the hand-written kernels for a GPU, which must be this thread's current one.
pub fn hand_written(index: usize) -> Result<&'static dyn Ops> {
    let module = nvrtc::Module::load(index).context("cannot load the CUDA kernels: unset PATOIS_CUDA_KERNELS")?;
    Ok(Box::leak(Box::new(Cuda(Some(Kernels(Box::new(module)))))))
}

impl Cuda {
    /// A vocabulary need not be a multiple of 8, as the model's width is.
    fn kernels_for(&self, x: &Tensor) -> Option<&Kernels> {
        self.0.as_ref().filter(|_| x.size()[1] % 8 == 0)
    }
}

impl Products for Cuda {
    fn weight_gradients(&self, grad: &Tensor, x: &Tensor, sums: Affine) {
        let _ = sums.gain.addmm_dtype_out(sums.gain, &grad.tr(), x, Kind::Float);
        match self.kernels_for(grad) {
            Some(kernels) => kernels.add_column_sums(grad, sums.bias),
            None => _ = sums.bias.shallow_clone().g_add_(&grad.sum_dim_intlist(0, false, Kind::Float)),
        }
    }
}

impl Ops for Cuda {
    fn products(&self) -> &dyn Products {
        self
    }

    fn add_norm(
        &self,
        branch: Tensor,
        residual: &Tensor,
        affine: Affine,
        epsilon: f64,
        dropout: Dropout,
    ) -> (Tensor, Saved) {
        match &self.0 {
            Some(kernels) => kernels.add_norm(branch, residual, affine, epsilon, dropout.rate),
            None => plain::add_norm(branch, residual, affine, epsilon, dropout),
        }
    }

    fn add_norm_backward(&self, grad: Tensor, saved: Saved, affine: Affine, sums: Affine) -> (Tensor, Tensor) {
        match &self.0 {
            Some(kernels) => kernels.add_norm_backward(grad, saved, affine, sums),
            None => plain::add_norm_backward(grad, saved, affine, sums),
        }
    }

    fn attention(&self, input: &Qkv, layout: &Layout) -> (Tensor, Saved) {
        flash::attention(input, layout)
    }

    fn attention_backward(&self, grad: &Tensor, input: &Qkv, layout: &Layout, saved: Saved, grads: &mut Qkv) {
        flash::attention_backward(grad, input, layout, saved, grads);
    }

    fn attend_cached(&self, q: &Tensor, keys_values: &Tensor, lookup: &Lookup, heads: i64) -> Tensor {
        match &self.0 {
            Some(kernels) => kernels.attend_cached(q, keys_values, lookup, heads),
            None => flash::attend_cached(q, keys_values, lookup, heads),
        }
    }

    fn cross_entropy(&self, logits: Tensor, labels: &Tensor, smoothing: f64) -> (Tensor, Tensor) {
        match self.kernels_for(&logits) {
            Some(kernels) => kernels.cross_entropy(logits, labels, smoothing),
            None => plain::cross_entropy(logits, labels, smoothing),
        }
    }

    fn likeliest(&self, logits: &Tensor, count: i64) -> (Tensor, Tensor) {
        match self.kernels_for(logits) {
            Some(kernels) => kernels.likeliest(logits, count),
            None => super::plain().likeliest(logits, count),
        }
    }

    fn adamw(&self, buffers: [&Tensor; 5], settings: &AdamW, scalars: [&Tensor; 4]) {
        match &self.0 {
            Some(kernels) => kernels.adamw(buffers, settings, scalars),
            None => plain::adamw(buffers, settings, scalars),
        }
    }
}

//! The optimiser's update in one pass.

use anyhow::{Result, ensure};
use tch::{Kind, Tensor};

use super::ffi::{Failure, RawTensor, raw};

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct AdamW {
    pub beta1: f64,
    pub beta2: f64,
    pub epsilon: f64,
    pub weight_decay: f64,
}

unsafe extern "C" {
    fn patois_fused_adamw(
        weights: RawTensor,
        gradients: RawTensor,
        first: RawTensor,
        second: RawTensor,
        settings: &AdamW,
        rate: RawTensor,
        step: RawTensor,
        grad_scale: RawTensor,
        skip: RawTensor,
    ) -> Failure;
}

/// Updates flat f32 `weights` and their `first` and `second` moments in place.
///
/// `rate`, `step` (1 for the first update), `grad_scale` and `skip` are f32 scalars on the same device, so on a GPU
/// nothing waits for the host. `gradients` are divided by `grad_scale`, in place. A `skip` of exactly 1 leaves
/// everything untouched.
#[allow(clippy::too_many_arguments)]
pub fn fused_adamw(
    weights: &Tensor,
    gradients: &Tensor,
    first: &Tensor,
    second: &Tensor,
    settings: &AdamW,
    rate: &Tensor,
    step: &Tensor,
    grad_scale: &Tensor,
    skip: &Tensor,
) -> Result<()> {
    // The CPU kernel reads raw pointers and checks none of this.
    let fits = |tensor: &Tensor, length| {
        tensor.numel() == length
            && tensor.kind() == Kind::Float
            && tensor.device() == weights.device()
            && tensor.is_contiguous()
    };
    ensure!(
        [weights, gradients, first, second].iter().all(|buffer| fits(buffer, weights.numel())),
        "AdamW needs contiguous f32 buffers of one length on one device"
    );
    ensure!(
        [rate, step, grad_scale, skip].iter().all(|scalar| fits(scalar, 1)),
        "AdamW needs f32 scalars on the weights' device"
    );
    // SAFETY: the tensors outlive the call, and their sizes were checked.
    unsafe {
        patois_fused_adamw(
            raw(weights),
            raw(gradients),
            raw(first),
            raw(second),
            settings,
            raw(rate),
            raw(step),
            raw(grad_scale),
            raw(skip),
        )
    }
    .result()
}

//! Layer norm's backward pass in one call.

use std::ffi::c_void;

use anyhow::Result;
use tch::Tensor;

use super::ffi::{Failure, RawTensor, raw, tensors};

unsafe extern "C" {
    fn patois_layer_norm_backward(
        grad: RawTensor,
        input: RawTensor,
        mean: RawTensor,
        inverse_deviation: RawTensor,
        gain: RawTensor,
        bias: RawTensor,
        results: *mut *mut c_void,
    ) -> Failure;
}

/// The gradients of `input`, `gain` and `bias`, given the statistics that `native_layer_norm` returned.
pub fn layer_norm_backward(
    grad: &Tensor,
    input: &Tensor,
    mean: &Tensor,
    inverse_deviation: &Tensor,
    gain: &Tensor,
    bias: &Tensor,
) -> Result<[Tensor; 3]> {
    let [grad, input, mean, inverse_deviation, gain, bias] =
        [grad, input, mean, inverse_deviation, gain, bias].map(raw);
    // SAFETY: the tensors outlive the call, which hands out three.
    unsafe { tensors(|results| patois_layer_norm_backward(grad, input, mean, inverse_deviation, gain, bias, results)) }
}

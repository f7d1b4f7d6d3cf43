//! Flash attention over packed sentences, on a GPU in bf16.

use std::ffi::c_void;

use anyhow::Result;
use tch::Tensor;

use super::ffi::{Failure, RawTensor, raw, tensors};

/// Where the sentences lie. Offsets are int32 `[sentences + 1]` on the device.
#[derive(Clone, Copy)]
pub struct Varlen<'a> {
    pub query_offsets: &'a Tensor,
    pub key_offsets: &'a Tensor,
    /// For the forward pass alone: int32 `[sentences]`. With it, the keys' offsets are only starts, in any order.
    pub key_lengths: Option<&'a Tensor>,
    pub longest_query: i64,
    pub longest_key: i64,
    pub causal: bool,
}

/// What the forward pass keeps for the backward pass.
pub struct FlashSaved([Tensor; 3]);

#[repr(C)]
struct RawVarlen {
    query_offsets: RawTensor,
    key_offsets: RawTensor,
    key_lengths: RawTensor,
    longest_query: i64,
    longest_key: i64,
    causal: bool,
}

impl Varlen<'_> {
    fn raw(&self) -> RawVarlen {
        RawVarlen {
            query_offsets: raw(self.query_offsets),
            key_offsets: raw(self.key_offsets),
            key_lengths: self.key_lengths.map_or(std::ptr::null(), raw),
            longest_query: self.longest_query,
            longest_key: self.longest_key,
            causal: self.causal,
        }
    }
}

unsafe extern "C" {
    fn patois_flash_forward(
        q: RawTensor,
        k: RawTensor,
        v: RawTensor,
        layout: &RawVarlen,
        results: *mut *mut c_void,
    ) -> Failure;
    fn patois_flash_backward(
        grad: RawTensor,
        q: RawTensor,
        k: RawTensor,
        v: RawTensor,
        out: RawTensor,
        saved: &[RawTensor; 3],
        layout: &RawVarlen,
        results: *mut *mut c_void,
    ) -> Failure;
}

/// `q` and the output are `[query tokens, heads, head width]`; `k` and `v` are `[key tokens, heads, head width]`.
/// Rows may be strided. The head width is a multiple of 8, at most 256, and scores are divided by its root.
pub fn flash_attention(q: &Tensor, k: &Tensor, v: &Tensor, layout: &Varlen) -> Result<(Tensor, FlashSaved)> {
    // SAFETY: the tensors outlive the call, which hands out four.
    let [out, saved @ ..] =
        unsafe { tensors::<4>(|results| patois_flash_forward(raw(q), raw(k), raw(v), &layout.raw(), results)) }?;
    Ok((out, FlashSaved(saved)))
}

/// The gradients of `q`, `k` and `v`.
pub fn flash_attention_backward(
    grad: &Tensor,
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    out: &Tensor,
    saved: &FlashSaved,
    layout: &Varlen,
) -> Result<[Tensor; 3]> {
    let saved = saved.0.each_ref().map(raw);
    // SAFETY: the tensors outlive the call, which hands out three.
    unsafe {
        tensors(|results| {
            patois_flash_backward(raw(grad), raw(q), raw(k), raw(v), raw(out), &saved, &layout.raw(), results)
        })
    }
}

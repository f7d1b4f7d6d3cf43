//! The host's side of each kernel in `cuda/`: its buffers, its grid and its arguments.

use std::ffi::c_void;

use tch::Kind::{self, BFloat16, Float, Int64};
use tch::Tensor;

use crate::ops::{Affine, Lookup, Saved};
use crate::shim::AdamW;

pub const SOURCE: &str = concat!(
    include_str!("../../../cuda/common.cu"),
    include_str!("../../../cuda/norm.cu"),
    include_str!("../../../cuda/output.cu"),
    include_str!("../../../cuda/cached.cu"),
    include_str!("../../../cuda/adamw.cu"),
);
pub const NAMES: [&str; 7] =
    ["add_norm", "add_norm_backward", "add_column_sums", "cross_entropy", "likeliest", "attend_cached", "adamw"];

const WARP: i64 = 32;

/// The compiled kernels: on a GPU, or emulated in tests.
pub trait Launch: Send + Sync {
    fn device(&self) -> tch::Device;

    /// # Safety
    /// `arguments` must point to those that the kernel declares, and all the memory that it touches must be there.
    unsafe fn launch(&self, name: &str, blocks: u32, threads: u32, arguments: &mut [*mut c_void]);
}

enum Argument<'a> {
    /// Contiguous, and of this kind.
    Buffer(&'a Tensor, Kind),
    /// Integers whose rows may be strided.
    Table(&'a Tensor),
    Null,
    Count(i64),
    Real(f64),
}
use Argument::{Buffer, Count, Null, Real, Table};

fn optional(integers: &Option<Tensor>) -> Argument<'_> {
    integers.as_ref().map_or(Null, |integers| Buffer(integers, Int64))
}

/// Rows, and the width in eights.
fn grid(x: &Tensor) -> (i64, i64) {
    let (rows, width) = x.size2().expect("it is a matrix");
    assert!(width % 8 == 0);
    (rows, width / 8)
}

fn whole_warps(threads: i64) -> i64 {
    (threads + WARP - 1) / WARP * WARP
}

pub struct Kernels(pub Box<dyn Launch>);

impl Kernels {
    fn launch<const N: usize>(&self, name: &str, blocks: i64, threads: i64, arguments: [Argument; N]) {
        let address = |tensor: &Tensor, kind: Kind, dense: bool| {
            let (address, alignment) =
                (tensor.data_ptr() as u64, if kind == Int64 || tensor.numel() == 1 { 1 } else { 16 });
            let fits = tensor.device() == self.0.device() && tensor.kind() == kind && address.is_multiple_of(alignment);
            assert!(fits && dense, "the kernel {name} cannot take {tensor:?}");
            address
        };
        let mut words = arguments.map(|argument| match argument {
            Buffer(tensor, kind) => address(tensor, kind, tensor.is_contiguous()),
            Table(tensor) => address(tensor, Int64, tensor.stride()[1] == 1 || tensor.size()[1] == 1),
            Null => 0,
            Count(count) => count as u64,
            Real(real) => real.to_bits(),
        });
        let mut pointers = words.each_mut().map(|word| std::ptr::from_mut(word).cast());
        // SAFETY: the callers below take each grid from the tensors' sizes. libtorch reuses freed memory only in the
        // order of the current stream, on which the kernel is queued.
        unsafe { self.0.launch(name, blocks as u32, threads as u32, &mut pointers) };
    }

    /// The mask's key is drawn on the device by libtorch's generator, which gives each replay of a graph a new one.
    pub fn add_norm(
        &self,
        branch: Tensor,
        residual: &Tensor,
        affine: Affine,
        epsilon: f64,
        rate: f64,
    ) -> (Tensor, Saved) {
        let ((rows, width), device) = (grid(&branch), branch.device());
        assert!(residual.size() == branch.size() && affine.gain.numel() == 8 * width as usize);
        let key = (rate > 0.0).then(|| Tensor::empty([1], (Int64, device)).random_());
        let (y, scales) = (branch.empty_like(), Tensor::empty([rows], (Float, device)));
        let [sum, residual, gain, bias, out] =
            [&branch, residual, affine.gain, affine.bias, &y].map(|x| Buffer(x, BFloat16));
        let (epsilon, deviations) = (Real(epsilon), Buffer(&scales, Float));
        let arguments = [sum, residual, gain, bias, out, deviations, optional(&key), Real(rate), epsilon, Count(width)];
        self.launch("add_norm", rows, whole_warps(width), arguments);
        (y, Saved::new((branch, scales, key, rate)))
    }

    pub fn add_norm_backward(&self, grad: Tensor, saved: Saved, affine: Affine, sums: Affine) -> (Tensor, Tensor) {
        /// More would leave the GPU short of blocks; fewer would crowd the sums with atomic additions.
        const ROWS_EACH: i64 = 4;
        let (normed, scales, key, rate) = saved.take::<(Tensor, Tensor, Option<Tensor>, f64)>();
        assert!(grad.size() == normed.size());
        let (rows, width) = grid(&grad);
        let [slope, x, gain] = [&grad, &normed, affine.gain].map(|x| Buffer(x, BFloat16));
        let [scales, gains, biases] = [&scales, sums.gain, sums.bias].map(|x| Buffer(x, Float));
        let arguments = [slope, x, scales, gain, gains, biases, optional(&key), Real(rate), Count(rows), Count(width)];
        self.launch("add_norm_backward", (rows + ROWS_EACH - 1) / ROWS_EACH, whole_warps(width), arguments);
        (normed, grad)
    }

    pub fn add_column_sums(&self, x: &Tensor, sums: &Tensor) {
        const BAND: i64 = 32;
        let (rows, width) = grid(x);
        assert!(sums.numel() == 8 * width as usize);
        let arguments = [Buffer(x, BFloat16), Buffer(sums, Float), Count(rows), Count(width), Count(BAND)];
        self.launch("add_column_sums", whole_warps(width) / WARP * ((rows + BAND - 1) / BAND), WARP, arguments);
    }

    /// Wide blocks keep few rows in flight, so that a row is still in the cache when it is read again.
    fn threads_for_logits(width: i64) -> i64 {
        whole_warps((width + 3) / 4).min(1024)
    }

    pub fn cross_entropy(&self, logits: Tensor, labels: &Tensor, smoothing: f64) -> (Tensor, Tensor) {
        let (rows, width) = grid(&logits);
        assert!(labels.size() == [rows]);
        let losses = Tensor::empty([rows], (Float, logits.device()));
        let arguments =
            [Buffer(&logits, BFloat16), Buffer(labels, Int64), Buffer(&losses, Float), Real(smoothing), Count(width)];
        self.launch("cross_entropy", rows, Self::threads_for_logits(width), arguments);
        (losses, logits)
    }

    pub fn likeliest(&self, logits: &Tensor, count: i64) -> (Tensor, Tensor) {
        let (rows, width) = grid(logits);
        assert!(count <= 8 * width);
        let [scores, columns] = [Float, Int64].map(|kind| Tensor::empty([rows, count], (kind, logits.device())));
        let arguments =
            [Buffer(logits, BFloat16), Buffer(&scores, Float), Buffer(&columns, Int64), Count(count), Count(width)];
        self.launch("likeliest", rows, Self::threads_for_logits(width), arguments);
        (scores, columns)
    }

    pub fn attend_cached(&self, q: &Tensor, keys_values: &Tensor, lookup: &Lookup, heads: i64) -> Tensor {
        const WARPS: i64 = 4;
        let ((rows, width), out, slots) = (grid(q), q.empty_like(), &lookup.slots);
        assert!(width % heads == 0 && width / heads <= WARP, "a head's width must be a multiple of 8, and at most 256");
        assert!(grid(keys_values).1 == 2 * width && slots.size()[0] == rows);
        let [q, cache, mixed] = [q, keys_values, &out].map(|x| Buffer(x, BFloat16));
        let blocks = (rows * heads + WARPS - 1) / WARPS;
        let [rows, span, stride, heads, width] =
            [rows, slots.size()[1], slots.stride()[0], heads, width / heads].map(Count);
        let arguments = [q, cache, Table(slots), optional(&lookup.lengths), mixed, rows, span, stride, heads, width];
        self.launch("attend_cached", blocks, WARPS * WARP, arguments);
        out
    }

    pub fn adamw(&self, buffers: [&Tensor; 5], settings: &AdamW, scalars: [&Tensor; 4]) {
        const THREADS: i64 = 256;
        let (fours, [weights, gradients, first, second, working]) = (buffers[0].numel() / 4, buffers);
        assert!(buffers.iter().all(|buffer| buffer.numel() == 4 * fours));
        let [weights, gradients, first, second] = [weights, gradients, first, second].map(|x| Buffer(x, Float));
        let (working, length) = (Buffer(working, BFloat16), Count(fours as i64));
        let [rate, step, scale, skip] = scalars.map(|scalar| Buffer(scalar, Float));
        let [beta1, beta2, epsilon, decay] =
            [settings.beta1, settings.beta2, settings.epsilon, settings.weight_decay].map(Real);
        let arguments =
            [weights, gradients, first, second, working, rate, step, scale, skip, beta1, beta2, epsilon, decay, length];
        // A thread takes several turns, which share its powers of the betas.
        self.launch("adamw", fours as i64 / (8 * THREADS) + 1, THREADS, arguments);
    }
}

//! Fused forms for the CPU. Each runs on the calling thread, computes in f32, and is compiled for several
//! instruction sets, of which the best is chosen at run time.

/// Compiles a function once for each instruction set that is worth telling apart.
macro_rules! vectorised {
    ($($function:item)*) => {$(
        #[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx2+fma", "x86_64+avx2+fma"))]
        $function
    )*};
}

mod attention;
mod cached;
mod cap;
mod gelu;
mod integer;
mod math;
mod momentum;
mod norm;
mod output;
mod products;
mod rows;

use std::marker::PhantomData;

use half::bf16;
use tch::Tensor;

use super::{Affine, Dropout, Layout, Lookup, Ops, Products, Qkv, Saved, plain};
pub use integer::{Quantised, integers_are_fast};
use math::Real;
use rows::{Rows, RowsMut, flat, flat_mut};

pub struct Fused<T>(&'static dyn Products, PhantomData<T>);

pub static F32: Fused<f32> = Fused(&plain::Aten, PhantomData);
pub static BF16: Fused<bf16> = Fused(&plain::Aten, PhantomData);
pub static INTEGER: Fused<f32> = Fused(&products::Integer, PhantomData);

fn empty_like(x: &Tensor) -> Tensor {
    Tensor::empty(x.size(), (x.kind(), x.device()))
}

impl<T: Real> Ops for Fused<T> {
    fn products(&self) -> &dyn Products {
        self.0
    }

    fn gelu(&self, mut x: Tensor) -> (Tensor, Saved) {
        let mut y = empty_like(&x);
        gelu::forward::<T>(flat_mut(&mut x), flat_mut(&mut y));
        (y, Saved::new(x))
    }

    fn gelu_backward(&self, mut grad: Tensor, saved: Saved) -> Tensor {
        gelu::backward::<T>(flat_mut(&mut grad), flat(&saved.take::<Tensor>()));
        grad
    }

    fn add_norm(
        &self,
        mut branch: Tensor,
        residual: &Tensor,
        affine: Affine,
        epsilon: f64,
        dropout: Dropout,
    ) -> (Tensor, Saved) {
        let mut y = empty_like(&branch);
        let (gain, bias) = (flat(affine.gain), flat(affine.bias));
        let scales = norm::forward::<T>(
            flat_mut(&mut branch),
            flat(residual),
            gain,
            bias,
            epsilon as f32,
            dropout,
            flat_mut(&mut y),
        );
        (y, Saved::new((branch, scales, dropout)))
    }

    fn add_norm_backward(&self, mut grad: Tensor, saved: Saved, affine: Affine, sums: Affine) -> (Tensor, Tensor) {
        let (mut normed, scales, dropout) = saved.take::<(Tensor, Vec<f32>, Dropout)>();
        let (mut gains, mut biases) = (sums.gain.shallow_clone(), sums.bias.shallow_clone());
        let sums = [flat_mut(&mut gains), flat_mut(&mut biases)];
        norm::backward::<T>(flat_mut(&mut grad), flat_mut(&mut normed), &scales, flat(affine.gain), sums, dropout);
        (normed, grad)
    }

    fn dropout(&self, mut x: Tensor, dropout: Dropout) -> (Tensor, Saved) {
        if dropout.rate > 0.0 {
            norm::drop::<T>(flat_mut(&mut x), dropout);
        }
        (x, Saved::new(dropout))
    }

    fn dropout_backward(&self, grad: Tensor, saved: Saved) -> Tensor {
        self.dropout(grad, saved.take()).0
    }

    fn attention(&self, input: &Qkv, layout: &Layout) -> (Tensor, Saved) {
        let mut out = empty_like(&input.q);
        let weights =
            attention::forward::<T>([&input.q, &input.k, &input.v].map(Rows::of), layout, RowsMut::of(&mut out));
        (out, Saved::new(weights))
    }

    fn attention_backward(&self, grad: &Tensor, input: &Qkv, layout: &Layout, saved: Saved, grads: &mut Qkv) {
        attention::backward::<T>(
            [grad, &input.q, &input.k, &input.v].map(Rows::of),
            layout,
            &saved.take::<Vec<f32>>(),
            [&mut grads.q, &mut grads.k, &mut grads.v].map(RowsMut::of),
        );
    }

    fn attend_cached(&self, q: &Tensor, keys_values: &Tensor, lookup: &Lookup, heads: i64) -> Tensor {
        let mut out = empty_like(q);
        let (slots, lengths) = (Rows::of(&lookup.slots), lookup.lengths.as_ref().map(flat));
        cached::attend::<T>(Rows::of(q), Rows::of(keys_values), slots, lengths, heads as usize, RowsMut::of(&mut out));
        out
    }

    fn cross_entropy(&self, mut logits: Tensor, labels: &Tensor, smoothing: f64) -> (Tensor, Tensor) {
        let losses = output::cross_entropy::<T>(RowsMut::of(&mut logits), flat(labels), smoothing as f32);
        (Tensor::from_slice(&losses), logits)
    }

    fn momentum_step(&self, buffers: [&Tensor; 3], direction: &Tensor, scalars: [&Tensor; 4]) {
        let mut buffers = buffers.map(Tensor::shallow_clone);
        momentum::step(buffers.each_mut().map(flat_mut), flat(direction), scalars.map(|scalar| flat(scalar)[0]));
    }

    fn argmax(&self, logits: &Tensor) -> Tensor {
        Tensor::from_slice(&output::argmax::<T>(Rows::of(logits)))
    }

    fn likeliest(&self, logits: &Tensor, count: i64) -> (Tensor, Tensor) {
        let (scores, ids) = output::likeliest::<T>(Rows::of(logits), count as usize);
        (Tensor::from_slice(&scores).view([-1, count]), Tensor::from_slice(&ids).view([-1, count]))
    }
}

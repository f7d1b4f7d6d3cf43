//! The ATen form of each operation. None of them waits for the device.

use tch::{Kind, Tensor};

use super::layout::Spans;
use super::{Affine, Dropout, Layout, Lookup, Products, Qkv, Saved};
use crate::shim::{AdamW, fused_adamw, layer_norm_backward};

pub struct Aten;

impl Products for Aten {}

/// What was kept, and by how much it was scaled.
pub type Mask = Option<(Tensor, f64)>;

pub fn dropout(x: Tensor, rate: f64) -> (Tensor, Mask) {
    if rate == 0.0 {
        return (x, None);
    }
    let (x, kept) = x.native_dropout(rate, true);
    (x, Some((kept, 1.0 / (1.0 - rate))))
}

pub fn dropout_backward(grad: Tensor, mask: Mask) -> Tensor {
    match mask {
        Some((kept, scale)) => Tensor::native_dropout_backward(&grad, &kept, scale),
        None => grad,
    }
}

pub fn add_norm(branch: Tensor, residual: &Tensor, affine: Affine, epsilon: f64, drop: Dropout) -> (Tensor, Saved) {
    let (mut sum, mask) = dropout(branch, drop.rate);
    sum += residual;
    let (y, mean, inverse_deviation) =
        sum.native_layer_norm([sum.size()[1]], Some(affine.gain), Some(affine.bias), epsilon);
    (y, Saved::new(([sum, mean, inverse_deviation], mask)))
}

pub fn add_norm_backward(grad: Tensor, saved: Saved, affine: Affine, sums: Affine) -> (Tensor, Tensor) {
    let ([sum, mean, inverse_deviation], mask) = saved.take::<([Tensor; 3], Mask)>();
    let [grad, gain, bias] = layer_norm_backward(&grad, &sum, &mean, &inverse_deviation, affine.gain, affine.bias)
        .unwrap_or_else(|error| panic!("{error:#}"));
    let _ = sums.gain.shallow_clone().g_add_(&gain);
    let _ = sums.bias.shallow_clone().g_add_(&bias);
    (dropout_backward(grad.shallow_clone(), mask), grad)
}

/// `[tokens, width]` to `[sentences, heads, longest, head width]`
fn pad(x: &Tensor, spans: &Spans, heads: i64) -> Tensor {
    let padding = spans.padding(x.device());
    let grid = padding.spare.size();
    x.index_select(0, &padding.rows).view([grid[0], grid[1], heads, -1]).transpose(1, 2)
}

fn unpad(x: &Tensor, spans: &Spans) -> Tensor {
    x.transpose(1, 2).flatten(2, 3).flatten(0, 1).index_select(0, &spans.padding(x.device()).cells)
}

fn score_scale(q: &Tensor) -> f64 {
    (q.size()[3] as f64).powf(-0.5)
}

/// `hidden` marks the keys that a query does not see.
fn attention_weights(q: &Tensor, k: &Tensor, hidden: Option<Tensor>) -> Tensor {
    let mut scores = q.matmul(&k.transpose(2, 3)) * score_scale(q);
    if let Some(hidden) = hidden {
        let _ = scores.masked_fill_(&hidden, f64::NEG_INFINITY);
    }
    scores.softmax(-1, None)
}

pub fn attention(input: &Qkv, layout: &Layout) -> (Tensor, Saved) {
    let q = pad(&input.q, &layout.queries, layout.heads);
    let [k, v] = [&input.k, &input.v].map(|x| pad(x, &layout.keys, layout.heads));
    let mut hidden = layout.keys.padding(q.device()).spare.unsqueeze(1).unsqueeze(1);
    if layout.causal {
        hidden = hidden.logical_or(&Tensor::ones([q.size()[2], k.size()[2]], (Kind::Bool, q.device())).triu(1));
    }
    let weights = attention_weights(&q, &k, Some(hidden));
    (unpad(&weights.matmul(&v), &layout.queries), Saved::new([q, k, v, weights]))
}

pub fn attention_backward(grad: &Tensor, layout: &Layout, saved: Saved, grads: &mut Qkv) {
    let [q, k, v, weights] = saved.take::<[Tensor; 4]>();
    let spare = layout.queries.padding(grad.device()).spare.unsqueeze(1).unsqueeze(3);
    let grad = pad(grad, &layout.queries, layout.heads).masked_fill(&spare, 0.0);
    let scores = Tensor::internal_softmax_backward_data(&grad.matmul(&v.transpose(2, 3)), &weights, -1, q.kind())
        * score_scale(&q);
    grads.q.copy_(&unpad(&scores.matmul(&k), &layout.queries));
    grads.k.copy_(&unpad(&scores.transpose(2, 3).matmul(&q), &layout.keys));
    grads.v.copy_(&unpad(&weights.transpose(2, 3).matmul(&grad), &layout.keys));
}

pub fn attend_cached(q: &Tensor, keys_values: &Tensor, lookup: &Lookup, heads: i64) -> Tensor {
    let (rows, span) = (lookup.slots.size()[0], lookup.slots.size()[1]);
    let seen = keys_values.index_select(0, &lookup.slots.flatten(0, 1)).view([rows, span, 2, heads, -1]);
    let [k, v] = [0, 1].map(|half| seen.select(2, half).transpose(1, 2));
    let hidden = lookup.lengths.as_ref().map(|lengths| {
        Tensor::arange(span, (Kind::Int64, q.device())).view([1, 1, 1, span]).ge_tensor(&lengths.view([rows, 1, 1, 1]))
    });
    attention_weights(&q.reshape([rows, heads, 1, -1]), &k, hidden).matmul(&v).reshape([rows, -1])
}

pub fn cross_entropy(logits: Tensor, labels: &Tensor, smoothing: f64) -> (Tensor, Tensor) {
    let (counted, labels) = (labels.ge(0).to_kind(Kind::Float).unsqueeze(1), labels.clamp_min(0).unsqueeze(1));
    let mut grad = logits.log_softmax(1, Kind::Float);
    let picked = grad.gather(1, &labels, false);
    let _ = grad.exp_();
    if smoothing > 0.0 {
        grad -= smoothing / logits.size()[1] as f64;
    }
    let _ = grad.scatter_add_(1, &labels, &picked.full_like(smoothing - 1.0));
    (-(picked * &counted).squeeze_dim(1), grad.mul_out(&logits, &counted))
}

pub fn adamw(buffers: [&Tensor; 5], settings: &AdamW, [rate, step, scale, skip]: [&Tensor; 4]) {
    let [weights, mut gradients, first, second, mut working] = buffers.map(Tensor::shallow_clone);
    fused_adamw(&weights, &gradients, &first, &second, settings, rate, step, scale, skip)
        .unwrap_or_else(|error| panic!("{error:#}"));
    working.copy_(&weights);
    let _ = gradients.zero_();
}

pub fn momentum_step(buffers: [&Tensor; 3], direction: &Tensor, [factor, keep, decay, step]: [&Tensor; 4]) {
    let [mut weights, mut gradients, mut momenta] = buffers.map(Tensor::shallow_clone);
    gradients *= factor;
    momenta *= keep;
    momenta += gradients.nan_to_num_(0.0, 0.0, 0.0);
    weights *= decay;
    let _ = (weights.addcmul_(direction, step), gradients.zero_());
}

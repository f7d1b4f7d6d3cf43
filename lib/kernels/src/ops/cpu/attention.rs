//! Attention for short packed sentences: one head of one sentence at a time, in blocks that stay in the cache.

use std::ops::Range;

use super::math::{LANES, Real, dot, softmax};
use super::rows::{Rows, RowsMut};
use crate::ops::Layout;

/// Rows of a product that are summed at once; with [`LANES`] columns they fill eight AVX2 registers.
const TILE: usize = 4;

/// A small matrix, padded to whole tiles. The padding holds stale numbers, and no sum runs over it.
#[derive(Default)]
struct Block {
    values: Vec<f32>,
    rows: usize,
    columns: usize,
    stride: usize,
}

impl Block {
    #[inline(always)]
    fn reshape(&mut self, rows: usize, columns: usize) {
        (self.rows, self.columns, self.stride) = (rows, columns, columns.next_multiple_of(LANES));
        let size = rows.next_multiple_of(TILE) * self.stride;
        if self.values.len() < size {
            self.values.resize(size, 0.0);
        }
    }

    #[inline(always)]
    fn padded_rows(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.values.chunks_exact_mut(self.stride).take(self.rows)
    }

    #[inline(always)]
    fn load<T: Real>(&mut self, from: Rows<T>, rows: &Range<usize>, columns: &Range<usize>) {
        self.reshape(rows.len(), columns.len());
        for (into, row) in self.padded_rows().zip(rows.clone()) {
            into.iter_mut().zip(&from.row(row)[columns.clone()]).for_each(|(into, value)| *into = value.get());
        }
    }

    #[inline(always)]
    fn load_transposed<T: Real>(&mut self, from: Rows<T>, rows: &Range<usize>, columns: &Range<usize>) {
        self.reshape(columns.len(), rows.len());
        for (at, row) in rows.clone().enumerate() {
            for (column, value) in from.row(row)[columns.clone()].iter().enumerate() {
                self.values[column * self.stride + at] = value.get();
            }
        }
    }

    #[inline(always)]
    fn store<T: Real>(&mut self, into: &mut RowsMut<T>, rows: &Range<usize>, columns: &Range<usize>) {
        for (from, row) in self.padded_rows().zip(rows.clone()) {
            into.row(row)[columns.clone()].iter_mut().zip(from).for_each(|(into, value)| *into = T::of(*value));
        }
    }

    /// `self = a · b`, or `aᵀ · b`.
    #[inline(always)]
    fn multiply<const TRANSPOSED: bool>(&mut self, a: &Block, b: &Block) {
        let (rows, depth) = if TRANSPOSED { (a.columns, a.rows) } else { (a.rows, a.columns) };
        let (row_step, depth_step) = if TRANSPOSED { (1, a.stride) } else { (a.stride, 1) };
        assert_eq!(depth, b.rows);
        self.reshape(rows, b.columns);
        for row in (0..rows).step_by(TILE) {
            for column in (0..b.columns).step_by(LANES) {
                let mut sums = [[0.0f32; LANES]; TILE];
                for at in 0..depth {
                    // SAFETY: `reshape` sized both blocks to whole tiles, and the depth is within both.
                    let b = unsafe { b.values.as_ptr().add(at * b.stride + column).cast::<[f32; LANES]>().read() };
                    for (offset, sums) in sums.iter_mut().enumerate() {
                        // SAFETY: as above.
                        let a = unsafe { *a.values.get_unchecked((row + offset) * row_step + at * depth_step) };
                        for lane in 0..LANES {
                            sums[lane] = a.mul_add(b[lane], sums[lane]);
                        }
                    }
                }
                for (offset, sums) in sums.iter().enumerate() {
                    self.values[(row + offset) * self.stride + column..][..LANES].copy_from_slice(sums);
                }
            }
        }
    }
}

/// Every (query rows, key rows, head's columns), and the scale of the scores.
fn heads(layout: &Layout, width: usize) -> (impl Iterator<Item = [Range<usize>; 3]>, f32) {
    let head_width = width / layout.heads as usize;
    let all = layout.sentences().flat_map(move |(queries, keys)| {
        (0..width).step_by(head_width).map(move |start| [queries.clone(), keys.clone(), start..start + head_width])
    });
    (all, 1.0 / (head_width as f32).sqrt())
}

vectorised! {
    /// Gives the attention weights of every head, one padded block after another.
    pub fn forward<T: Real>(input: [Rows<T>; 3], layout: &Layout, mut out: RowsMut<T>) -> Vec<f32> {
        let [q, k, v] = input;
        let [mut a, mut b, mut weights] = <[Block; 3]>::default();
        let cells = layout.sentences().map(|(queries, keys)| queries.len() * keys.len().next_multiple_of(LANES));
        let mut saved = Vec::with_capacity(cells.sum::<usize>() * layout.heads as usize);
        let (heads, scale) = heads(layout, q.width);
        for [queries, keys, columns] in heads {
            a.load(q, &queries, &columns);
            b.load_transposed(k, &keys, &columns);
            weights.multiply::<false>(&a, &b);
            for (at, scores) in weights.padded_rows().enumerate() {
                softmax(scores, if layout.causal { at + 1 } else { keys.len() }, scale);
            }
            saved.extend_from_slice(&weights.values[..weights.rows * weights.stride]);
            b.load(v, &keys, &columns);
            a.multiply::<false>(&weights, &b);
            a.store(&mut out, &queries, &columns);
        }
        saved
    }

    pub fn backward<T: Real>(input: [Rows<T>; 4], layout: &Layout, saved: &[f32], grads: [RowsMut<T>; 3]) {
        let ([grad, q, k, v], [mut q_grad, mut k_grad, mut v_grad], mut saved) = (input, grads, saved);
        let [mut a, mut b, mut weights, mut scores] = <[Block; 4]>::default();
        let (heads, scale) = heads(layout, q.width);
        for [queries, keys, columns] in heads {
            weights.reshape(queries.len(), keys.len());
            let (own, rest) = saved.split_at(weights.rows * weights.stride);
            weights.values[..own.len()].copy_from_slice(own);
            saved = rest;

            a.load(grad, &queries, &columns);
            b.multiply::<true>(&weights, &a);
            b.store(&mut v_grad, &keys, &columns);

            b.load_transposed(v, &keys, &columns);
            scores.multiply::<false>(&a, &b);
            for (scores, weights) in scores.padded_rows().zip(weights.padded_rows()) {
                for (at, score) in scores.iter_mut().enumerate() {
                    *score = if (at as u32) < keys.len() as u32 { *score } else { 0.0 };
                }
                let expected = dot(scores, weights);
                scores.iter_mut().zip(weights).for_each(|(score, weight)| *score = (*score - expected) * *weight * scale);
            }

            b.load(k, &keys, &columns);
            a.multiply::<false>(&scores, &b);
            a.store(&mut q_grad, &queries, &columns);

            b.load(q, &queries, &columns);
            a.multiply::<true>(&scores, &b);
            a.store(&mut k_grad, &keys, &columns);
        }
    }
}

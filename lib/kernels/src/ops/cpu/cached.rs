//! Attention of one new token over its cached keys and values, read where they lie.

use super::math::{LANES, Real, prefetch, softmax};
use super::rows::{Rows, RowsMut};

/// A head's width is a multiple of this.
const PIECE: usize = 8;
type Piece<T> = [T; PIECE];

/// Mixes `N` pieces of the values, from `first`. Their sums stay in registers while the slots go by.
#[inline(always)]
fn mix<T: Real, const N: usize>(values: &[&[Piece<T>]], weights: [&[f32]; N], first: usize, out: &mut [Piece<T>]) {
    let (mut sums, weights) = ([[0.0; PIECE]; N], weights.map(|weights| &weights[..values.len()]));
    for (at, values) in values.iter().enumerate() {
        let values = &values[first..][..N];
        for piece in 0..N {
            for lane in 0..PIECE {
                sums[piece][lane] = values[piece][lane].get().mul_add(weights[piece][at], sums[piece][lane]);
            }
        }
    }
    out[first..][..N].iter_mut().zip(sums).for_each(|(out, sums)| *out = sums.map(T::of));
}

vectorised! {
    pub fn attend<T: Real>(
        q: Rows<T>,
        keys_values: Rows<T>,
        slots: Rows<i64>,
        lengths: Option<&[i64]>,
        heads: usize,
        mut out: RowsMut<T>,
    ) {
        let (pieces, in_a_head) = (q.width / PIECE, q.width / heads / PIECE);
        assert_eq!(in_a_head * heads * PIECE, q.width);
        let mut scores = vec![0.0; heads * slots.width.next_multiple_of(LANES)];
        let (mut products, mut values) = (vec![[0.0f32; PIECE]; scores.len()], Vec::with_capacity(slots.width));
        let head_of: Vec<_> = (0..pieces).map(|piece| piece / in_a_head).collect();
        for row in 0..q.count {
            let slots = &slots.row(row)[..lengths.map_or(slots.width, |lengths| lengths[row] as usize)];
            let (span, q) = (slots.len().next_multiple_of(LANES), &q.row(row).as_chunks::<PIECE>().0[..pieces]);
            values.clear();
            for (at, &slot) in slots.iter().enumerate() {
                let (keys, rest) = keys_values.row(slot as usize).as_chunks::<PIECE>().0.split_at(pieces);
                values.push(rest);
                // Each slot lies far from the last.
                prefetch(keys_values.row(slots[(at + 2).min(slots.len() - 1)] as usize));
                for head in 0..heads {
                    let (mut sums, own) = ([0.0; PIECE], head * in_a_head..(head + 1) * in_a_head);
                    for (q, k) in q[own.clone()].iter().zip(&keys[own]) {
                        sums = std::array::from_fn(|lane| q[lane].get().mul_add(k[lane].get(), sums[lane]));
                    }
                    products[head * span + at] = sums;
                }
            }
            let scores = &mut scores[..heads * span];
            for (score, [a, b, c, d, e, f, g, h]) in scores.iter_mut().zip(&products) {
                *score = ((a + b) + (c + d)) + ((e + f) + (g + h));
            }
            for scores in scores.chunks_exact_mut(span) {
                softmax(scores, slots.len(), 1.0 / ((in_a_head * PIECE) as f32).sqrt());
            }
            let (out, weights) = (out.row(row).as_chunks_mut().0, |piece: usize| &scores[head_of[piece] * span..]);
            let whole = pieces - pieces % 4;
            for first in (0..whole).step_by(4) {
                mix::<T, 4>(&values, std::array::from_fn(|at| weights(first + at)), first, out);
            }
            for first in whole..pieces {
                mix(&values, [weights(first)], first, out);
            }
        }
    }
}

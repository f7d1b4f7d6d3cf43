//! Attention of one new token over its cached keys and values, read where they lie.

use super::math::{LANES, Real, dot, softmax};
use super::rows::{Rows, RowsMut};

vectorised! {
    pub fn attend<T: Real>(
        q: Rows<T>,
        keys_values: Rows<T>,
        slots: Rows<i64>,
        lengths: Option<&[i64]>,
        heads: usize,
        mut out: RowsMut<T>,
    ) {
        let (width, head_width) = (q.width, q.width / heads);
        let (mut scores, mut mixed) = (vec![0.0; heads * slots.width.next_multiple_of(LANES)], vec![0.0; width]);
        for row in 0..q.count {
            let slots = &slots.row(row)[..lengths.map_or(slots.width, |lengths| lengths[row] as usize)];
            let span = slots.len().next_multiple_of(LANES);
            for (at, &slot) in slots.iter().enumerate() {
                let keys = keys_values.row(slot as usize).chunks_exact(head_width);
                for (head, (q, k)) in q.row(row).chunks_exact(head_width).zip(keys).enumerate() {
                    scores[head * span + at] = dot(q, k);
                }
            }
            for scores in scores[..heads * span].chunks_exact_mut(span) {
                softmax(scores, slots.len(), 1.0 / (head_width as f32).sqrt());
            }
            mixed.fill(0.0);
            for (at, &slot) in slots.iter().enumerate() {
                let values = keys_values.row(slot as usize)[width..].chunks_exact(head_width);
                for (head, (mixed, v)) in mixed.chunks_exact_mut(head_width).zip(values).enumerate() {
                    let weight = scores[head * span + at];
                    mixed.iter_mut().zip(v).for_each(|(mixed, v)| *mixed = v.get().mul_add(weight, *mixed));
                }
            }
            out.row(row).iter_mut().zip(&mixed).for_each(|(out, &mixed)| *out = T::of(mixed));
        }
    }
}

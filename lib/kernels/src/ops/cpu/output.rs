//! Passes over rows of logits, each while the row is in the cache.

use super::math::{LANES, Real, exp, lane_maxima, max, sum};
use super::rows::{Rows, RowsMut};

vectorised! {
    /// Leaves the gradient in `logits`.
    pub fn cross_entropy<T: Real>(mut logits: RowsMut<T>, labels: &[i64], smoothing: f32) -> Vec<f32> {
        let (mut losses, mut odds) = (vec![0.0; labels.len()], Vec::new());
        for (row, &label) in labels.iter().enumerate() {
            let logits = logits.row(row);
            let Ok(label) = usize::try_from(label) else {
                logits.fill(T::of(0.0));
                continue;
            };
            let top = max(logits);
            odds.resize(logits.len(), 0.0);
            for (odds, logit) in odds.iter_mut().zip(logits.iter()) {
                *odds = exp(logit.get() - top);
            }
            let total = sum(&odds);
            losses[row] = total.ln() + top - logits[label].get();
            odds[label] -= (1.0 - smoothing) * total;
            let (share, floor) = (1.0 / total, smoothing / logits.len() as f32);
            for (logit, odds) in logits.iter_mut().zip(&odds) {
                *logit = T::of(odds.mul_add(share, -floor));
            }
        }
        losses
    }

    pub fn argmax<T: Real>(logits: Rows<T>) -> Vec<i64> {
        let mut best = Vec::with_capacity(logits.count);
        for row in 0..logits.count {
            let logits = logits.row(row);
            let top = max(logits);
            let chunks = logits.as_chunks::<LANES>().0.iter();
            let misses = chunks.take_while(|chunk| !chunk.iter().fold(false, |found, x| found | (x.get() == top)));
            let start = misses.count() * LANES;
            best.push(logits[start..].iter().position(|x| x.get() == top).map_or(0, |at| start + at) as i64);
        }
        best
    }

    /// For each row, the `count` largest log-probabilities, falling, and their columns.
    pub fn likeliest<T: Real>(logits: Rows<T>, count: usize) -> (Vec<f32>, Vec<i64>) {
        let (mut scores, mut ids, mut best) = (Vec::new(), Vec::new(), Vec::<(f32, usize)>::new());
        let mut odds = vec![0.0; logits.width];
        for row in 0..logits.count {
            let logits = logits.row(row);
            // Each lane's largest is another entry, so at least `count` entries reach the floor, and few more do.
            let mut largest = lane_maxima(logits);
            largest.sort_unstable_by(|a, b| b.total_cmp(a));
            let floor = largest.get(count - 1).copied().unwrap_or(f32::NEG_INFINITY);
            let below = |logit: &T| logit.get() < floor;
            let (chunks, rest) = logits.as_chunks::<LANES>();
            best.clear();
            let mut gather = |start: usize, logits: &[T]| {
                best.extend(logits.iter().zip(start..).filter(|(x, _)| !below(x)).map(|(x, id)| (x.get(), id)));
            };
            for (at, chunk) in chunks.iter().enumerate() {
                if !chunk.iter().fold(true, |all, logit| all & below(logit)) {
                    gather(at * LANES, chunk);
                }
            }
            gather(chunks.len() * LANES, rest);
            best.sort_by(|a, b| b.0.total_cmp(&a.0));
            best.truncate(count);
            let top = best[0].0;
            odds.iter_mut().zip(logits).for_each(|(odds, logit)| *odds = exp(logit.get() - top));
            let total = top + sum(&odds).ln();
            scores.extend(best.iter().map(|&(logit, _)| logit - total));
            ids.extend(best.iter().map(|&(_, id)| id as i64));
        }
        (scores, ids)
    }
}

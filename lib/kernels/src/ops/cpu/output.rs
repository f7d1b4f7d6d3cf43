//! Passes over rows of logits, each while the row is in the cache.

use super::math::{LANES, Real, exp, max, sum};
use super::rows::{Rows, RowsMut};

vectorised! {
    /// Leaves the gradient in `logits`.
    pub fn cross_entropy<T: Real>(mut logits: RowsMut<T>, labels: &[i64], smoothing: f32) -> f64 {
        let (mut loss, mut odds) = (0.0, Vec::new());
        for (row, &label) in labels.iter().enumerate() {
            let (logits, label) = (logits.row(row), label as usize);
            let top = max(logits);
            odds.resize(logits.len(), 0.0);
            for (odds, logit) in odds.iter_mut().zip(logits.iter()) {
                *odds = exp(logit.get() - top);
            }
            let total = sum(&odds);
            loss += f64::from(total.ln() + top - logits[label].get());
            odds[label] -= (1.0 - smoothing) * total;
            let (share, floor) = (1.0 / total, smoothing / logits.len() as f32);
            for (logit, odds) in logits.iter_mut().zip(&odds) {
                *logit = T::of(odds.mul_add(share, -floor));
            }
        }
        loss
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
        const CHUNK: usize = 4 * LANES;
        let (mut scores, mut ids, mut best) = (Vec::new(), Vec::new(), Vec::<(f32, usize)>::new());
        let mut odds = vec![0.0; logits.width];
        for row in 0..logits.count {
            let logits = logits.row(row);
            best.clear();
            for (start, chunk) in (0..).step_by(CHUNK).zip(logits.chunks(CHUNK)) {
                let least = best.get(count - 1).map(|&(least, _)| least);
                if least.is_some_and(|least| !chunk.iter().fold(false, |found, x| found | (x.get() > least))) {
                    continue;
                }
                for (id, logit) in (start..).zip(chunk.iter().map(|logit| logit.get())) {
                    if best.get(count - 1).is_none_or(|&(least, _)| logit > least) {
                        best.insert(best.partition_point(|&(other, _)| other >= logit), (logit, id));
                        best.truncate(count);
                    }
                }
            }
            let top = best[0].0;
            odds.iter_mut().zip(logits).for_each(|(odds, logit)| *odds = exp(logit.get() - top));
            let total = top + sum(&odds).ln();
            scores.extend(best.iter().map(|&(logit, _)| logit - total));
            ids.extend(best.iter().map(|&(_, id)| id as i64));
        }
        (scores, ids)
    }
}

//! How much a score owes to the choice of test sentences.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::ngrams::{Overlap, total};

const RESAMPLES: usize = 1000;
/// Fixed, so that scores repeat and all systems on a test set see the same resamples.
const SEED: u64 = 1;

/// The middle 95% of the scores of test sets drawn from `sentences` with replacement.
pub(crate) fn interval<const ORDERS: usize>(
    sentences: &[[Overlap; ORDERS]],
    score: fn(&[Overlap; ORDERS]) -> f64,
) -> [f64; 2] {
    let mut random = ChaCha8Rng::seed_from_u64(SEED);
    let count = sentences.len();
    let resample = |_| score(&total((0..count).map(|_| &sentences[random.random_range(0..count)])));
    let mut scores: Vec<f64> = (0..RESAMPLES).map(resample).collect();
    scores.sort_by(f64::total_cmp);
    let tail = RESAMPLES / 40;
    [scores[tail], scores[RESAMPLES - 1 - tail]]
}

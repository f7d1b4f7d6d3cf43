//! The corruptions that a model learns to undo, at XLM's rates.

use rand::Rng;
use rand::seq::index;

use crate::{FIRST_WORD, MASK};

const SHUFFLE_REACH: f32 = 3.0;
const DROPPED: f64 = 0.1;
const BLANKED: f64 = 0.1;
const MASKED: f64 = 0.15;

/// Shuffles locally, drops and blanks.
pub fn noised(ids: &[u32], random: &mut impl Rng) -> Vec<u32> {
    let mut kept = Vec::with_capacity(ids.len());
    for (at, &id) in ids.iter().enumerate() {
        if !random.random_bool(DROPPED) {
            let place = at as f32 + SHUFFLE_REACH * random.random::<f32>();
            kept.push((place, if random.random_bool(BLANKED) { MASK } else { id }));
        }
    }
    kept.sort_by(|a, b| a.0.total_cmp(&b.0));
    kept.into_iter().map(|(_, id)| id).collect()
}

/// Chooses words to predict, one at least, and gives their (place, id). Eight in ten are blanked, one is replaced
/// at random, and one is left.
pub fn mask(ids: &mut [u32], vocabulary: u32, random: &mut impl Rng) -> Vec<(usize, u32)> {
    let words: Vec<_> = (0..ids.len()).filter(|&at| ids[at] >= FIRST_WORD).collect();
    let count = ((words.len() as f64 * MASKED + random.random::<f64>()) as usize).max(1).min(words.len());
    let chosen = index::sample(random, words.len(), count);
    let hide = |word| {
        let (place, id): (usize, _) = (words[word], ids[words[word]]);
        ids[place] = match random.random_range(0..10) {
            0 => id,
            1 => random.random_range(FIRST_WORD..vocabulary),
            _ => MASK,
        };
        (place, id)
    };
    chosen.into_iter().map(hide).collect()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn assert_share(part: usize, whole: usize, expected: f64) {
        assert!((part as f64 / whole as f64 - expected).abs() < 0.01, "{part} of {whole} is not {expected}");
    }

    #[test]
    fn noise_is_local_and_at_its_rates() {
        let ids: Vec<_> = (FIRST_WORD..100_000).collect();
        let noisy = noised(&ids, &mut ChaCha8Rng::seed_from_u64(1));
        let words: Vec<_> = noisy.iter().filter(|&&id| id != MASK).collect();
        assert_share(noisy.len(), ids.len(), 0.9);
        assert_share(words.len(), noisy.len(), 0.9);
        assert!(!words.is_sorted() && words.windows(2).all(|pair| *pair[0] < pair[1] + 3));
    }

    #[test]
    fn masking_remembers_what_it_hid() {
        let ids: Vec<_> = (0..400_000).collect();
        let mut masked = ids.clone();
        let answers = mask(&mut masked, 400_000, &mut ChaCha8Rng::seed_from_u64(1));
        let blanked = answers.iter().filter(|&&(place, _)| masked[place] == MASK).count();
        assert_share(answers.len(), ids.len(), 0.15);
        assert_share(blanked, answers.len(), 0.8);
        assert!(answers.iter().all(|&(_, id)| id >= FIRST_WORD));
        answers.iter().for_each(|&(place, id)| masked[place] = id);
        assert_eq!(masked, ids);
    }
}

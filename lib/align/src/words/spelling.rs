//! Likeness of spelling, which links names, numbers and cognates at first sight.

use std::array::from_fn;
use std::iter::once;

use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::xxh3_64;

use super::model::Posteriors;
use super::side::Side;
use super::tally::Tally;

/// Degrees of likeness. In the last, two words have the same pairs of letters.
pub const DEGREES: usize = 9;
/// Words of less rarity weigh too little to be worth counting.
const COMMON: f32 = 0.05;

/// The word's letters without the accents of the Latin, Greek and Cyrillic scripts.
pub fn bare_letters(word: &str) -> impl Iterator<Item = char> {
    word.nfd().filter(|letter| !('\u{300}'..='\u{36f}').contains(letter))
}

#[derive(Clone, Copy)]
pub struct Shape {
    /// A hashed set of the pairs of neighbouring letters, the word's two edges included.
    pairs: u128,
    size: u32,
    /// One over the word's count. Only rare words rely on spelling, so they decide what it is worth.
    rarity: f32,
}

impl Shape {
    pub fn all(side: &Side) -> Vec<Self> {
        side.words.iter().zip(&side.counts).map(|(word, &count)| Self::new(word, count)).collect()
    }

    fn new(word: &str, count: u64) -> Self {
        let letters = Vec::from_iter(once(' ').chain(bare_letters(word)).chain(once(' ')).map(u64::from));
        let bit = |pair: &[u64]| 1 << (xxh3_64(&(pair[0] << 32 | pair[1]).to_le_bytes()) % 128);
        let pairs = letters.windows(2).fold(0u128, |set, pair| set | bit(pair));
        Self { pairs, size: pairs.count_ones(), rarity: 1.0 / count as f32 }
    }

    /// Dice's coefficient, as a degree.
    pub fn likeness(&self, other: &Self) -> u8 {
        let shared = (self.pairs & other.pairs).count_ones();
        ((2 * shared * (DEGREES as u32 - 1)) as f32 / (self.size + other.size) as f32) as u8
    }
}

/// By degree: the rare words of a pair of sentences that were not linked to each other, and those that were.
#[derive(Default)]
pub struct Observed {
    apart: Tally<DEGREES>,
    linked: Tally<DEGREES>,
}

impl Observed {
    /// `degrees` is `[source, target]`.
    pub fn add(&mut self, [sources, targets]: &[Vec<Shape>; 2], degrees: &[u8], posteriors: &Posteriors) {
        let (mut apart, mut linked) = ([0.0; DEGREES], [0.0; DEGREES]);
        for (row, source) in sources.iter().enumerate().filter(|(_, source)| source.rarity >= COMMON) {
            for (target, cell) in targets.iter().zip(row * targets.len()..) {
                let (degree, weight) = (usize::from(degrees[cell]), source.rarity.min(target.rarity));
                apart[degree] += weight * (1.0 - posteriors.mean(cell));
                linked[degree] += weight * posteriors.mean(cell);
            }
        }
        self.apart.add(apart);
        self.linked.add(linked);
    }

    pub fn merge(&mut self, other: &Self) {
        self.apart.merge(&other.apart);
        self.linked.merge(&other.linked);
    }

    /// For each degree, how much likelier than chance two words of that likeness are to be linked. Without evidence,
    /// each degree above the third doubles the odds.
    pub fn odds(&self) -> [f32; DEGREES] {
        let (apart, linked) = (self.apart.counts(), self.linked.counts());
        let chance = (linked.iter().sum::<f32>() + 1e-3) / (apart.iter().sum::<f32>() + 1e-3);
        from_fn(|degree| (linked[degree] + 1.0) / (apart[degree] * chance + 0.5f32.powi((degree as i32 - 2).max(0))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cognates_are_more_alike_than_strangers_and_accents_do_not_count() {
        let likeness = |one, other| Shape::new(one, 1).likeness(&Shape::new(other, 1));
        assert_eq!(likeness("président", "president"), DEGREES as u8 - 1);
        assert!(likeness("parliament", "parlement") >= 5);
        assert!(likeness("parliament", "aujourd'hui") <= 2);
    }
}

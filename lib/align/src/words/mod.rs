//! Word alignment: two hidden Markov models with fertility, one for each direction, trained to agree.

mod dictionary;
mod files;
mod gold;
mod habits;
mod hmm;
mod lexical;
mod model;
mod side;
mod spelling;
mod symmetrise;
mod tally;
mod training;

pub use dictionary::Dictionary;
pub use files::{ParallelText, pharaoh};
pub use gold::{Accuracy, Gold};
pub use symmetrise::Symmetrisation;

use side::Side;

/// A pair with more tokens on either side is left out.
pub const MAX_TOKENS: usize = 1024;

/// The positions of a source token and of a target token, from 0.
pub type Link = (u16, u16);

#[derive(Clone, Debug)]
pub struct Settings {
    /// Decides which of the improbable links are remembered between rounds.
    pub seed: u64,
    pub symmetrisation: Symmetrisation,
    /// Whether words that differ only in case are one word.
    pub lowercase: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { seed: 1, symmetrisation: Symmetrisation::default(), lowercase: true }
    }
}

/// Why a pair gets no links.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Skip {
    Blank,
    TooLong,
}

impl Skip {
    pub fn of(source: &str, target: &str) -> Option<Self> {
        let lengths = [source, target].map(|line| tokens(line).take(MAX_TOKENS + 1).count());
        if lengths.contains(&0) {
            Some(Self::Blank)
        } else {
            lengths.contains(&(MAX_TOKENS + 1)).then_some(Self::TooLong)
        }
    }
}

fn tokens(line: &str) -> impl Iterator<Item = &str> {
    line.split_whitespace()
}

/// Learns from the pairs, and gives the sorted links of each. The number of threads does not change them.
///
/// # Panics
/// If there are not as many targets as sources.
pub fn align(sources: &[String], targets: &[String], settings: &Settings) -> Vec<Vec<Link>> {
    training::align(&Side::both(sources, targets, settings.lowercase), settings)
}

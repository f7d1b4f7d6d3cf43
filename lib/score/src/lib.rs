//! Corpus BLEU and chrF, equal to sacreBLEU's defaults, with bootstrap confidence intervals.

pub mod bleu;
mod bootstrap;
mod chrf;
mod ngrams;
mod table;
mod words;

use serde::{Deserialize, Serialize};

pub use ngrams::Overlap;
pub use table::table;

/// Scores run from 0 to 100. The intervals hold 95% of the scores of resampled test sets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    pub bleu: f64,
    pub chrf: f64,
    pub bleu_interval: [f64; 2],
    pub chrf_interval: [f64; 2],
    pub sentences: usize,
}

/// `lowercase` applies to both metrics. Panics unless there is one reference for each hypothesis.
pub fn score(hypotheses: &[String], references: &[String], lowercase: bool) -> Scores {
    assert_eq!(hypotheses.len(), references.len(), "each hypothesis needs one reference");
    let cased = |line: &String| if lowercase { line.to_lowercase() } else { line.clone() };
    let pairs = hypotheses.iter().map(cased).zip(references.iter().map(cased));
    let (bleu, chrf): (Vec<_>, Vec<_>) = pairs
        .map(|(hypothesis, reference)| (bleu::count(&hypothesis, &reference), chrf::count(&hypothesis, &reference)))
        .unzip();
    Scores {
        bleu: bleu::score(&ngrams::total(&bleu)),
        chrf: chrf::score(&ngrams::total(&chrf)),
        bleu_interval: bootstrap::interval(&bleu, bleu::score),
        chrf_interval: bootstrap::interval(&chrf, chrf::score),
        sentences: hypotheses.len(),
    }
}

//! Corpus BLEU and chrF as sacreBLEU computes them, with bootstrap confidence intervals and paired tests.

pub mod bleu;
mod bootstrap;
pub mod chrf;
mod ngrams;
mod scorer;
mod table;
mod words;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use bootstrap::Difference;
pub use ngrams::{Overlap, total};
pub use scorer::{Compared, Differences, Scorer, Settings, Signatures};
pub use table::{comparison_table, table};
pub use words::Tokenisation;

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
    Scorer::new(vec![references], Settings { lowercase, ..Settings::default() }).score(hypotheses)
}

/// The `bleu` of [`score`], without the work of the rest.
pub fn corpus_bleu(hypotheses: &[String], references: &[String]) -> f64 {
    let pairs = hypotheses.par_iter().zip_eq(references);
    bleu::score(&total(&pairs.map(|(hypothesis, reference)| bleu::count(hypothesis, reference)).collect::<Vec<_>>()))
}

/// The share of sources that came out unchanged, but for spacing. Blank ones do not count.
pub fn copy_rate(sources: &[String], translations: &[String]) -> f64 {
    let pairs = sources.iter().zip(translations).filter(|(source, _)| words::split(source).next().is_some());
    let copies = pairs.clone().filter(|(source, translation)| words::split(source).eq(words::split(translation)));
    copies.count() as f64 / pairs.count().max(1) as f64
}

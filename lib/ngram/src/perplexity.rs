//! How well a model predicts a text.

use rayon::prelude::*;
use serde::Serialize;

use crate::vocabulary::for_each_word;
use crate::{END, Model, State, UNKNOWN};

/// Sums over the sentences scored so far.
#[derive(Default)]
pub struct Tally {
    sentences: u64,
    words: u64,
    unknown: u64,
    log10_probability: f64,
    log10_of_unknown: f64,
}

/// The end of each sentence is predicted too, and counts towards both perplexities.
#[derive(Debug, PartialEq, Serialize)]
pub struct Perplexity {
    pub perplexity: f64,
    pub perplexity_without_unknown: f64,
    pub log10_probability: f64,
    pub sentences: u64,
    pub words: u64,
    pub unknown: u64,
}

impl Tally {
    /// Gives each line's log10 probability. A blank line has that of an empty sentence, and stays out of the sums.
    pub fn add(&mut self, model: &Model, lines: &[String]) -> Vec<f64> {
        let start = model.start();
        let tallies = lines.par_iter().map_init(Vec::new, |ids, line| Self::of(model, start, line, ids));
        let tallies: Vec<_> = tallies.collect();
        for tally in tallies.iter().filter(|tally| tally.words > 0) {
            self.sentences += 1;
            self.words += tally.words;
            self.unknown += tally.unknown;
            self.log10_probability += tally.log10_probability;
            self.log10_of_unknown += tally.log10_of_unknown;
        }
        Vec::from_iter(tallies.iter().map(|tally| tally.log10_probability))
    }

    fn of(model: &Model, mut state: State, line: &str, ids: &mut Vec<u32>) -> Self {
        ids.clear();
        for_each_word(line, |word| ids.push(model.id(word)));
        let mut tally = Self { sentences: 1, words: ids.len() as u64, ..Self::default() };
        ids.push(END);
        for &id in ids.iter() {
            let (probability, next) = model.step(&state, id);
            state = next;
            tally.log10_probability += f64::from(probability);
            if id == UNKNOWN {
                tally.unknown += 1;
                tally.log10_of_unknown += f64::from(probability);
            }
        }
        tally
    }

    /// `None` before the first word.
    pub fn perplexity(&self) -> Option<Perplexity> {
        let Self { sentences, words, unknown, log10_probability, log10_of_unknown } = *self;
        let per_word = |log10: f64, words: u64| 10f64.powf(-log10 / (words + sentences) as f64);
        (words > 0).then(|| Perplexity {
            perplexity: per_word(log10_probability, words),
            perplexity_without_unknown: per_word(log10_probability - log10_of_unknown, words - unknown),
            log10_probability,
            sentences,
            words,
            unknown,
        })
    }
}

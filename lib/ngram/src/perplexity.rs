//! How well a model predicts a text.

use serde::Serialize;

use crate::vocabulary::words;
use crate::{END, Model, UNKNOWN};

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
    /// Gives the line's log10 probability. A blank line has that of an empty sentence, and stays out of the sums.
    pub fn add(&mut self, model: &Model, line: &str) -> f64 {
        let (mut state, mut sum, before) = (model.start(), 0.0, self.words);
        for word in words(line) {
            let id = model.id(word);
            let (probability, next) = model.step(&state, id);
            state = next;
            sum += f64::from(probability);
            self.words += 1;
            if id == UNKNOWN {
                self.unknown += 1;
                self.log10_of_unknown += f64::from(probability);
            }
        }
        sum += f64::from(model.step(&state, END).0);
        if self.words > before {
            self.sentences += 1;
            self.log10_probability += sum;
        }
        sum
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

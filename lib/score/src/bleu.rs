//! BLEU over word n-grams, with exponential smoothing.

use std::collections::HashMap;

use crate::ngrams::{Ngrams, Overlap};
use crate::words::{Tokenisation, split};

pub const ORDERS: usize = 4;

/// Of a sentence, or summed over many.
pub type Statistics = [Overlap; ORDERS];

/// With case, and the 13a tokenisation.
pub fn count(hypothesis: &str, reference: &str) -> Statistics {
    let [hypothesis, reference] = [hypothesis, reference].map(|line| Tokenisation::V13a.spaced(line));
    count_spaced(&hypothesis, &[reference])
}

/// Of text that is already tokenised.
pub(crate) fn count_spaced(hypothesis: &str, references: &[String]) -> Statistics {
    let mut numbers = HashMap::with_capacity(64);
    let mut number = |word| {
        let next = numbers.len() as u32;
        *numbers.entry(word).or_insert(next)
    };
    let mut ngrams = |line| Ngrams::new(Vec::from_iter(split(line).map(&mut number)).into_iter());
    let hypothesis = ngrams(hypothesis);
    let references = Vec::from_iter(references.iter().map(|line| ngrams(line.as_str())));
    let lengths = references.iter().map(Ngrams::length);
    let closest = lengths.min_by_key(|&length| (length.abs_diff(hypothesis.length()), length));
    hypothesis.overlaps(&references, closest.unwrap_or(0))
}

pub fn score(orders: &Statistics) -> f64 {
    let words = orders[0];
    if words.matched == 0 || orders[ORDERS - 1].hypothesis == 0 {
        return 0.0;
    }
    let mut smoothed = 1.0;
    let mut log_precision = 0.0;
    for order in orders {
        let matched = if order.matched > 0 {
            order.matched as f64
        } else {
            smoothed /= 2.0;
            smoothed
        };
        log_precision += (matched / order.hypothesis as f64).ln() / ORDERS as f64;
    }
    let log_brevity_penalty = (1.0 - words.reference as f64 / words.hypothesis as f64).min(0.0);
    100.0 * (log_precision + log_brevity_penalty).exp()
}

//! BLEU over word n-grams, with exponential smoothing.

use crate::ngrams::{Overlap, overlaps};
use crate::words::words_13a;

const ORDERS: usize = 4;

pub fn count(hypothesis: &str, reference: &str) -> [Overlap; ORDERS] {
    overlaps(&words_13a(hypothesis), &words_13a(reference))
}

pub fn score(orders: &[Overlap; ORDERS]) -> f64 {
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

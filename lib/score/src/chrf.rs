//! chrF2: an F-score over character n-grams, white space left out.

use std::slice;

use crate::ngrams::{Ngrams, Overlap};
use crate::words::is_space;

pub const ORDERS: usize = 6;
/// Recall weighs this many times as much as precision.
const BETA: f64 = 2.0;

/// Of a sentence, or summed over many.
pub type Statistics = [Overlap; ORDERS];

/// With case.
pub fn count(hypothesis: &str, reference: &str) -> Statistics {
    count_best(&ngrams(hypothesis), &[ngrams(reference)])
}

pub(crate) fn ngrams(line: &str) -> Ngrams<ORDERS> {
    Ngrams::new(line.chars().filter(|&character| !is_space(character)).map(u32::from))
}

/// Against the reference that gives the highest score; of equals, the first.
pub(crate) fn count_best(hypothesis: &Ngrams<ORDERS>, references: &[Ngrams<ORDERS>]) -> Statistics {
    let against = |reference: &Ngrams<ORDERS>| {
        let orders = hypothesis.overlaps(slice::from_ref(reference), reference.length());
        // sacreBLEU does not hold n-grams against a hypothesis when its reference is too short to have any.
        orders.map(|order| if order.reference == 0 { Overlap::default() } else { order })
    };
    let better = |best, next| if score(&next) > score(&best) { next } else { best };
    references.iter().map(against).reduce(better).unwrap_or_default()
}

pub fn score(orders: &Statistics) -> f64 {
    if orders[0].matched == 0 {
        return 0.0;
    }
    let present = || orders.iter().filter(|order| order.hypothesis > 0 && order.reference > 0);
    let mean_share = |of: fn(&Overlap) -> u64| {
        present().map(|order| order.matched as f64 / of(order) as f64).sum::<f64>() / present().count() as f64
    };
    let (precision, recall) = (mean_share(|order| order.hypothesis), mean_share(|order| order.reference));
    // In sacreBLEU's order, so that rounding breaks ties between references alike.
    100.0 * ((1.0 + BETA * BETA) * precision * recall / (BETA * BETA * precision + recall))
}

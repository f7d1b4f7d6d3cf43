//! chrF2: an F-score over character n-grams, white space left out.

use crate::ngrams::{Overlap, overlaps};
use crate::words::is_space;

const ORDERS: usize = 6;
/// Recall weighs this many times as much as precision.
const BETA: f64 = 2.0;

pub(crate) fn count(hypothesis: &str, reference: &str) -> [Overlap; ORDERS] {
    let characters = |line: &str| line.chars().filter(|&character| !is_space(character)).collect::<Vec<_>>();
    // sacreBLEU does not hold n-grams against a hypothesis when its reference is too short to have any.
    overlaps(&characters(hypothesis), &characters(reference))
        .map(|order| if order.reference == 0 { Overlap::default() } else { order })
}

pub(crate) fn score(orders: &[Overlap; ORDERS]) -> f64 {
    if orders[0].matched == 0 {
        return 0.0;
    }
    let present = || orders.iter().filter(|order| order.hypothesis > 0 && order.reference > 0);
    let mean_share = |of: fn(&Overlap) -> u64| {
        present().map(|order| order.matched as f64 / of(order) as f64).sum::<f64>() / present().count() as f64
    };
    let (precision, recall) = (mean_share(|order| order.hypothesis), mean_share(|order| order.reference));
    100.0 * (1.0 + BETA * BETA) * precision * recall / (BETA * BETA * precision + recall)
}

//! The weights of the random field, and the scores of one word's labels.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::features::Token;
use crate::labels::{Labels, Views};
use crate::mix;

/// Features of sequences of labels share a table by their hashes.
pub(crate) const TABLE: usize = 1 << 18;
/// A label that scores this much under a word's best is not considered.
const MARGIN: f32 = 6.0;
const MAX_CANDIDATES: usize = 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Field {
    pub(crate) rows: FxHashMap<u64, u32>,
    /// For each feature of a word, the parts of labels that it bears on.
    pub(crate) weights: Vec<Vec<(u16, f32)>>,
    pub(crate) table: Vec<f32>,
}

#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub(crate) label: u16,
    pub(crate) score: f32,
}

impl Field {
    /// Fills `scores` with that of each label. `parts` is room to work in.
    pub(crate) fn score(&self, token: &Token, labels: &Labels, parts: &mut Vec<f32>, scores: &mut Vec<f32>) {
        parts.clear();
        parts.resize(labels.parts, 0.0);
        for &row in &token.features {
            self.weights[row as usize].iter().for_each(|&(part, weight)| parts[usize::from(part)] += weight);
        }
        scores.clear();
        scores.extend(labels.all.iter().map(|label| label.parts.iter().map(|&at| parts[usize::from(at)]).sum::<f32>()));
        token.known.iter().for_each(|&(label, feature)| scores[usize::from(label)] += self.table[slot(feature)]);
    }

    pub(crate) fn sum(&self, slots: &[usize]) -> f32 {
        slots.iter().map(|&slot| self.table[slot]).sum()
    }
}

/// The best of the scored labels, best first.
pub(crate) fn candidates(scored: impl Iterator<Item = (u16, f32)> + Clone) -> Vec<Candidate> {
    let least = scored.clone().map(|(_, score)| score).fold(f32::MIN, f32::max) - MARGIN;
    let mut best =
        Vec::from_iter(scored.filter(|(_, score)| *score >= least).map(|(label, score)| Candidate { label, score }));
    best.sort_by(|one, other| other.score.total_cmp(&one.score));
    best.truncate(MAX_CANDIDATES);
    best
}

pub(crate) fn slot(feature: u64) -> usize {
    feature as usize % TABLE
}

/// For each feature in which two labels can agree: one lacks it, they agree, or they differ.
fn agreement(one: &Views, other: &Views) -> u64 {
    let compare = |(one, other): (u64, u64)| if one == 0 || other == 0 { 0 } else { 1 + u64::from(one != other) };
    one.agreeing.into_iter().zip(other.agreeing).map(compare).fold(0, |all, one| 3 * all + one)
}

/// The features of two labels in a row.
pub(crate) fn pair(last: &Views, this: &Views) -> [usize; 7] {
    let categories = mix(last.category, this.category);
    let agreement = agreement(last, this);
    [
        mix(last.whole.wrapping_add(1), this.whole),
        categories,
        mix(last.kind.wrapping_add(2), this.kind),
        mix(last.role.wrapping_add(3), this.role),
        mix(last.agreeing[0].wrapping_add(4), this.agreeing[0]),
        mix(categories, agreement),
        mix(5, agreement),
    ]
    .map(slot)
}

/// And of three.
pub(crate) fn triple(first: &Views, last: &Views, this: &Views) -> [usize; 3] {
    let categories = mix(mix(first.category.wrapping_add(6), last.category), this.category);
    [categories, mix(mix(first.role.wrapping_add(7), last.role), this.role), mix(categories, agreement(first, this))]
        .map(slot)
}

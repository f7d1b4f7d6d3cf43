//! Fits the field by AdaGrad. A word whose tags are missing may have any label that completes them.

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use crate::features::Token;
use crate::field::{Candidate, Field, TABLE, candidates, pair, slot, triple};
use crate::labels::Labels;
use crate::lattice::Lattice;

/// A large text needs fewer passes.
const WORDS_TO_SEE: usize = 600_000;
const RATE: f32 = 0.12;
const TABLE_RATE: f32 = 0.1;
const FIRST_SQUARE: f32 = 1.0;
/// The share of a word's features that an update sees, so that none is relied on alone.
const KEPT: f32 = 0.6;
/// The weight of each word's own loss beside the sentence's.
const ALONE: f32 = 0.3;
/// A feature gets a weight for a part only once their gradient is this large.
const NEW_WEIGHT: f32 = 0.25;
/// A smaller weight is not kept.
const LEAST_WEIGHT: f32 = 0.02;
/// A smaller gradient is not applied.
const NEGLIGIBLE: f32 = 0.005;

pub(crate) struct Example<'a> {
    pub(crate) tokens: Vec<Token>,
    /// The labels that each word may have.
    pub(crate) allowed: Vec<&'a [u16]>,
}

pub(crate) fn fit(mut examples: Vec<Example>, rows: FxHashMap<u64, u32>, labels: &Labels, seed: u64) -> Field {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut trainer = Trainer {
        labels,
        squares: vec![Vec::new(); rows.len()],
        table_squares: vec![FIRST_SQUARE; TABLE],
        field: Field { weights: vec![Vec::new(); rows.len()], rows, table: vec![0.0; TABLE] },
        gradient: vec![0.0; labels.parts],
    };
    let words: usize = examples.iter().map(|example| example.tokens.len()).sum();
    for _ in 0..(WORDS_TO_SEE / words).clamp(5, 10) {
        examples.shuffle(&mut random);
        for Example { tokens, allowed } in &examples {
            let mut thin = |token: &Token| Token {
                features: token.features.iter().copied().filter(|_| random.random_bool(KEPT.into())).collect(),
                known: token.known.clone(),
            };
            trainer.learn(&Vec::from_iter(tokens.iter().map(&mut thin)), allowed);
        }
    }
    let mut field = trainer.field;
    for row in &mut field.weights {
        row.iter_mut().for_each(|(_, weight)| *weight *= KEPT);
        row.retain(|(_, weight)| weight.abs() > LEAST_WEIGHT);
    }
    field
}

struct Trainer<'a> {
    labels: &'a Labels,
    field: Field,
    /// The sum of each weight's squared gradients.
    squares: Vec<Vec<f32>>,
    table_squares: Vec<f32>,
    /// By part, for one word; zero between words.
    gradient: Vec<f32>,
}

impl Trainer<'_> {
    fn learn(&mut self, tokens: &[Token], allowed: &[&[u16]]) {
        let (mut parts, mut scores) = (Vec::new(), Vec::new());
        let (mut words, mut gradients) = (Vec::new(), Vec::new());
        let is_allowed = |word: usize, label: u16| allowed[word].binary_search(&label).is_ok();
        for (token, allowed) in tokens.iter().zip(allowed) {
            self.field.score(token, self.labels, &mut parts, &mut scores);
            let mut all = candidates((0..).zip(scores.iter().copied()));
            let right = candidates(allowed.iter().map(|&label| (label, scores[usize::from(label)])));
            // Each word must also be told by itself, or pruning would lose its label.
            let (wanted, given) = (shares(&right, ALONE), shares(&all, -ALONE));
            gradients.push(Vec::from_iter(wanted.chain(given)));
            let pruned = right.iter().filter(|right| all.iter().all(|kept| kept.label != right.label));
            all.extend(Vec::from_iter(pruned.copied()));
            words.push(all);
        }
        let lattice = Lattice::new(&words, self.labels, &self.field);
        let wanted = lattice.marginals(|word, place| is_allowed(word, words[word][place].label));
        let given = lattice.marginals(|_, _| true);
        let mut table = FxHashMap::<usize, f32>::default();
        let mut add = |slots: &[usize], gradient: f32| {
            if gradient.abs() > NEGLIGIBLE {
                slots.iter().for_each(|&slot| *table.entry(slot).or_default() += gradient);
            }
        };
        for (at, three) in lattice.columns.windows(3).enumerate() {
            let width = three[2].len();
            let (mut pairs, mut own) = (vec![0.0; three[1].len() * width], vec![0.0; width]);
            let mut steps = wanted[at].iter().zip(&given[at]).map(|(wanted, given)| (wanted - given) as f32);
            for first in &three[0] {
                for (last, pairs) in three[1].iter().zip(pairs.chunks_mut(width)) {
                    for ((this, pair), gradient) in three[2].iter().zip(pairs).zip(&mut steps) {
                        *pair += gradient;
                        if gradient.abs() > NEGLIGIBLE {
                            add(&triple(first, last, this), gradient);
                        }
                    }
                }
            }
            for (last, pairs) in three[1].iter().zip(pairs.chunks(width)) {
                for ((this, own), &gradient) in three[2].iter().zip(&mut own).zip(pairs) {
                    *own += gradient;
                    add(&pair(last, this), gradient);
                }
            }
            let Some(token) = tokens.get(at) else { break };
            gradients[at].extend(words[at].iter().map(|candidate| candidate.label).zip(own));
            for &(known, feature) in &token.known {
                let of_label = gradients[at].iter().filter(|(label, _)| *label == known);
                add(&[slot(feature)], of_label.map(|(_, gradient)| gradient).sum());
            }
            self.update(token, &gradients[at]);
        }
        for (slot, gradient) in table {
            step(&mut self.field.table[slot], &mut self.table_squares[slot], gradient, TABLE_RATE);
        }
    }

    fn update(&mut self, token: &Token, by_label: &[(u16, f32)]) {
        let mut touched = Vec::new();
        for &(label, gradient) in by_label {
            for &part in &self.labels.all[usize::from(label)].parts {
                self.gradient[usize::from(part)] += gradient;
                touched.push(part);
            }
        }
        let taken = touched.into_iter().map(|part| (part, std::mem::take(&mut self.gradient[usize::from(part)])));
        let by_part = Vec::from_iter(taken.filter(|(_, gradient)| gradient.abs() > NEGLIGIBLE));
        for &row in &token.features {
            let (weights, squares) = (&mut self.field.weights[row as usize], &mut self.squares[row as usize]);
            for &(part, gradient) in &by_part {
                let at = match weights.binary_search_by_key(&part, |(part, _)| *part) {
                    Ok(at) => at,
                    Err(_) if gradient.abs() < NEW_WEIGHT => continue,
                    Err(at) => {
                        weights.insert(at, (part, 0.0));
                        squares.insert(at, FIRST_SQUARE);
                        at
                    }
                };
                step(&mut weights[at].1, &mut squares[at], gradient, RATE);
            }
        }
    }
}

/// Divides `total` among the candidates by their probabilities.
fn shares(candidates: &[Candidate], total: f32) -> impl Iterator<Item = (u16, f32)> {
    let weight = |candidate: &Candidate| (candidate.score - candidates[0].score).exp();
    let scale = total / candidates.iter().map(weight).sum::<f32>();
    candidates.iter().map(move |candidate| (candidate.label, scale * weight(candidate)))
}

fn step(weight: &mut f32, squares: &mut f32, gradient: f32, rate: f32) {
    *squares += gradient * gradient;
    *weight += rate * gradient / squares.sqrt();
}

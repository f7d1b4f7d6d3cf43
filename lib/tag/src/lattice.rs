//! The ways through a sentence's candidates: the best one, and how likely each step is.

use crate::field::{Candidate, Field, pair, triple};
use crate::labels::{Labels, Views};

/// So many columns of edge stand before the words, and one after, so that every step has three labels.
const LEADING: usize = 2;

pub(crate) struct Lattice {
    pub(crate) columns: Vec<Vec<Views>>,
    /// For each column after the leading ones: `[first][last][this]`, the exponentiated score of that step.
    steps: Vec<Vec<f64>>,
}

impl Lattice {
    pub(crate) fn new(words: &[Vec<Candidate>], labels: &Labels, field: &Field) -> Self {
        let edge = || vec![Views::default()];
        let inner = words.iter().map(|word| word.iter().map(|candidate| *labels.views(candidate.label)).collect());
        let columns: Vec<Vec<Views>> = [edge(), edge()].into_iter().chain(inner).chain([edge()]).collect();
        let mut pairs = Vec::new();
        let step = |(at, three): (usize, &[Vec<Views>])| {
            let own = |this: usize| words.get(at).map_or(0.0, |word| word[this].score - word[0].score);
            pairs.clear();
            for last in &three[1] {
                pairs.extend(three[2].iter().enumerate().map(|(at, this)| own(at) + field.sum(&pair(last, this))));
            }
            let mut step = Vec::with_capacity(three[0].len() * pairs.len());
            for first in &three[0] {
                for (last, pairs) in three[1].iter().zip(pairs.chunks(three[2].len())) {
                    let scores =
                        three[2].iter().zip(pairs).map(|(this, pair)| pair + field.sum(&triple(first, last, this)));
                    step.extend(scores.map(|score| f64::from(score.clamp(-60.0, 60.0).exp())));
                }
            }
            step
        };
        let steps = columns.windows(3).enumerate().map(step).collect();
        Self { columns, steps }
    }

    /// The widths of the step's last two columns.
    fn widths(&self, step: usize) -> (usize, usize) {
        (self.columns[step + 1].len(), self.columns[step + 2].len())
    }

    /// The place of each word's label among its candidates.
    pub(crate) fn best(&self) -> Vec<usize> {
        let (mut reach, mut origins) = (vec![1.0], Vec::new());
        for (at, step) in self.steps.iter().enumerate() {
            let (lasts, width) = self.widths(at);
            let (mut next, mut origin) = (vec![0.0; lasts * width], vec![0; lasts * width]);
            for (from, (row, reach)) in step.chunks(width).zip(&reach).enumerate() {
                for (to, weight) in (from % lasts * width..).zip(row) {
                    if reach * weight > next[to] {
                        (next[to], origin[to]) = (reach * weight, from);
                    }
                }
            }
            normalise(&mut next);
            reach = next;
            origins.push(origin);
        }
        let mut state = (0..reach.len()).max_by(|&one, &other| reach[one].total_cmp(&reach[other])).unwrap_or(0);
        let mut path = vec![0; self.steps.len() - 1];
        for word in (0..path.len()).rev() {
            state = origins[word + 1][state];
            path[word] = state % self.columns[word + LEADING].len();
        }
        path
    }

    /// The probability of each step, among the ways that take only the candidates that `allowed(word, place)` lets by.
    pub(crate) fn marginals(&self, allowed: impl Fn(usize, usize) -> bool) -> Vec<Vec<f64>> {
        let (mut forward, mut marginals) = (vec![1.0], Vec::new());
        for (at, step) in self.steps.iter().enumerate() {
            let (lasts, width) = self.widths(at);
            let open =
                Vec::from_iter((0..width).map(|this| f64::from(at + 1 == self.steps.len() || allowed(at, this))));
            let (mut next, mut reached) = (vec![0.0; lasts * width], vec![0.0; step.len()]);
            for (from, &forward) in forward.iter().enumerate().filter(|(_, forward)| **forward > 0.0) {
                let (row, to) = (from * width, from % lasts * width);
                for this in 0..width {
                    reached[row + this] = forward * step[row + this] * open[this];
                    next[to + this] += reached[row + this];
                }
            }
            // What is kept is the chance of the first label, given the other two.
            for reached in reached.chunks_mut(next.len()) {
                reached.iter_mut().zip(&next).for_each(|(reached, all)| *reached /= all.max(f64::MIN_POSITIVE));
            }
            normalise(&mut next);
            forward = next;
            marginals.push(reached);
        }
        let mut pairs = forward;
        for (at, step) in marginals.iter_mut().enumerate().rev() {
            for step in step.chunks_mut(pairs.len()) {
                step.iter_mut().zip(&pairs).for_each(|(step, pair)| *step *= pair);
            }
            pairs = step.chunks(self.widths(at).1).map(|row| row.iter().sum()).collect();
        }
        marginals
    }
}

fn normalise(values: &mut [f64]) {
    let scale = values.iter().sum::<f64>().recip();
    values.iter_mut().for_each(|value| *value *= scale);
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn the_best_way_and_the_marginals_are_those_of_trying_every_way() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for words in (0..5).cycle().take(100) {
            let inner = (0..words).map(|_| random.random_range(1..4));
            let widths = Vec::from_iter([1, 1].into_iter().chain(inner).chain([1]));
            let step = |three: &[usize]| (0..three.iter().product()).map(|_| random.random_range(0.1..9.0)).collect();
            let lattice = Lattice {
                columns: widths.iter().map(|&width| vec![Views::default(); width]).collect(),
                steps: widths.windows(3).map(step).collect(),
            };
            let ways = widths.iter().fold(vec![vec![]], |ways: Vec<Vec<usize>>, &width| {
                ways.iter().flat_map(|way| (0..width).map(|place| [&way[..], &[place]].concat())).collect()
            });
            let index =
                |way: &[usize], at: usize| (way[at] * widths[at + 1] + way[at + 1]) * widths[at + 2] + way[at + 2];
            let weight = |way: &[usize]| -> f64 { (0..=words).map(|at| lattice.steps[at][index(way, at)]).product() };
            let best = ways.iter().max_by(|one, other| weight(one).total_cmp(&weight(other))).unwrap();
            assert_eq!(lattice.best(), best[LEADING..LEADING + words]);

            let allowed = |word: usize, place: usize| word != 1 || place != 1;
            let open = || ways.iter().filter(|way| (0..words).all(|word| allowed(word, way[LEADING + word])));
            let all: f64 = open().map(|way| weight(way)).sum();
            for (at, step) in lattice.marginals(allowed).iter().enumerate() {
                for (taken, marginal) in step.iter().enumerate() {
                    let through: f64 = open().filter(|way| index(way, at) == taken).map(|way| weight(way)).sum();
                    assert!((marginal - through / all).abs() < 1e-9);
                }
            }
        }
    }
}

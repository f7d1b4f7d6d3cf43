//! How much a score, or the difference of two, owes to the choice of test sentences.

use std::array;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::Serialize;

use crate::{Overlap, bleu, chrf};

const RESAMPLES: usize = 1000;
/// Fixed, so that scores repeat and all systems on a test set see the same resamples.
const SEED: u64 = 1;
/// So many resamples share a pass over the sentences, of which so many at a time stay in the cache.
const RESAMPLES_AT_ONCE: usize = 20;
const SENTENCES_AT_ONCE: usize = 128;
const COUNTS: usize = 3 * (bleu::ORDERS + chrf::ORDERS);

/// A sentence's statistics for both metrics, laid out to be summed by vector instructions.
#[derive(PartialEq)]
pub(crate) struct Counts([u32; COUNTS]);

impl Counts {
    pub fn new(bleu: &bleu::Statistics, chrf: &chrf::Statistics) -> Self {
        let mut counts = [0; COUNTS];
        for (counts, order) in counts.as_chunks_mut::<3>().0.iter_mut().zip(bleu.iter().chain(chrf)) {
            *counts = [order.hypothesis, order.reference, order.matched].map(|count| count as u32);
        }
        Self(counts)
    }
}

#[derive(Clone, Copy, Default)]
struct Sum([u64; COUNTS]);

impl Sum {
    fn add(&mut self, sentences: &[Counts], times: &[u32]) {
        let mut sums = self.0;
        for (Counts(counts), &times) in sentences.iter().zip(times) {
            sums.iter_mut().zip(counts).for_each(|(sum, &count)| *sum += u64::from(count) * u64::from(times));
        }
        self.0 = sums;
    }

    /// BLEU and chrF.
    fn scores(&self) -> [f64; 2] {
        let order = |at: usize| {
            let [hypothesis, reference, matched] = self.0.as_chunks::<3>().0[at];
            Overlap { hypothesis, reference, matched }
        };
        [bleu::score(&array::from_fn(order)), chrf::score(&array::from_fn(|at| order(bleu::ORDERS + at)))]
    }
}

/// A system's score in one metric.
pub(crate) struct Estimate {
    pub score: f64,
    /// On test sets drawn from the sentences with replacement.
    resampled: Vec<f64>,
}

/// A system's score less the baseline's.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub difference: f64,
    /// Holds 95% of the differences on resampled test sets.
    pub interval: [f64; 2],
    /// How often equally good systems would differ by as much, in either direction.
    pub p: f64,
}

impl Difference {
    pub const LEVEL: f64 = 0.05;

    pub fn is_significant(&self) -> bool {
        self.p < Self::LEVEL
    }
}

/// BLEU and chrF of each system. All have the same number of sentences.
pub(crate) fn estimate(systems: &[Vec<Counts>]) -> Vec<[Estimate; 2]> {
    let (mut random, count) = (ChaCha8Rng::seed_from_u64(SEED), systems.first().map_or(0, Vec::len));
    let mut draw = || {
        let mut times = vec![0; count];
        (0..count).for_each(|_| times[random.random_range(0..count)] += 1);
        times
    };
    let groups = (0..RESAMPLES / RESAMPLES_AT_ONCE).map(|at| (at, [(); RESAMPLES_AT_ONCE].map(|()| draw())));
    let score_all = |draws: &_| Vec::from_iter(systems.iter().map(|sentences| scores(sentences, draws)));
    let mut groups: Vec<_> = groups.par_bridge().map(|(at, draws)| (at, score_all(&draws))).collect();
    groups.sort_by_key(|group| group.0);

    let of_system = |(system, sentences): (usize, &Vec<Counts>)| {
        let [whole] = scores(sentences, &[vec![1; count]]);
        let resampled = |metric: usize| groups.iter().flat_map(|group| group.1[system]).map(|it| it[metric]).collect();
        [0, 1].map(|metric| Estimate { score: whole[metric], resampled: resampled(metric) })
    };
    systems.iter().enumerate().map(of_system).collect()
}

/// A draw says how many times each sentence counts.
fn scores<const DRAWS: usize>(sentences: &[Counts], draws: &[Vec<u32>; DRAWS]) -> [[f64; 2]; DRAWS] {
    let mut sums = [Sum::default(); DRAWS];
    for (at, block) in sentences.chunks(SENTENCES_AT_ONCE).enumerate() {
        sums.iter_mut().zip(draws).for_each(|(sum, times)| sum.add(block, &times[at * SENTENCES_AT_ONCE..]));
    }
    sums.map(|sum| sum.scores())
}

impl Estimate {
    pub fn interval(&self) -> [f64; 2] {
        middle(self.resampled.clone())
    }

    /// The paired test, for systems whose statistics differ in so many sentences.
    pub fn less(&self, baseline: &Self, differing: usize) -> Difference {
        let difference = self.score - baseline.score;
        let resampled = Vec::from_iter(self.resampled.iter().zip(&baseline.resampled).map(|(one, other)| one - other));
        // Moved to lie around zero, they are what chance alone would give.
        let as_large = resampled.iter().filter(|&&other| (other - difference).abs() >= difference.abs()).count();
        // Resampling a few sentences shows too little spread. Tossed coins would all agree this often.
        let least = (1.0 - differing as f64).exp2().min(1.0);
        let p = ((as_large + 1) as f64 / (RESAMPLES + 1) as f64).max(least);
        Difference { difference, interval: middle(resampled), p }
    }
}

/// The middle 95%.
fn middle(mut values: Vec<f64>) -> [f64; 2] {
    values.sort_by(f64::total_cmp);
    let tail = RESAMPLES / 40;
    [values[tail], values[RESAMPLES - 1 - tail]]
}

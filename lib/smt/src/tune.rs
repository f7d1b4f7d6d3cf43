//! Tunes the weights for BLEU with batch MIRA over growing lists of translations (Cherry and Foster, 2012).

use std::time::Instant;

use patois_score::{Overlap, bleu};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::features::{Features, Weights, add, dot};
use crate::translator::Translator;

const BEAM: usize = 3;
const LIST: usize = 100;
const EPOCHS: usize = 20;
/// The longest step of one update.
const AGGRESSION: f32 = 0.002;

type Statistics = [Overlap; 4];

pub struct Tuning {
    pub rounds: usize,
    /// No round starts that would end after this.
    pub seconds: Option<f64>,
    pub seed: u64,
}

/// Lower-cased BLEU on the pairs, before and after.
pub struct Tuned {
    pub weights: Weights,
    pub first_bleu: f64,
    pub bleu: f64,
    pub rounds: usize,
}

#[derive(Default)]
struct List {
    candidates: Vec<(Features, Statistics)>,
    seen: FxHashSet<u64>,
}

impl List {
    fn best_by(&self, merit: impl Fn(usize, &Features) -> f32) -> usize {
        let merits = self.candidates.iter().enumerate().map(|(at, (features, _))| (at, merit(at, features)));
        merits.max_by(|a, b| a.1.total_cmp(&b.1)).expect("every line has a translation").0
    }

    fn best(&self, weights: &Features) -> Statistics {
        self.candidates[self.best_by(|_, features| dot(weights, features))].1
    }
}

fn combine(a: Statistics, b: Statistics, operation: fn(u64, u64) -> u64) -> Statistics {
    std::array::from_fn(|order| Overlap {
        hypothesis: operation(a[order].hypothesis, b[order].hypothesis),
        reference: operation(a[order].reference, b[order].reference),
        matched: operation(a[order].matched, b[order].matched),
    })
}

fn plus(a: Statistics, b: Statistics) -> Statistics {
    combine(a, b, u64::wrapping_add)
}

/// Gives the weights under which the search itself scored best.
pub fn tune(translator: &Translator, pairs: &[(String, String)], tuning: &Tuning) -> Tuned {
    let (started, mut random) = (Instant::now(), ChaCha8Rng::seed_from_u64(tuning.seed));
    let mut lists = Vec::from_iter(pairs.iter().map(|_| List::default()));
    let mut weights = Weights::default();
    let mut tuned = Tuned { weights, first_bleu: 0.0, bleu: f64::MIN, rounds: 0 };
    for round in 0..=tuning.rounds {
        let grow = |(list, (source, reference)): (&mut List, &(String, String))| {
            let reference = reference.to_lowercase();
            let count = |text: &str| bleu::count(&text.to_lowercase(), &reference);
            let found = translator.candidates(source, &weights, BEAM, LIST);
            let mut is_new =
                |features: &Features| list.seen.insert(xxhash_rust::xxh3::xxh3_64(bytemuck::bytes_of(features)));
            list.candidates
                .extend(found.iter().filter(|it| is_new(&it.features)).map(|it| (it.features, count(&it.text))));
            count(&found[0].text)
        };
        let bleu = bleu::score(&lists.par_iter_mut().zip(pairs).map(grow).reduce(Statistics::default, plus));
        tuned.rounds = round;
        if round == 0 {
            tuned.first_bleu = bleu;
        }
        if bleu > tuned.bleu {
            (tuned.weights, tuned.bleu) = (weights, bleu);
        }
        let with_another = started.elapsed().as_secs_f64() * (round + 2) as f64 / (round + 1) as f64;
        if round == tuning.rounds || tuning.seconds.is_some_and(|seconds| with_another > seconds) {
            break;
        }
        weights = Weights(mira(&lists, weights.0, &mut random));
    }
    tuned
}

/// A candidate's gain is what it does to the BLEU of the whole text, in units of about one matched word.
fn mira(lists: &[List], mut weights: Features, random: &mut ChaCha8Rng) -> Features {
    let (mut order, mut sum, mut updates) = (Vec::from_iter(0..lists.len()), Features::default(), 0.0);
    let total = |weights: &Features| lists.par_iter().map(|list| list.best(weights)).reduce(Statistics::default, plus);
    let (mut best, mut whole) = ((f64::MIN, weights), total(&weights));
    for _ in 0..EPOCHS {
        let scale = whole[0].reference as f64 / 100.0;
        let gains = |list: &List| {
            let others = combine(whole, list.best(&weights), u64::wrapping_sub);
            let gain = |statistics| scale * (bleu::score(&plus(others, statistics)) - bleu::score(&whole));
            Vec::from_iter(list.candidates.iter().map(|(_, statistics)| gain(*statistics) as f32))
        };
        let gains: Vec<_> = lists.par_iter().map(gains).collect();
        order.shuffle(random);
        for (list, gains) in order.iter().map(|&at| (&lists[at], &gains[at])) {
            let [hope, fear] = [1.0, -1.0].map(|sign| list.best_by(|at, it| dot(&weights, it) + sign * gains[at]));
            let mut direction = list.candidates[hope].0;
            add(&mut direction, &list.candidates[fear].0, -1.0);
            let (loss, norm) = (gains[hope] - gains[fear] - dot(&weights, &direction), dot(&direction, &direction));
            if loss > 0.0 && norm > 0.0 {
                add(&mut weights, &direction, (loss / norm).min(AGGRESSION));
            }
            add(&mut sum, &weights, 1.0);
            updates += 1.0;
        }
        let averaged = sum.map(|sum| sum / updates);
        let bleu = bleu::score(&total(&averaged));
        if bleu > best.0 {
            best = (bleu, averaged);
        }
        whole = total(&weights);
    }
    best.1
}

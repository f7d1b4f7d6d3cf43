//! Rounds of expectation and maximisation. Between rounds a pair keeps only a few weighted links, not its whole table.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::lexical::{CERTAIN, SoftLink};
use super::model::Stage::{self, Fertility, Jumps, Lexical};
use super::model::{Evidence, Model};
use super::side::Side;
use super::{Link, Settings};

const ROUNDS: [Stage; 9] = [Lexical, Lexical, Lexical, Lexical, Jumps, Jumps, Fertility, Fertility, Fertility];
/// So many rounds count the mean of the two directions. Their product would be too small to outweigh the smoothing.
const HESITANT_ROUNDS: usize = 2;
/// About how many links are kept between rounds, unless that is under two for each token.
const KEPT_LINKS: f32 = 4e6;
/// The fewest pairs that are worth a thread's own evidence.
const BATCH: usize = 64;

pub fn align(sides: &[Side; 2], settings: &Settings) -> Vec<Vec<Link>> {
    let mut model = Model::new(sides);
    let mut links = vec![Vec::new(); sides[0].sentences()];
    let is_skipped = |pair| sides[0].sentence(pair).is_empty();
    let grain = (sides[0].token_count() as f32 / KEPT_LINKS).clamp(0.02, 0.5);
    for (round, stage) in ROUNDS.into_iter().enumerate() {
        let seed = xxh3_64_with_seed(&[round as u8], settings.seed);
        let pairs = links.par_iter_mut().enumerate().with_min_len(BATCH).filter(|&(pair, _)| !is_skipped(pair));
        let evidence = pairs.fold(Evidence::default, |mut evidence, (pair, links)| {
            let posteriors = model.infer(pair, links, stage, &mut evidence);
            let weight = |cell| if round < HESITANT_ROUNDS { posteriors.mean(cell) } else { posteriors.both(cell) };
            let start = SmallRng::seed_from_u64(seed ^ pair as u64).random();
            *links = thinned((0..posteriors.forward.len()).map(weight), posteriors.targets, grain, start);
            evidence
        });
        let evidence = evidence.reduce(Evidence::default, Evidence::merged);
        model.learn(&links, &evidence);
    }
    let decode = |unused: &mut Evidence, (pair, own): (usize, Vec<SoftLink>)| {
        if is_skipped(pair) {
            return Vec::new();
        }
        settings.symmetrisation.links(&model.infer(pair, &own, Fertility, unused))
    };
    links.into_par_iter().enumerate().with_min_len(BATCH).map_init(Evidence::default, decode).collect()
}

/// Keeps the links that weigh at least `grain`. The lighter ones are sampled systematically and then weigh `grain`, so
/// that each keeps its weight on average over every `start` from 0 to 1.
fn thinned(posteriors: impl Iterator<Item = f32>, targets: usize, grain: f32, start: f32) -> Vec<SoftLink> {
    let mut links = Vec::new();
    let mut gathered = start * grain;
    for (cell, posterior) in posteriors.enumerate() {
        if posterior < grain {
            gathered += posterior;
            if gathered < grain {
                continue;
            }
            gathered -= grain;
        }
        let positions = [(cell / targets) as u16, (cell % targets) as u16];
        links.push(SoftLink { positions, weight: (posterior.max(grain) * CERTAIN) as u16 });
    }
    links.shrink_to_fit();
    links
}

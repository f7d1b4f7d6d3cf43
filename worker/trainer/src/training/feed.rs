//! Each step's sentences, as a pure function of the stage and the step's number, and one trainer's share of them.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use patois_corpus::sampler::shuffled;
use patois_corpus::{Shards, noise};
use patois_job::{Objective, Stream, Training, shard_file};
use patois_model::{Example, Sequence, deal};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::derive;
use super::figures::Consumed;

pub struct Feed<'a> {
    training: &'a Training,
    /// For each stream.
    shards: Vec<Shards>,
    pub steps: u64,
    cursor: Cursor,
}

#[derive(Clone)]
struct Cursor {
    step: u64,
    /// Sentences taken from each stream. Fractions carry over, so even a rare stream gets its share.
    taken: Vec<f64>,
}

/// One row of a stream's corpus.
pub struct Pick<'a> {
    pub stream: &'a Stream,
    source: &'a [u32],
    pub target: &'a [u32],
    /// Keys its noise.
    seed: u64,
}

impl Pick<'_> {
    fn rows(&self) -> usize {
        self.target.len() + 1 + if self.stream.objective == Objective::Mlm { 0 } else { self.source.len() + 1 }
    }
}

impl<'a> Feed<'a> {
    pub fn open(root: &Path, training: &'a Training, range: &Range<u64>) -> Result<Self> {
        let open = |stream: &Stream| {
            Shards::open(&(0..stream.shards).map(|at| shard_file(&root.join(&stream.folder), at)).collect::<Vec<_>>())
        };
        let shards: Vec<_> = training.streams.iter().map(open).collect::<Result<_>>()?;
        let mut cursor = Cursor { step: 0, taken: vec![0.0; shards.len()] };
        let feed = Self { training, shards, steps: range.end, cursor: cursor.clone() };
        for _ in 0..range.start {
            feed.advance(&mut cursor);
        }
        Ok(Self { cursor, ..feed })
    }

    /// The places in each stream that the cursor's step takes.
    fn advance(&self, cursor: &mut Cursor) -> Vec<Range<u64>> {
        let fraction = (cursor.step as f64 + 0.5) / self.steps as f64;
        let streams = &self.training.streams;
        let weights: f64 = streams.iter().map(|stream| stream.weight.at(fraction)).sum();
        cursor.step += 1;
        let take = |((stream, shards), taken): ((&Stream, &Shards), &mut f64)| {
            let mean_length = |side| shards.tokens(side) as f64 / shards.len() as f64 + 1.0;
            let joined = if stream.objective == Objective::Tlm { mean_length(stream.source.index) } else { 0.0 };
            let tokens = self.training.tokens as f64 * stream.weight.at(fraction) / weights.max(f64::MIN_POSITIVE);
            let first = *taken as u64;
            *taken += tokens / (mean_length(stream.target.index) + joined);
            first..*taken as u64
        };
        streams.iter().zip(&self.shards).zip(&mut cursor.taken).map(take).collect()
    }

    fn picks(&self, cursor: &mut Cursor) -> Vec<Pick<'_>> {
        // Each stage has an order of its own, though its streams may be those of the stage before.
        let seed = derive(self.training.seed, &[self.training.start.is_some().into()]);
        let mut picks = Vec::new();
        for (at, places) in self.advance(cursor).into_iter().enumerate() {
            let (stream, shards, seed) = (&self.training.streams[at], &self.shards[at], derive(seed, &[at as u64]));
            picks.extend(places.map(|place| {
                let row = shuffled(place, shards.len(), seed);
                let [source, target] = [stream.source, stream.target].map(|side| shards.sentence(row, side.index));
                Pick { stream, source, target, seed: derive(seed, &[place]) }
            }));
        }
        picks
    }

    /// The sentences to back-translate for each of the next `steps` steps.
    pub fn awaiting_translation(&self, steps: u64) -> Vec<Vec<Pick<'_>>> {
        let mut cursor = self.cursor.clone();
        let wanted = |pick: &Pick| pick.stream.objective == Objective::BackTranslate;
        let ahead = 0..steps.min(self.steps - cursor.step);
        ahead.map(|_| self.picks(&mut cursor).into_iter().filter(wanted).collect()).collect()
    }

    /// This rank's examples for the next step, given that step's back-translations in order.
    pub fn next(&mut self, translations: Vec<Vec<u32>>, rank: usize, world: usize) -> (Vec<Example>, Consumed) {
        let (mut cursor, mut translations) = (self.cursor.clone(), translations.iter());
        let mut units: Vec<Vec<Pick>> = Vec::new();
        for mut pick in self.picks(&mut cursor) {
            if pick.stream.objective == Objective::BackTranslate {
                pick.source = translations.next().expect("the pool holds this step's sentences");
            }
            let has_room = |unit: &&mut Vec<Pick>| {
                pick.stream.objective == Objective::Mlm
                    && std::ptr::eq(unit[0].stream, pick.stream)
                    && rows(unit) + pick.rows() <= self.training.window
            };
            match units.last_mut().filter(has_room) {
                Some(window) => window.push(pick),
                None => units.push(vec![pick]),
            }
        }
        let mut consumed = Consumed::default();
        let own = deal(units, world, |unit| rows(unit)).swap_remove(rank);
        let examples = own.iter().map(|unit| self.example(unit, &mut consumed)).collect();
        self.cursor = cursor;
        (examples, consumed)
    }

    fn example(&self, unit: &[Pick], consumed: &mut Consumed) -> Example {
        let Pick { stream, source, target, seed } = unit[0];
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        unit.iter().for_each(|pick| consumed.add(stream.objective, pick.target));
        let mut text = Sequence::default();
        match stream.objective {
            Objective::Mlm => {
                unit.iter().for_each(|pick| text.push(pick.target, stream.target.language, text.ids.len()))
            }
            Objective::Tlm => {
                consumed.add(stream.objective, source);
                text.push(source, stream.source.language, 0);
                text.push(target, stream.target.language, 0);
            }
            _ => {
                let noised = random.random_bool(stream.noised).then(|| noise::noised(source, &mut random));
                text.push(noised.as_deref().unwrap_or(source), stream.source.language, 0);
                return Example::Pair { source: text, target: Sequence::sentence(target, stream.target.language) };
            }
        }
        let answers = noise::mask(&mut text.ids, self.training.text.vocabulary as u32, &mut random);
        Example::Masked { text, answers }
    }
}

fn rows(unit: &[Pick]) -> usize {
    unit.iter().map(Pick::rows).sum()
}

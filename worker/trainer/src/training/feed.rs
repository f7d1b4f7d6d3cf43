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

pub struct Feed {
    training: Training,
    /// For each stream, its corpus and the tokens that one of its sentences counts for.
    corpora: Vec<(Shards, f64)>,
    steps: u64,
    step: u64,
    /// Sentences taken from each stream. Fractions carry over, so even a rare stream gets its share.
    taken: Vec<f64>,
}

/// One trainer's part of a step.
pub struct Share {
    examples: Vec<Example>,
    /// Its sentences to back-translate.
    pub originals: Vec<Original>,
    /// Of all trainers' sentences to back-translate, in the step's order.
    pub lengths: Vec<usize>,
    consumed: Consumed,
}

pub struct Original {
    /// In [`Share::lengths`].
    pub place: usize,
    pub ids: Vec<u32>,
    pub language: usize,
    pub into: usize,
    noised: f64,
    seed: u64,
}

impl Share {
    /// Takes the back-translations of the whole step, in its order.
    pub fn complete(mut self, translations: &[Vec<u32>]) -> (Vec<Example>, Consumed) {
        self.examples.extend(self.originals.iter().map(|Original { place, ids, language, into, noised, seed }| {
            pair((&translations[*place], *into), (ids, *language), *noised, *seed)
                .tallied(Objective::BackTranslate as usize)
        }));
        (self.examples, self.consumed)
    }
}

/// Each side is its ids and its language.
fn pair((source, from): (&[u32], usize), (target, to): (&[u32], usize), noised: f64, seed: u64) -> Example {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let noised = random.random_bool(noised).then(|| noise::noised(source, &mut random));
    let source = Sequence::sentence(noised.as_deref().unwrap_or(source), from);
    Example::Pair { source, target: Sequence::sentence(target, to) }
}

/// One row of a stream's corpus.
struct Pick<'a> {
    stream: &'a Stream,
    source: &'a [u32],
    target: &'a [u32],
    /// Keys its noise.
    seed: u64,
}

impl Pick<'_> {
    fn rows(&self) -> usize {
        self.target.len() + 1 + if self.stream.objective == Objective::Mlm { 0 } else { self.source.len() + 1 }
    }
}

impl Feed {
    /// Ready for step `range.start` of a stage that ends at `range.end`.
    pub fn open(root: &Path, training: &Training, range: &Range<u64>) -> Result<Self> {
        let open = |stream: &Stream| {
            let files: Vec<_> = (0..stream.shards).map(|at| shard_file(&root.join(&stream.folder), at)).collect();
            let shards = Shards::open(&files)?;
            let mean_length = |side| shards.tokens(side) as f64 / shards.len() as f64 + 1.0;
            let joined = if stream.objective == Objective::Tlm { mean_length(stream.source.index) } else { 0.0 };
            let length = mean_length(stream.target.index) + joined;
            Ok((shards, length))
        };
        let corpora: Vec<_> = training.streams.iter().map(open).collect::<Result<_>>()?;
        let taken = vec![0.0; corpora.len()];
        let mut feed = Self { training: training.clone(), corpora, steps: range.end, step: 0, taken };
        for _ in 0..range.start {
            feed.advance();
        }
        Ok(feed)
    }

    /// The places in each stream that the next step takes.
    fn advance(&mut self) -> Vec<Range<u64>> {
        let fraction = (self.step as f64 + 0.5) / self.steps as f64;
        let streams = &self.training.streams;
        let weights: f64 = streams.iter().map(|stream| stream.weight.at(fraction)).sum();
        self.step += 1;
        let take = |((stream, (_, length)), taken): ((&Stream, &(Shards, f64)), &mut f64)| {
            let tokens = self.training.tokens as f64 * stream.weight.at(fraction) / weights.max(f64::MIN_POSITIVE);
            let first = *taken as u64;
            *taken += tokens / length;
            first..*taken as u64
        };
        streams.iter().zip(&self.corpora).zip(&mut self.taken).map(take).collect()
    }

    fn picks(&self, places: Vec<Range<u64>>) -> Result<Vec<Pick<'_>>> {
        // Each stage has an order of its own, though its streams may be those of the stage before.
        let seed = derive(self.training.seed, &[self.training.start.is_some().into()]);
        let mut picks = Vec::new();
        for (at, places) in places.into_iter().enumerate() {
            let (stream, shards, seed) = (&self.training.streams[at], &self.corpora[at].0, derive(seed, &[at as u64]));
            for place in places {
                let row = shuffled(place, shards.len(), seed);
                let [source, target] = [stream.source, stream.target].map(|side| shards.sentence(row, side.index));
                picks.push(Pick { stream, source: source?, target: target?, seed: derive(seed, &[place]) });
            }
        }
        Ok(picks)
    }

    /// This rank's share of the next step, if there is one.
    pub fn next(&mut self, rank: usize, world: usize) -> Result<Option<Share>> {
        let Some(places) = (self.step < self.steps).then(|| self.advance()) else { return Ok(None) };
        let (mut units, mut awaiting): (Vec<Vec<Pick>>, Vec<Pick>) = Default::default();
        for pick in self.picks(places)? {
            let has_room = |unit: &&mut Vec<Pick>| {
                pick.stream.objective == Objective::Mlm
                    && std::ptr::eq(unit[0].stream, pick.stream)
                    && rows(unit) + pick.rows() <= self.training.window
            };
            match units.last_mut().filter(has_room) {
                Some(window) => window.push(pick),
                None if pick.stream.objective == Objective::BackTranslate => awaiting.push(pick),
                None => units.push(vec![pick]),
            }
        }
        let mut consumed = Consumed::default();
        let own = deal(units, world, |unit| rows(unit)).swap_remove(rank);
        let example = |unit: &Vec<Pick>| self.example(unit, &mut consumed).tallied(unit[0].stream.objective as usize);
        let examples = own.iter().map(example).collect();

        // These are dealt apart, so that generation is even too, and from the other end, since first shares are larger.
        let lengths = awaiting.iter().map(|pick| pick.target.len()).collect();
        let own = deal(awaiting.into_iter().enumerate().collect(), world, |(_, pick)| pick.rows());
        let original = |&(place, Pick { stream, target, seed, .. }): &(usize, Pick)| {
            consumed.add(stream.objective, target);
            let (language, into) = (stream.target.language, stream.source.language);
            Original { place, ids: target.to_vec(), language, into, noised: stream.noised, seed }
        };
        let originals = own[world - 1 - rank].iter().map(original).collect();
        Ok(Some(Share { examples, originals, lengths, consumed }))
    }

    fn example(&self, unit: &[Pick], consumed: &mut Consumed) -> Example {
        let Pick { stream, source, target, seed } = unit[0];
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
            _ => return pair((source, stream.source.language), (target, stream.target.language), stream.noised, seed),
        }
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let answers = noise::mask(&mut text.ids, self.training.text.vocabulary as u32, &mut random);
        Example::Masked { text, answers }
    }
}

fn rows(unit: &[Pick]) -> usize {
    unit.iter().map(Pick::rows).sum()
}

#[cfg(test)]
mod tests {
    use patois_corpus::{FIRST_WORD, write_shard};
    use patois_job::*;

    use super::*;

    fn training(root: &Path) -> Training {
        let sentence = |at: u32| Ok(vec![(0..=at % 23).map(|word| FIRST_WORD + (at + word) % 90).collect()]);
        write_shard((0..500).map(sentence), &shard_file(root, 0)).unwrap();
        let stream = |objective| Stream {
            objective,
            folder: ".".into(),
            shards: 1,
            source: Side { index: 0, language: 0 },
            target: Side { index: 0, language: 1 },
            weight: Schedule::constant(1.0),
            noised: 0.5,
        };
        let (languages, tokenizer, alphabet) = Default::default();
        Training {
            text: TextModel { languages, tokenizer, vocabulary: 100, alphabet, longest: 30 },
            shape: Shape::new(16, 1, 1),
            dropout: 0.0,
            label_smoothing: 0.0,
            precision: Precision::Auto,
            seed: 0,
            start: None,
            streams: [Objective::Mlm, Objective::BackTranslate, Objective::Denoise].map(stream).into(),
            tokens: 2000,
            optimiser: Optimiser::Adam,
            rate: Rate { peak: 0.0, warm_up: 0.0, decay: Decay::InverseSquareRoot },
            pool: 1,
            window: 40,
            validation: None,
        }
    }

    /// Every rank's examples, `skipped` steps into `range`. A sentence's translation is its place.
    fn dealt(root: &Path, training: &Training, range: Range<u64>, skipped: usize, world: usize) -> Vec<String> {
        let mut examples = Vec::new();
        for rank in 0..world {
            let mut feed = Feed::open(root, training, &range).unwrap();
            let share = std::iter::from_fn(|| feed.next(rank, world).unwrap()).nth(skipped).unwrap();
            let translations: Vec<_> = (0..share.lengths.len() as u32).map(|place| vec![place]).collect();
            assert!(share.originals.iter().all(|original| share.lengths[original.place] == original.ids.len()));
            examples.extend(share.complete(&translations).0.iter().map(|example| format!("{example:?}")));
        }
        examples.sort();
        examples
    }

    #[test]
    fn a_step_has_the_same_examples_in_any_group_and_after_a_resume() {
        let root = tempfile::tempdir().unwrap();
        let training = training(root.path());
        let alone = dealt(root.path(), &training, 0..9, 5, 1);
        assert!(alone.len() > 50);
        assert_eq!(dealt(root.path(), &training, 5..9, 0, 64), alone);
    }
}

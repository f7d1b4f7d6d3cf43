//! Every size that a job leaves open, from its data and its time. docs/recipes.md has them as a table.

use super::encode::Corpus;
use crate::{Job, POSITIONS, Shape};

/// (width, layers, heads), rising.
const LADDER: [(usize, usize, usize); 7] =
    [(64, 2, 2), (128, 2, 4), (128, 4, 4), (256, 3, 4), (384, 4, 6), (512, 6, 8), (1024, 6, 8)];
/// Lexicons at least this close are between dialects or near relatives.
pub const CLOSE: f64 = 0.5;
/// A job whose time allows fewer passes over its text is only slowed by dropout.
pub const PASSES_TO_OVERFIT: f64 = 9.0;

/// The lexicon start grows with the time allowed, so that it leaves most of it to training.
fn lines_in_time(job: &Job, each_second: f64, least: usize, most: usize) -> usize {
    job.time.map_or(most, |time| ((time.as_secs_f64() * each_second) as usize).clamp(least, most))
}

pub fn lexicon_lines(job: &Job, pairs: usize) -> usize {
    lines_in_time(job, 100.0 / pairs as f64, 5_000, 500_000)
}

pub fn glossed_lines(job: &Job) -> usize {
    lines_in_time(job, 200.0, 1, 2_000_000)
}

/// Not by the time allowed, so that text prepared ahead serves a job of any length. Long lines count for more, which
/// bounds memory.
pub fn tokenizer_lines(sentences: u64, words: u64) -> f64 {
    (20e6 * sentences as f64 / words as f64).min(1e6)
}

pub fn vocabulary(words: u64) -> usize {
    ((4.0 * (words as f64).sqrt()) as usize).clamp(512, 60_000).next_multiple_of(64)
}

/// At most half the position table, to leave a translation room to be longer than its source.
pub fn longest_piece(corpora: &[Corpus]) -> usize {
    let usual = |corpus: &Corpus| 4 * corpus.tokens / (corpus.sentences * corpus.languages.len() as u64);
    let longest = corpora.iter().map(|corpus| usual(corpus).min(u64::from(corpus.longest) * 3 / 4)).max();
    (longest.unwrap_or(0) as usize).clamp(8, POSITIONS / 2)
}

pub fn language_shares(job: &Job, sizes: impl Iterator<Item = u64>) -> Vec<f64> {
    let power = job.train.language_sampling.unwrap_or(0.7);
    let weights: Vec<_> = sizes.map(|size| (size as f64).powf(power)).collect();
    weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect()
}

/// The shapes that a corpus of `tokens` can feed, rising, with the job's own settings in place.
pub fn shapes(job: &Job, tokens: u64) -> Vec<Shape> {
    let ladder = LADDER.map(|(width, layers, heads)| Shape::new(width, layers, heads));
    let fed = ladder.iter().filter(|shape| shape.parameters() <= 4 * tokens).count().max(1);
    let adjust = |shape: &Shape| {
        let own = &job.model;
        let width = own.width.unwrap_or(shape.width.next_multiple_of(8 * own.heads.unwrap_or(1)));
        let divides = |heads: &usize| width.is_multiple_of(8 * heads);
        let least = shape.heads.max(width.div_ceil(128)).min(width / 16);
        let heads = own.heads.or((least..).take(width).find(divides)).unwrap_or(1);
        Shape::new(width, own.layers.unwrap_or(shape.layers), heads)
    };
    let mut shapes: Vec<_> = ladder[..fed].iter().map(adjust).collect();
    shapes.dedup_by_key(|shape| (shape.width, shape.layers));
    shapes
}

pub fn update_tokens(shape: Shape) -> usize {
    (shape.width * shape.width / 16).clamp(2_000, 32_000)
}

pub fn peak_rate(shape: Shape) -> f64 {
    (3e-3 * (128.0 / shape.width as f64).powf(1.3)).min(5e-3)
}

/// A model that could memorise its corpus gets more. One that learns a close language from glosses alone must mostly
/// copy, which dropout spoils.
pub fn dropout(shape: Shape, tokens: u64, mostly_copies: bool) -> f64 {
    match (shape.parameters() > 2 * tokens, mostly_copies) {
        (true, _) => 0.2,
        (false, false) => 0.1,
        (false, true) => 0.0,
    }
}

/// Under this, the next smaller shape does better in the same time.
pub fn least_steps(shape: Shape, update_tokens: usize) -> u64 {
    6 * shape.parameters() / update_tokens as u64
}

/// For each stage of a job that gives neither time nor steps: twenty passes over the text.
pub fn steps(tokens: u64, update_tokens: usize) -> u64 {
    (20 * tokens / update_tokens as u64).clamp(500, 200_000)
}

//! Word vectors: a truncated SVD of the positive PMI between words and their neighbours.

use nalgebra::DMatrix;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use crate::words::{BOUNDARY, Vocabulary};

/// Words seen less often get no vector, unless that leaves too few: theirs would be mostly noise.
const RAREST: u32 = 4;
const FEWEST_WORDS: usize = 1500;
const MOST_WORDS: usize = 4000;
const DIMENSIONS: usize = 128;
/// Contexts are the two words on each side, kept apart, and all words this near, which survive a change of order.
const WINDOW: usize = 12;
const NEARBY_WEIGHT: f32 = 1.5;
const CONTEXT_SMOOTHING: f32 = 0.75;
/// Rows are divided by this power of their squared length, or frequent words would own the SVD.
const ROW_POWER: f32 = 0.25;
const SINGULAR_POWER: f32 = 0.5;
const POWER_ITERATIONS: usize = 3;

/// A unit column for each of the most frequent words, by id.
pub fn train(vocabulary: &Vocabulary, sentences: &[Vec<u32>], seed: u64) -> DMatrix<f32> {
    let seen = |times: u32| 1 + vocabulary.counts[1..].partition_point(|&count| count >= times);
    let words = seen(RAREST).clamp(FEWEST_WORDS, MOST_WORDS).min(seen(2));
    let cells = positive_pmi(sentences, words);
    let rank = DIMENSIONS.min(words);

    // Randomised subspace iteration on the words' Gram matrix.
    let gram_times = |basis: &DMatrix<f32>| {
        let mut product = DMatrix::zeros(rank, words);
        let mut sum = vec![0.0; rank];
        for context in cells.chunk_by(|a, b| a.0 == b.0) {
            sum.fill(0.0);
            for &(_, word, value) in context {
                add_scaled(&mut sum, value, &basis.as_slice()[word * rank..][..rank]);
            }
            for &(_, word, value) in context {
                add_scaled(&mut product.as_mut_slice()[word * rank..][..rank], value, &sum);
            }
        }
        product
    };
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut basis = DMatrix::from_fn(rank, words, |_, _| random.random_range(-1.0..1.0));
    for _ in 0..=POWER_ITERATIONS {
        let product = gram_times(&basis);
        basis = power(&product * product.transpose(), -0.5) * product;
    }
    let vectors = power(gram_times(&basis) * basis.transpose(), SINGULAR_POWER / 2.0) * basis;

    let mut vectors = normalise(vectors.resize_vertically(DIMENSIONS, 0.0));
    let mean = vectors.column_mean();
    vectors.column_iter_mut().for_each(|mut column| column -= &mean);
    normalise(vectors)
}

/// (context, word, PMI), sorted. A context is a neighbour and the kind of place that it has.
fn positive_pmi(sentences: &[Vec<u32>], words: usize) -> Vec<(usize, usize, f32)> {
    const NEARBY: u32 = 4;
    const KINDS: usize = 5;
    let mut counts = FxHashMap::<(u32, u32), u32>::default();
    for sentence in sentences {
        let padded = [&[BOUNDARY], &sentence[..], &[BOUNDARY]].concat();
        for (at, &left) in padded.iter().enumerate().filter(|(_, id)| (**id as usize) < words) {
            for (distance, &right) in (0..).zip(padded[at + 1..].iter().take(WINDOW)) {
                let sides = (distance < 2).then_some((distance, 2 + distance));
                for (before, after) in sides.into_iter().chain([(NEARBY, NEARBY)]).filter(|_| (right as usize) < words)
                {
                    *counts.entry((left * KINDS as u32 + before, right)).or_default() += 1;
                    *counts.entry((right * KINDS as u32 + after, left)).or_default() += 1;
                }
            }
        }
    }
    let mut cells: Vec<_> = counts.into_iter().map(|((c, w), count)| (c as usize, w as usize, count as f32)).collect();
    cells.sort_unstable_by_key(|cell| (cell.0, cell.1));

    let (mut by_word, mut by_context) = (vec![[0.0; KINDS]; words], vec![0.0f32; words * KINDS]);
    for &(context, word, count) in &cells {
        by_word[word][context % KINDS] += count;
        by_context[context] += count;
    }
    let mut totals = [0.0; KINDS];
    for (context, count) in by_context.iter_mut().enumerate() {
        *count = count.powf(CONTEXT_SMOOTHING);
        totals[context % KINDS] += *count;
    }
    let mut norms = vec![0.0; words];
    cells.retain_mut(|(context, word, value)| {
        let kind = *context % KINDS;
        let pmi = (*value / by_word[*word][kind] * totals[kind] / by_context[*context]).ln().max(0.0);
        *value = pmi * if kind == NEARBY as usize { NEARBY_WEIGHT } else { 1.0 };
        norms[*word] += *value * *value;
        *value > 0.0
    });
    cells.iter_mut().for_each(|cell| cell.2 /= norms[cell.1].powf(ROW_POWER));
    cells
}

fn add_scaled(sum: &mut [f32], scale: f32, values: &[f32]) {
    sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += scale * value);
}

/// A power of a symmetric positive semi-definite matrix, leaving out its null space.
pub fn power(matrix: DMatrix<f32>, exponent: f32) -> DMatrix<f32> {
    let Some(mut eigen) = matrix.clone().try_symmetric_eigen(f32::EPSILON, 100_000) else { return matrix };
    let floor = (eigen.eigenvalues.max() * 1e-7).max(1e-20);
    eigen.eigenvalues.apply(|value| *value = if *value > floor { value.powf(exponent) } else { 0.0 });
    eigen.recompose()
}

pub fn normalise(mut vectors: DMatrix<f32>) -> DMatrix<f32> {
    for mut column in vectors.column_iter_mut() {
        column /= column.norm().max(1e-12);
    }
    vectors
}

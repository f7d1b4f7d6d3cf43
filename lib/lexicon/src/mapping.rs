//! Bringing two languages' word vectors into one space, by self-learning from words that are spelled alike.

use nalgebra::DMatrix;
use rapidfuzz::distance::levenshtein;
use rayon::prelude::*;

use crate::spelling::romanise;
use crate::vectors::{normalise, power};
use crate::words::Vocabulary;

const ROUNDS: usize = 10;
/// The first round matches only this many of the most frequent words.
const FIRST_WORDS: usize = 400;
/// What spelling similarity and a gap in log frequency are worth beside CSLS.
const SPELLING_WEIGHT: f32 = 0.5;
const FREQUENCY_WEIGHT: f32 = 0.06;
/// Only for the decoder's pairs: with the noisy pairs of self-learning, whitening fits the noise.
const WHITENING: f32 = 0.3;
const REWEIGHTING: f32 = 0.5;
/// A seed pair's least spelling similarity, out of 255.
const SEED_SIMILARITY: u8 = 160;
const FEW_SEEDS: usize = 50;
const NEIGHBOURS: usize = 10;
const SHORTLIST: usize = 12;

/// A word of each language.
pub type Pair = [u32; 2];

pub struct Mapping {
    vectors: [DMatrix<f32>; 2],
    log_frequencies: [Vec<f32>; 2],
    /// For each side, a column of spelling similarities, out of 255, for each of its words.
    spelling: [DMatrix<u8>; 2],
}

/// Both languages in one space.
pub struct Space {
    vectors: [DMatrix<f32>; 2],
    /// Each word's mean cosine to its nearest neighbours in the other language.
    hubness: [Vec<f32>; 2],
    /// Each word's likeliest translations, best first.
    shortlists: [Vec<Vec<u32>>; 2],
}

impl Mapping {
    pub fn new(vocabularies: [&Vocabulary; 2], vectors: [DMatrix<f32>; 2]) -> Self {
        let sizes = [0, 1].map(|side| vectors[side].ncols());
        let [a, b] = [0, 1]
            .map(|side| vocabularies[side].words[..sizes[side]].iter().map(|word| romanise(word)).collect::<Vec<_>>());
        let similarities = a.par_iter().flat_map_iter(|word| {
            let word = levenshtein::BatchComparator::new(word.iter().copied());
            b.iter().map(move |other| (255.0 * word.normalized_similarity(other.iter().copied())) as u8)
        });
        let spelling = DMatrix::from_vec(sizes[1], sizes[0], similarities.collect());
        let transposed = spelling.transpose();
        let log_frequencies = [0, 1].map(|side| {
            let Vocabulary { counts, total, .. } = vocabularies[side];
            counts[..sizes[side]].iter().map(|&count| (count as f32 / total).ln()).collect()
        });
        Self { vectors, log_frequencies, spelling: [spelling, transposed] }
    }

    /// Alternates between fitting the map and matching words, over more and more of the vocabulary.
    pub fn self_learn(&self) -> Space {
        let sizes = [0, 1].map(|side| self.vectors[side].ncols());
        let by_spelling = [0, 1].map(|side| {
            let best = |word| top(self.affinities(side, word), 1).first().map(|best| best.0);
            (0..sizes[side]).map(best).collect()
        });
        let mut pairs = mutual(by_spelling);
        pairs.retain(|&[a, b]| self.spelling[0][(b as usize, a as usize)] > SEED_SIMILARITY);
        if pairs.len() < FEW_SEEDS {
            // Frequency rank is the only other clue.
            pairs.extend((0..FEW_SEEDS.min(sizes[0]).min(sizes[1]) as u32).map(|rank| [rank, rank]));
        }
        for round in 0..ROUNDS {
            pairs = self.fit(&pairs, FIRST_WORDS + round * FIRST_WORDS / 3, 0.0).pairs();
        }
        self.fit(&pairs, usize::MAX, 0.0)
    }

    pub fn refit(&self, pairs: &[Pair]) -> Space {
        self.fit(pairs, usize::MAX, WHITENING)
    }

    /// Whitens both spaces and rotates them onto each other, stressing the directions in which the pairs agree.
    fn fit(&self, pairs: &[Pair], most_words: usize, whitening: f32) -> Space {
        let covered = |pair: &&Pair| (0..2).all(|side| (pair[side] as usize) < self.vectors[side].ncols());
        let pairs: Vec<_> = pairs.iter().filter(covered).collect();
        let [(whiten_a, a), (whiten_b, b)] = [0, 1].map(|side| {
            let all = &self.vectors[side];
            let paired = DMatrix::from_fn(all.nrows(), pairs.len(), |row, at| all[(row, pairs[at][side] as usize)]);
            let ridge = DMatrix::identity(all.nrows(), all.nrows());
            let whiten = power(&paired * paired.transpose() + ridge, -whitening);
            let whitened = &whiten * paired;
            (whiten, whitened)
        });
        // With cross = U S Vᵀ, the maps are U Sʳ Uᵀ and U Sʳ Vᵀ.
        let cross = a * b.transpose();
        let square = &cross * cross.transpose();
        let maps = [
            power(square.clone(), REWEIGHTING / 2.0) * whiten_a,
            power(square, (REWEIGHTING - 1.0) / 2.0) * cross * whiten_b,
        ];
        let vectors = [0, 1].map(|side| {
            let all = &self.vectors[side];
            normalise(&maps[side] * all.columns(0, all.ncols().min(most_words)).into_owned())
        });

        let cosines = [0, 1].map(|side| vectors[1 - side].transpose() * &vectors[side]);
        let columns = |side: usize| cosines[side].as_slice().par_chunks(cosines[side].nrows());
        let hubness = [0, 1].map(|side| {
            let mean =
                |nearest: Vec<(u32, f32)>| nearest.iter().map(|n| n.1).sum::<f32>() / nearest.len().max(1) as f32;
            columns(side).map(|column| mean(top(column.iter().copied(), NEIGHBOURS))).collect::<Vec<_>>()
        });
        let shortlists = [0, 1].map(|side| {
            let shortlist = |(word, column): (usize, &[f32])| {
                let terms = column.iter().zip(&hubness[1 - side]).zip(self.affinities(side, word));
                let scores: Vec<_> = terms.map(|((cosine, hub), affinity)| 2.0 * cosine - hub + affinity).collect();
                top(scores.into_iter(), SHORTLIST).iter().map(|best| best.0).collect()
            };
            columns(side).enumerate().map(shortlist).collect()
        });
        Space { vectors, hubness, shortlists }
    }

    /// What spelling and frequency say of one word and each word of the other language.
    fn affinities(&self, side: usize, word: usize) -> impl Iterator<Item = f32> {
        let (own, others) = (self.log_frequencies[side][word], &self.log_frequencies[1 - side]);
        self.spelling[side].as_slice()[word * others.len()..].iter().zip(others).map(move |(&alike, other)| {
            SPELLING_WEIGHT * (f32::from(alike) / 255.0 - 0.3).max(0.0) - FREQUENCY_WEIGHT * (own - other).abs()
        })
    }
}

impl Space {
    pub fn pairs(&self) -> Vec<Pair> {
        mutual(self.shortlists.each_ref().map(|lists| lists.iter().map(|list| list.first().copied()).collect()))
    }

    pub fn shortlist(&self, side: usize, word: u32) -> &[u32] {
        self.shortlists[side].get(word as usize).map_or(&[], Vec::as_slice)
    }

    /// Cross-domain similarity local scaling, if both words have a vector.
    pub fn csls(&self, side: usize, word: u32, other: u32) -> Option<f32> {
        let (word, other) = (word as usize, other as usize);
        let hubness = self.hubness[side].get(word)? + self.hubness[1 - side].get(other)?;
        Some(2.0 * self.vectors[side].column(word).dot(&self.vectors[1 - side].column(other)) - hubness)
    }
}

/// The words that are each other's first choice.
pub fn mutual([forward, backward]: [Vec<Option<u32>>; 2]) -> Vec<Pair> {
    let pairs = (0..).zip(forward).filter_map(|(a, b)| Some([a, b?]));
    pairs.filter(|&[a, b]| backward[b as usize] == Some(a)).collect()
}

/// The highest scores with their indices, best first.
fn top(scores: impl Iterator<Item = f32>, count: usize) -> Vec<(u32, f32)> {
    let (mut best, mut floor) = (Vec::<(u32, f32)>::with_capacity(count + 1), f32::NEG_INFINITY);
    for (index, score) in scores.enumerate() {
        if score > floor {
            best.insert(best.partition_point(|other| other.1 >= score), (index as u32, score));
            best.truncate(count);
            floor = best.get(count - 1).map_or(floor, |last| last.1);
        }
    }
    best
}

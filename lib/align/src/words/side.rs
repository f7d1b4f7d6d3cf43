//! One language's half of the pairs, as word numbers.

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Skip, tokens};

pub struct Side {
    /// The commonest first.
    pub words: Vec<String>,
    pub counts: Vec<u64>,
    tokens: Vec<u32>,
    starts: Vec<usize>,
}

impl Side {
    /// Source and target. Skipped pairs are empty in both.
    pub fn both(sources: &[String], targets: &[String], lowercase: bool) -> [Self; 2] {
        assert_eq!(sources.len(), targets.len(), "every source needs a target");
        let kept: Vec<_> =
            sources.par_iter().zip(targets).map(|(source, target)| Skip::of(source, target).is_none()).collect();
        let side = |lines: &[String]| {
            Self::new(lines.iter().zip(&kept).map(|(line, &kept)| if kept { line.as_str() } else { "" }), lowercase)
        };
        rayon::join(|| side(sources), || side(targets)).into()
    }

    fn new<'a>(lines: impl Iterator<Item = &'a str>, lowercase: bool) -> Self {
        let (mut written, mut folded) = (FxHashMap::default(), FxHashMap::default());
        let (mut numbers, mut starts) = (Vec::new(), vec![0]);
        for line in lines {
            numbers.extend(tokens(line).map(|token| {
                *written.entry(token).or_insert_with(|| {
                    let next = folded.len() as u32;
                    *folded.entry(if lowercase { token.to_lowercase() } else { token.to_owned() }).or_insert(next)
                })
            }));
            starts.push(numbers.len());
        }
        let mut counts = vec![0; folded.len()];
        numbers.iter().for_each(|&number| counts[number as usize] += 1);
        let mut words = Vec::from_iter(folded);
        words.sort_unstable_by_key(|&(_, number)| (Reverse(counts[number as usize]), number));
        let mut ranks = vec![0; words.len()];
        words.iter().zip(0..).for_each(|(&(_, number), rank)| ranks[number as usize] = rank);
        numbers.iter_mut().for_each(|number| *number = ranks[*number as usize]);
        let (words, counts) = words.into_iter().map(|(word, number)| (word, counts[number as usize])).unzip();
        Self { words, counts, tokens: numbers, starts }
    }

    pub fn sentences(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn sentence(&self, index: usize) -> &[u32] {
        &self.tokens[self.starts[index]..self.starts[index + 1]]
    }

    pub fn token_count(&self) -> usize {
        self.tokens.len()
    }
}

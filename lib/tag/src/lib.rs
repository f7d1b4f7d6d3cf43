//! Coarse and fine part-of-speech tags and lemmas, learned from a treebank.
//!
//! A word's two tags together are one *label*. A conditional random field scores the labels of each word through
//! their *parts*, keeps the likeliest few, and chooses among those by the two labels before.

mod evaluate;
mod features;
mod field;
mod labels;
mod lattice;
mod lemmas;
mod lexicon;
mod store;
mod tagger;
mod train;

pub use evaluate::{Accuracy, Scores, cross_validate, evaluate};
pub use tagger::{Analysis, Tagger};

/// A feature's or table entry's identity. Stored models depend on it.
fn hash(text: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes())
}

fn mix(one: u64, other: u64) -> u64 {
    let product = u128::from(one ^ 0x243f_6a88_85a3_08d3) * u128::from(other ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
}

/// The last characters, or all if there are fewer.
fn suffix(word: &str, characters: usize) -> &str {
    &word[word.char_indices().rev().take(characters).last().map_or(word.len(), |(at, _)| at)..]
}

fn prefix(word: &str, characters: usize) -> &str {
    &word[..word.char_indices().nth(characters).map_or(word.len(), |(at, _)| at)]
}

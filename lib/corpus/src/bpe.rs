//! Learns BPE merges over characters, with a token for each byte to spell the characters that are left out.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::iter::repeat;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};
use unicode_normalization::char::is_combining_mark;
use xxhash_rust::xxh3::xxh3_64;

use crate::merges::{self, Runs};
use crate::text::{composed, words};

/// In the order of their ids. They mix letters and punctuation, so no merge can spell one.
pub(crate) const SPECIAL_TOKENS: [&str; 3] = ["<pad>", "</s>", "<mask>"];
/// The special tokens, then one token for each byte.
pub(crate) const RESERVED: usize = SPECIAL_TOKENS.len() + 256;
pub const MIN_VOCABULARY: usize = 300;
/// Longer runs are learnt from in parts, since the time taken is quadratic in their length.
const LONGEST_RUN: usize = 64;
/// Each counts the words of a part of the sample in a table of its own.
const MOST_THREADS: usize = 4;

pub(crate) fn reserved_tokens() -> impl Iterator<Item = String> {
    SPECIAL_TOKENS.map(String::from).into_iter().chain((0..=u8::MAX).map(|byte| format!("<0x{byte:02X}>")))
}

/// The `model` of a tokenizer.json.
pub(crate) fn learn(lines: &[String], vocabulary: usize) -> Result<Value> {
    ensure!(
        vocabulary >= MIN_VOCABULARY,
        "a vocabulary of {vocabulary} is too small: {RESERVED} tokens are reserved, so ask for {MIN_VOCABULARY} or more"
    );
    let lines: Vec<_> = lines.par_iter().map(|line| composed(line)).collect();
    let words = count_words(&lines);
    ensure!(!words.is_empty(), "there is no text to learn subwords from");
    let alphabet = alphabet(&words, (vocabulary - RESERVED) / 2);
    let runs = runs(words, &alphabet);

    let mut tokens = Vec::from_iter(reserved_tokens());
    tokens.extend(alphabet.into_iter().map(String::from));
    let mut merges = Vec::new();
    for pair in merges::learn(runs, tokens.len(), vocabulary) {
        let parts = pair.map(|id| tokens[id as usize].clone());
        tokens.push(parts.concat());
        merges.push(parts);
    }
    Ok(json!({
        "type": "BPE",
        "dropout": null,
        "unk_token": null,
        "continuing_subword_prefix": null,
        "end_of_word_suffix": null,
        "fuse_unk": false,
        "byte_fallback": true,
        "ignore_merges": false,
        "vocab": Map::from_iter(tokens.into_iter().zip((0..).map(|id: u32| id.into()))),
        "merges": merges,
    }))
}

/// Words are known by their hashes and listed as they first come, since following a table to its text would be slow.
#[derive(Default)]
struct Tally<'a> {
    counts: FxHashMap<u64, u64>,
    words: Vec<(&'a str, u64)>,
}

impl<'a> Tally<'a> {
    /// Some at a time, with nothing between their visits to the table, so that the waits for memory overlap.
    fn add(mut self, mut words: impl Iterator<Item = (&'a str, u64)>) -> Self {
        let mut batch = Vec::new();
        loop {
            batch.extend(words.by_ref().take(1024).map(|(word, times)| (word, times, xxh3_64(word.as_bytes()))));
            if batch.is_empty() {
                return self;
            }
            for (word, times, hash) in batch.drain(..) {
                let count = self.counts.entry(hash).or_default();
                if *count == 0 {
                    self.words.push((word, hash));
                }
                *count += times;
            }
        }
    }

    fn counted(self) -> impl Iterator<Item = (&'a str, u64)> {
        self.words.into_iter().map(move |(word, hash)| (word, self.counts[&hash]))
    }
}

fn count_words<'a>(lines: &'a [Cow<str>]) -> Vec<(&'a str, u64)> {
    let share = lines.len().div_ceil(rayon::current_num_threads().min(MOST_THREADS)).max(1);
    let tally = |lines: &'a [Cow<str>]| Tally::default().add(lines.iter().flat_map(|line| words(line)).zip(repeat(1)));
    let sum = lines.par_chunks(share).map(tally).reduce_with(|tally, more| tally.add(more.counted()));
    sum.unwrap_or_default().counted().collect()
}

/// The space and the commonest characters, in order.
fn alphabet(words: &[(&str, u64)], limit: usize) -> Vec<char> {
    let mut counts = FxHashMap::from_iter([(' ', u64::MAX)]);
    for (word, count) in words {
        word.chars().for_each(|character| *counts.entry(character).or_default() += count);
    }
    let mut ranked = Vec::from_iter(counts);
    ranked.sort_unstable_by_key(|&(character, count)| (Reverse(count), character));
    let mut alphabet: Vec<_> = ranked.into_iter().take(limit).map(|(character, _)| character).collect();
    alphabet.sort_unstable();
    alphabet
}

/// The stretches of known characters of one class in the words, each word with a space before it.
fn runs(words: Vec<(&str, u64)>, alphabet: &[char]) -> Runs {
    let known: FxHashMap<_, _> =
        alphabet.iter().zip(RESERVED as u32..).map(|(&character, id)| (character, (id, class(character)))).collect();
    let (space, mut runs, mut symbols) = (known.get(&' '), Runs::default(), Vec::new());
    for (word, count) in words {
        symbols.clear();
        symbols.extend([space].into_iter().chain(word.chars().map(|character| known.get(&character))));
        let class = |symbol: &Option<&(u32, Class)>| symbol.map(|&(_, class)| class);
        let alike = (symbols.split(Option::is_none))
            .flat_map(|part| part.chunk_by(|left, right| *left == space || class(left) == class(right)));
        for run in alike.flat_map(|run| run.chunks(LONGEST_RUN)).filter(|run| run.len() > 1) {
            runs.push(run.iter().flatten().map(|(id, _)| *id), count);
        }
    }
    runs
}

/// Merges are learnt within runs of one class. None can then apply across classes, so encoding need only split
/// at spaces.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Letter,
    Digit,
    Other,
}

fn class(character: char) -> Class {
    let is_joiner = matches!(character, '\u{200c}' | '\u{200d}');
    if character.is_numeric() {
        Class::Digit
    } else if character.is_alphabetic() || is_combining_mark(character) || is_joiner {
        Class::Letter
    } else {
        Class::Other
    }
}

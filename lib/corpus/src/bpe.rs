//! Learns BPE merges over characters, with a token for each byte to spell the characters that are left out.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use anyhow::{Result, anyhow, ensure};
use tokenizers_training::AddedToken;
use tokenizers_training::models::bpe::{BPE, BpeTrainer};
use unicode_normalization::char::is_combining_mark;

use crate::text::{composed, words};

/// In the order of their ids. They mix letters and punctuation, so no merge can spell one.
pub(crate) const SPECIAL_TOKENS: [&str; 3] = ["<pad>", "</s>", "<mask>"];
/// The special tokens, then one token for each byte.
pub(crate) const RESERVED: usize = SPECIAL_TOKENS.len() + 256;
pub const MIN_VOCABULARY: usize = 300;
/// Longer runs are learnt from in parts, since the trainer's time is quadratic in their length.
const LONGEST_RUN: usize = 64;

/// The `model` of a tokenizer.json.
pub(crate) fn learn(lines: &[String], vocabulary: usize) -> Result<serde_json::Value> {
    ensure!(
        vocabulary >= MIN_VOCABULARY,
        "a vocabulary of {vocabulary} is too small: {RESERVED} tokens are reserved, so ask for {MIN_VOCABULARY} or more"
    );
    let mut counts = HashMap::<&str, u64>::new();
    for word in lines.iter().flat_map(|line| words(line)) {
        *counts.entry(word).or_default() += 1;
    }
    ensure!(!counts.is_empty(), "there is no text to learn subwords from");
    let words: Vec<(Vec<char>, u64)> =
        counts.into_iter().map(|(word, count)| (format!(" {}", composed(word)).chars().collect(), count)).collect();
    let alphabet = alphabet(&words, (vocabulary - RESERVED) / 2);

    let mut runs = HashMap::<String, u64>::new();
    for (word, count) in words {
        let known = word.split(|character| !alphabet.contains(character));
        let alike = known.flat_map(|part| part.chunk_by(|&left, &right| left == ' ' || class(left) == class(right)));
        for run in alike.flat_map(|run| run.chunks(LONGEST_RUN)) {
            *runs.entry(run.iter().collect()).or_default() += count;
        }
    }

    let bytes = (0..=u8::MAX).map(|byte| format!("<0x{byte:02X}>"));
    let reserved = SPECIAL_TOKENS.map(String::from).into_iter().chain(bytes);
    let trainer = BpeTrainer::builder()
        .vocab_size(vocabulary)
        .min_frequency(2)
        .show_progress(false)
        .special_tokens(reserved.map(|token| AddedToken::from(token, true)).collect())
        .build();
    let mut model = BPE::default();
    model.byte_fallback = true;
    let runs = runs.into_iter().map(|(run, count)| (run.into(), count)).collect();
    trainer.do_train(&runs, &mut model).map_err(|error| anyhow!("cannot learn subwords: {error}"))?;
    Ok(serde_json::to_value(&model)?)
}

/// The space and the commonest characters. The trainer's own limit breaks ties in hash order, which varies.
fn alphabet(words: &[(Vec<char>, u64)], limit: usize) -> HashSet<char> {
    let mut counts = HashMap::<char, u64>::new();
    for (word, count) in words {
        for &character in word {
            *counts.entry(character).or_default() += count;
        }
    }
    let mut ranked: Vec<_> = counts.into_iter().collect();
    ranked.sort_unstable_by_key(|&(character, count)| (character != ' ', Reverse(count), character));
    ranked.into_iter().take(limit).map(|(character, _)| character).collect()
}

/// Merges are learnt within runs of one class. None can then apply across classes, so encoding need only split
/// at spaces.
#[derive(PartialEq)]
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

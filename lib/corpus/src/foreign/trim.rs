//! Makes a tokenizer of the tokens that a corpus needs. It cuts that corpus where the original does.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Map, Value, json};

use super::ForeignVocabulary;
use super::methods::{Method, unigram_document};
use crate::bpe::{RESERVED, SPECIAL_TOKENS, reserved_tokens};
use crate::marks::{CONTINUES, ENDS_WORD, Marks};
use crate::text::{composed, words};
use crate::{PAD, Tokenizer};

/// Distinct words are gathered up to this many before they are cut, which bounds the memory for any corpus.
const WORDS_AT_ONCE: usize = 1 << 20;
/// Below that of any spelling in single characters, so a reserved token is never found in text.
const RESERVED_SCORE: f64 = -1000.0;
/// How far below its rarest piece SentencePiece puts a character that it lacks.
const UNKNOWN_PENALTY: f64 = 10.0;
/// A longer word is spelt out.
const LONGEST_WORD: usize = 256;

pub struct Trimmed {
    pub tokenizer: Tokenizer,
    /// For each id, the row of the original's word table that it starts from.
    pub rows: Vec<u32>,
    /// The characters of the corpus.
    pub alphabet: String,
}

#[derive(Default)]
struct Usage {
    characters: BTreeSet<char>,
    tokens: FxHashMap<String, u64>,
    merges: FxHashSet<(usize, [String; 2])>,
}

impl ForeignVocabulary {
    /// Has at most `most` tokens, the commonest, if the lines need more.
    pub fn trim(&self, lines: impl Iterator<Item = Result<String>>, most: Option<usize>) -> Result<Trimmed> {
        let usage = self.usage(lines)?;
        ensure!(!usage.characters.is_empty(), "the training files hold no text");
        let characters = usage.characters.iter().copied().chain('!'..='~');
        let letters: BTreeSet<_> = characters.flat_map(|character| self.method.letters(character)).collect();
        let (least, most) = (RESERVED + letters.len(), most.unwrap_or(usize::MAX));
        ensure!(least <= most, "`tokenizer.vocabulary` is {most}, but the text's characters need {least}; raise it");

        let is_special = |token: &String| {
            let row = self.rows.get(token);
            [self.start, self.end, self.mask, self.unknown].iter().any(|special| Some(special) == row)
        };
        let reserved: Vec<_> = reserved_tokens().collect();
        let is_new = |token: &String| !letters.contains(token) && !is_special(token) && !reserved.contains(token);
        let mut used: Vec<_> = usage.tokens.into_iter().filter(|(token, _)| is_new(token)).collect();
        used.sort_by_cached_key(|(token, count)| (Reverse(*count), token.len(), token.clone()));
        let used = used.into_iter().map(|(token, _)| token);
        let tokens: Vec<_> = reserved.into_iter().chain(letters).chain(used).take(most).collect();

        let mut rows = vec![self.unknown, self.end, self.mask];
        rows.resize(RESERVED, self.unknown);
        rows.extend(tokens[RESERVED..].iter().map(|token| self.row(token)));
        let tokenizer = Tokenizer::from_json(self.document(&tokens, usage.merges).to_string())?;
        Ok(Trimmed { tokenizer, rows, alphabet: [' '].into_iter().chain(usage.characters).collect() })
    }

    fn usage(&self, lines: impl Iterator<Item = Result<String>>) -> Result<Usage> {
        let (mut usage, mut counts) = (Usage::default(), FxHashMap::<String, u64>::default());
        let mut lines = lines.peekable();
        while let Some(line) = lines.next() {
            words(&composed(&line?)).for_each(|word| *counts.entry(word.to_owned()).or_default() += 1);
            if counts.len() < WORDS_AT_ONCE && lines.peek().is_some() {
                continue;
            }
            for (word, count) in counts.drain() {
                usage.characters.extend(word.chars());
                let cut = self.method.cut(&word, &self.rows)?;
                // BPE also needs the tokens that it passes on its way.
                let parts = cut.merges.iter().flat_map(|(_, pair)| pair.clone());
                cut.tokens.into_iter().chain(parts).for_each(|token| *usage.tokens.entry(token).or_default() += count);
                usage.merges.extend(cut.merges);
            }
        }
        Ok(usage)
    }

    fn document(&self, tokens: &[String], merges: FxHashSet<(usize, [String; 2])>) -> Value {
        let ids = Map::from_iter(tokens.iter().cloned().zip((0u32..).map(Value::from)));
        let unknown = SPECIAL_TOKENS[PAD as usize];
        match &self.method {
            Method::Unigram { normalizer, pieces, .. } => {
                let lacking = pieces.iter().map(|&(_, score)| score).fold(0.0, f64::min) - UNKNOWN_PENALTY;
                let score = |id: usize, token: &String| match self.rows.get(token) {
                    _ if id < RESERVED => RESERVED_SCORE,
                    row => row.and_then(|&row| pieces.get(row as usize)).map_or(lacking, |&(_, score)| score),
                };
                let scored = tokens.iter().enumerate().map(|(id, token)| json!([token, score(id, token)]));
                unigram_document(normalizer, &scored.collect(), &PAD.into(), true)
            }
            Method::WordPiece { splitter, .. } => {
                let model = json!({
                    "type": "WordPiece",
                    "unk_token": unknown,
                    "continuing_subword_prefix": CONTINUES,
                    "max_input_chars_per_word": LONGEST_WORD,
                    "vocab": ids,
                });
                splitter.document(Marks::WordPiece, model)
            }
            Method::Bpe { splitter, .. } => {
                let is_kept = |pair: &[String; 2]| pair.iter().chain([&pair.concat()]).all(|it| ids.contains_key(it));
                let mut merges: Vec<_> = merges.into_iter().filter(|(_, pair)| is_kept(pair)).collect();
                // Among the spellings of one merge, those that start a word sort first, as the leftmost must.
                merges.sort_unstable();
                let model = json!({
                    "type": "BPE",
                    "dropout": null,
                    "unk_token": unknown,
                    "continuing_subword_prefix": null,
                    "end_of_word_suffix": ENDS_WORD,
                    "fuse_unk": false,
                    "byte_fallback": false,
                    "ignore_merges": false,
                    "vocab": ids,
                    "merges": Vec::from_iter(merges.into_iter().map(|(_, pair)| pair)),
                });
                splitter.document(Marks::Bpe, model)
            }
        }
    }
}

//! Text to subword ids and back, without loss.

use std::fs;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use tokenizers::EncodeOptions;

use crate::bpe::{self, RESERVED, SPECIAL_TOKENS, reserved_tokens};
use crate::marks::{Marks, VERSION, replace};
use crate::short_words::ShortWords;
use crate::text::{composed, single_spaced, words};
use crate::word_cache::WordCache;
use crate::{split, write_atomically};

pub const PAD: u32 = 0;
pub const EOS: u32 = 1;
pub const MASK: u32 = 2;
/// Every id from here on stands for text.
pub const FIRST_WORD: u32 = 3;

pub struct Tokenizer {
    json: String,
    encoder: tokenizers::Tokenizer,
    marks: Marks,
    tokens: Vec<String>,
    /// What each id stands for: nothing if it is special, and perhaps only a part of a character.
    spellings: Vec<Vec<u8>>,
    /// In an imported tokenizer, each character's own token.
    letters: FxHashMap<char, u32>,
    /// Made when the first shard is encoded.
    short_words: OnceLock<Result<ShortWords>>,
    /// Those that no thread is using.
    caches: Mutex<Vec<WordCache>>,
}

/// A word's first token begins with a real space, so no character has to stand in for one.
fn document(model: &Value) -> Value {
    let split = json!({"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithNext", "invert": false});
    Marks::None.document(json!({"type": "Prepend", "prepend": " "}), split, model)
}

/// In the order of their ids.
fn tokens_of(model: &Value) -> Option<Vec<String>> {
    if let Some(pieces) = model["vocab"].as_array() {
        return pieces.iter().map(|piece| piece[0].as_str().map(String::from)).collect();
    }
    let ids = model["vocab"].as_object()?;
    let mut tokens = vec![String::new(); ids.len()];
    for (token, id) in ids {
        token.clone_into(tokens.get_mut(id.as_u64()? as usize)?);
    }
    Some(tokens)
}

impl Tokenizer {
    /// Learns at most `vocabulary` tokens. The same lines give the same bytes on disk.
    pub fn train(lines: &[String], vocabulary: usize) -> Result<Self> {
        Self::from_json(document(&bpe::learn(lines, vocabulary)?).to_string())
    }

    pub fn load(path: &Path) -> Result<Self> {
        let load = || Self::from_json(fs::read_to_string(path)?);
        load().with_context(|| format!("cannot load the tokenizer {}", path.display()))
    }

    pub(crate) fn from_json(json: String) -> Result<Self> {
        let parsed: Value = serde_json::from_str(&json).context("the file is truncated or damaged")?;
        let (version, model) = (&parsed["version"], &parsed["model"]);
        ensure!(version == VERSION, "it has version {version}, and this Patois reads version {VERSION}");
        let foreign = "it was not made by Patois: use the tokenizer.json that came with the model";
        let (marks, tokens) = (Marks::of(model), tokens_of(model).context(foreign)?);
        let is_ours = match marks {
            Marks::None => parsed == document(model) && model["byte_fallback"] == true,
            _ => parsed["decoder"] == marks.decoder() && tokens.iter().take(RESERVED).cloned().eq(reserved_tokens()),
        };
        ensure!(is_ours, foreign);
        let spell = |(id, token): (usize, &String)| match id.checked_sub(SPECIAL_TOKENS.len()) {
            None => Vec::new(),
            Some(byte) if id < RESERVED => vec![byte as u8],
            Some(_) => marks.remove(token).into_bytes(),
        };
        let spellings = tokens.iter().enumerate().map(spell).collect();
        let imported = tokens.iter().zip(0..).skip(RESERVED).filter(|_| marks != Marks::None);
        let letters = imported.filter_map(|(token, id)| Some((token.parse().ok()?, id))).collect();
        let encoder = tokenizers::from_str(&json).map_err(|error| anyhow!(error))?;
        let (short_words, caches) = Default::default();
        Ok(Self { json, encoder, marks, tokens, spellings, letters, short_words, caches })
    }

    /// A tokenizer.json for other programs. It does what [`Self::encode`] and [`Self::decode`] do around this one.
    pub fn standalone(&self, with_end_mark: bool) -> Result<Value> {
        let mut document: Value = serde_json::from_str(&self.json)?;
        let single_spaces = [replace(r"[\s\x{1c}-\x{1f}]+", " "), replace("^ | $", "")];
        let own = Some(document["normalizer"].take()).filter(|own| !own.is_null());
        let normalizers = [json!({"type": "NFC"})].into_iter().chain(single_spaces.clone()).chain(own);
        document["normalizer"] = json!({"type": "Sequence", "normalizers": Vec::from_iter(normalizers)});
        let decoders = document["decoder"]["decoders"].as_array_mut().context("it has no decoders")?;
        decoders.extend([replace("\u{fffd}", "")].into_iter().chain(single_spaces));
        if with_end_mark {
            let name = SPECIAL_TOKENS[EOS as usize];
            let [first, second] = ["A", "B"].map(|id| json!({"Sequence": {"id": id, "type_id": 0}}));
            let end = json!({"SpecialToken": {"id": name, "type_id": 0}});
            document["post_processor"] = json!({
                "type": "TemplateProcessing",
                "single": [first, end],
                "pair": [first, end, second, end],
                "special_tokens": {name: {"id": name, "ids": [EOS], "tokens": [name]}},
            });
        }
        Ok(document)
    }

    /// As tokenizer.json names them, by id.
    pub fn tokens(&self) -> &[String] {
        &self.tokens
    }

    /// Writes a standard tokenizer.json.
    pub fn save(&self, path: &Path) -> Result<()> {
        write_atomically(path, |file| Ok(file.write_all(self.json.as_bytes())?))
    }

    /// The number of ids, special ones included.
    pub fn size(&self) -> usize {
        self.spellings.len()
    }

    /// The ids of the text in NFC with single spaces, without `EOS`. None of them is special.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.encode_normal(&single_spaced(&composed(text)))
    }

    fn encode_normal(&self, text: &str) -> Result<Vec<u32>> {
        if self.marks == Marks::None {
            return self.encode_by_library(text);
        }
        let mut ids = Vec::new();
        for word in words(text) {
            match self.encode_by_library(word)? {
                known if !known.contains(&PAD) => ids.extend(known),
                _ => [' '].into_iter().chain(word.chars()).for_each(|character| self.spell_out(character, &mut ids)),
            }
        }
        Ok(ids)
    }

    /// For a word that WordPiece or XLM's BPE would lose, in whole or part, to the unknown token.
    fn spell_out(&self, character: char, ids: &mut Vec<u32>) {
        match self.letters.get(&character) {
            Some(&id) => ids.push(id),
            None => ids.extend(character.to_string().bytes().map(|byte| FIRST_WORD + u32::from(byte))),
        }
    }

    fn encode_by_library(&self, text: &str) -> Result<Vec<u32>> {
        let mut tokens = Vec::with_capacity(text.len() / 3);
        if !text.is_empty() {
            self.encoder.encode_into(text, &EncodeOptions::default(), &mut tokens).map_err(|error| anyhow!(error))?;
        }
        Ok(tokens.into_iter().map(u32::from).collect())
    }

    /// Encodes sentences in the normal form that each end in a tab or LF. They lie between successive `bounds`.
    pub(crate) fn encode_sentences(&self, text: &str, ids: &mut Vec<u32>, bounds: &mut Vec<usize>) -> Result<()> {
        let make = || ShortWords::new(&serde_json::from_str::<Value>(&self.json)?["model"]);
        let short_words = (self.marks == Marks::None).then(|| self.short_words.get_or_init(make).as_ref());
        let short_words = short_words.transpose().map_err(|error| anyhow!("{error:#}"))?;
        let caches = || self.caches.lock().expect("no holder panics");
        let mut cache = caches().pop().unwrap_or_default();
        cache.encode(text, short_words, |word| self.encode_normal(word), ids, bounds)?;
        caches().push(cache);
        Ok(())
    }

    /// One single-spaced line. Special ids, and bytes that make no character, are dropped.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let bytes = self.spell(ids)?;
        Ok(single_spaced(&bytes.utf8_chunks().map(|chunk| chunk.valid()).collect::<String>()))
    }

    /// The ids of `line` in pieces of at most `max_tokens`: one for each sentence that fits, and none if it is blank.
    pub fn split(&self, line: &str, max_tokens: usize) -> Result<Vec<Vec<u32>>> {
        let ids = self.encode(line)?;
        let text = String::from_utf8(self.spell(&ids)?)?;
        let lengths = ids.iter().map(|&id| self.spellings[id as usize].len());
        Ok(split::pieces(&text, lengths, max_tokens)?.into_iter().map(|piece| ids[piece].to_vec()).collect())
    }

    fn spell(&self, ids: &[u32]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for &id in ids {
            let unknown = || format!("token {id} is outside the vocabulary of {}", self.size());
            bytes.extend(self.spellings.get(id as usize).with_context(unknown)?);
        }
        Ok(bytes)
    }
}

//! Text to subword ids and back, without loss.

use std::fs;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tokenizers::EncodeOptions;

use crate::bpe::{self, RESERVED, SPECIAL_TOKENS};
use crate::short_words::ShortWords;
use crate::text::{composed, single_spaced};
use crate::word_cache::WordCache;
use crate::{split, write_atomically};

pub const PAD: u32 = 0;
pub const EOS: u32 = 1;
pub const MASK: u32 = 2;
/// Every id from here on stands for text.
pub const FIRST_WORD: u32 = 3;

/// Of the tokenizer.json format.
const VERSION: &str = "1.0";

pub struct Tokenizer {
    json: String,
    encoder: tokenizers::Tokenizer,
    /// What each id stands for: nothing if it is special, and perhaps only a part of a character.
    spellings: Vec<Vec<u8>>,
    /// Made when the first shard is encoded.
    short_words: OnceLock<Result<ShortWords>>,
    /// Those that no thread is using.
    caches: Mutex<Vec<WordCache>>,
}

/// A word's first token begins with a real space, so no character has to stand in for one. The special tokens are
/// not among the `added_tokens`, which would be matched in the text.
fn document(model: &Value) -> Value {
    json!({
        "version": VERSION,
        "truncation": null,
        "padding": null,
        "added_tokens": [],
        "normalizer": {"type": "Prepend", "prepend": " "},
        "pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithNext", "invert": false},
        "post_processor": null,
        "decoder": {"type": "Sequence", "decoders": [
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]},
        "model": model,
    })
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

    fn from_json(json: String) -> Result<Self> {
        let parsed: Value = serde_json::from_str(&json).context("the file is truncated or damaged")?;
        let (version, model) = (&parsed["version"], &parsed["model"]);
        ensure!(version == VERSION, "it has version {version}, and this Patois reads version {VERSION}");
        let foreign = "it was not made by Patois: use the tokenizer.json that came with the model";
        ensure!(parsed == document(model) && model["byte_fallback"] == true, foreign);
        let vocabulary = model["vocab"].as_object().context(foreign)?;
        let mut spellings = vec![Vec::new(); vocabulary.len()];
        for (token, id) in vocabulary {
            let id = id.as_u64().context(foreign)? as usize;
            *spellings.get_mut(id).context(foreign)? = match id.checked_sub(SPECIAL_TOKENS.len()) {
                None => Vec::new(),
                Some(byte) if id < RESERVED => vec![byte as u8],
                Some(_) => token.as_bytes().to_vec(),
            };
        }
        let encoder = tokenizers::from_str(&json).map_err(|error| anyhow!(error))?;
        Ok(Self { json, encoder, spellings, short_words: OnceLock::new(), caches: Mutex::default() })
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
        let mut tokens = Vec::with_capacity(text.len() / 3);
        if !text.is_empty() {
            self.encoder.encode_into(text, &EncodeOptions::default(), &mut tokens).map_err(|error| anyhow!(error))?;
        }
        Ok(tokens.into_iter().map(u32::from).collect())
    }

    /// Encodes sentences in the normal form that each end in a tab or LF. They lie between successive `bounds`.
    pub(crate) fn encode_sentences(&self, text: &str, ids: &mut Vec<u32>, bounds: &mut Vec<usize>) -> Result<()> {
        let make = || ShortWords::new(&serde_json::from_str::<Value>(&self.json)?["model"]);
        let short_words = self.short_words.get_or_init(make).as_ref().map_err(|error| anyhow!("{error:#}"))?;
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

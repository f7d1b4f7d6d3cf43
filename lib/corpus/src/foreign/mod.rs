//! The vocabularies of Hugging Face's encoders, and the tokenizers that are cut from them.
//!
//! WordPiece and XLM's BPE forget where spaces were, and perhaps case and accents. Here a token is spelt as the text
//! has it, and *folding* gives the original's token. So several tokens may start from one row of the original's table.

mod fold;
mod methods;
mod trim;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

use crate::text::{composed, words};
use fold::Fold;
use methods::{Method, Splitter};
pub use trim::Trimmed;

/// Gives the path of one of a model's files, if it has that file.
pub type ModelFiles<'a> = &'a dyn Fn(&str) -> Result<Option<PathBuf>>;

pub fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_str(&read(path)?).with_context(|| format!("{} is damaged; fetch it again", path.display()))
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

type Rows = FxHashMap<String, u32>;

pub struct ForeignVocabulary {
    /// Of the original's word table, by the original's tokens.
    rows: Rows,
    method: Method,
    start: u32,
    end: u32,
    mask: u32,
    unknown: u32,
}

impl ForeignVocabulary {
    /// That of BERT or XLM-RoBERTa.
    pub fn load(files: ModelFiles) -> Result<Self> {
        if let Some(path) = files("tokenizer.json")? {
            return Self::from_document(&read_json(&path)?).with_context(|| path.display().to_string());
        }
        let lacking = "it has neither tokenizer.json nor vocab.txt; write the first with transformers' \
                       AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)";
        let rows = read(&files("vocab.txt")?.context(lacking)?)?.lines().map(String::from).zip(0..).collect();
        let settings = settings(files)?;
        Self::word_pieces(rows, &settings["do_lower_case"], &settings["strip_accents"])
    }

    pub fn load_xlm(files: ModelFiles) -> Result<Self> {
        let file = |name| files(name)?.with_context(|| format!("it has no {name}; save its tokenizer beside it"));
        let rows = Rows::deserialize(read_json(&file("vocab.json")?)?).context("vocab.json is no table of ids")?;
        let merges = read(&file("merges.txt")?)?;
        let pairs = merges.lines().filter_map(|line| {
            let mut fields = line.split_whitespace().map(String::from);
            Some([fields.next()?, fields.next()?])
        });
        let plain = settings(files)?["do_lowercase_and_remove_accent"].as_bool().unwrap_or(true);
        let fold = Fold { lowercase: plain, strip_accents: plain, moses_punctuation: true };
        Self::new(rows, Method::Bpe { splitter: Splitter::moses(), fold, ranks: pairs.zip(1..).collect() })
    }

    fn from_document(document: &Value) -> Result<Self> {
        // Older files do not name their model's type.
        let (model, normalizer) = (&document["model"], &document["normalizer"]);
        if model["vocab"].is_array() {
            let pieces = Vec::<(String, f64)>::deserialize(&model["vocab"])?;
            let mut rows: Rows = pieces.iter().map(|(piece, _)| piece.clone()).zip(0..).collect();
            let added = document["added_tokens"].as_array().into_iter().flatten();
            rows.extend(added.filter_map(|it| Some((it["content"].as_str()?.to_owned(), it["id"].as_u64()? as u32))));
            let original = methods::unigram_document(normalizer, &model["vocab"], &model["unk_id"], false);
            let encoder = Box::new(tokenizers::from_str(&original.to_string()).map_err(|error| anyhow!(error))?);
            Self::new(rows, Method::Unigram { normalizer: normalizer.clone(), pieces, encoder })
        } else if model["merges"].is_null() && normalizer["type"] == "BertNormalizer" {
            let rows = Rows::deserialize(&model["vocab"])?;
            Self::word_pieces(rows, &normalizer["lowercase"], &normalizer["strip_accents"])
        } else {
            bail!("it is neither SentencePiece's Unigram nor BERT's WordPiece; choose a model with one of these")
        }
    }

    fn word_pieces(rows: Rows, lowercase: &Value, strip_accents: &Value) -> Result<Self> {
        let lowercase = lowercase.as_bool().unwrap_or(true);
        let strip_accents = strip_accents.as_bool().unwrap_or(lowercase);
        let fold = Fold { lowercase, strip_accents, moses_punctuation: false };
        Self::new(rows, Method::WordPiece { splitter: Splitter::bert(), fold })
    }

    fn new(rows: Rows, method: Method) -> Result<Self> {
        let row = |names: &[&str]| {
            let row = names.iter().find_map(|&name| rows.get(name).copied());
            row.with_context(|| format!("its vocabulary has no {}; save its tokenizer beside it", names.join(" or ")))
        };
        let (start, end) = (row(&["[CLS]", "<s>"])?, row(&["[SEP]", "</s>"])?);
        let (mask, unknown) = (row(&["[MASK]", "<mask>", "<special1>"])?, row(&["[UNK]", "<unk>"])?);
        Ok(Self { rows, method, start, end, mask, unknown })
    }

    /// The rows that the original's word table must have.
    pub fn size(&self) -> usize {
        self.rows.values().max().map_or(0, |&last| last as usize + 1)
    }

    /// The original's ids, with its start and end marks.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut ids = vec![self.start];
        for word in words(&composed(text)) {
            let tokens = self.method.cut(word, &self.rows)?.tokens;
            ids.extend(tokens.iter().filter(|token| !self.method.fold(token).is_empty()).map(|token| self.row(token)));
        }
        ids.push(self.end);
        Ok(ids)
    }

    fn row(&self, token: &str) -> u32 {
        self.rows.get(&self.method.fold(token)).copied().unwrap_or(self.unknown)
    }
}

fn settings(files: ModelFiles) -> Result<Value> {
    files("tokenizer_config.json")?.map_or(Ok(Value::Null), |path| read_json(&path))
}

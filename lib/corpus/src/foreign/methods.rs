//! The three ways to cut a word into subwords. WordPiece and BPE are written out here, since the library cannot match
//! folded text and give back the text as it was written.

use anyhow::{Result, anyhow};
use fancy_regex::Regex;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use tokenizers::EncodeOptions;

use super::Rows;
use super::fold::Fold;
use crate::marks::{CONTINUES, ENDS_WORD, Marks, SPACE};

/// Punctuation and Chinese characters, which BERT makes words of their own.
const BERT_ALONE: &str = r"\p{P}!-/:-@\[-`\{-~\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}";
const MOSES_INNER: &str = r"\p{L}\p{N}\p{M}\p{Cf}`\-";
/// No token of a real vocabulary is longer.
const LONGEST_PIECE_BYTES: usize = 128;
/// BPE takes time that is quadratic in a word's length, and no sentence with a longer word fits a model.
const LONGEST_WORD_BYTES: usize = 4096;

/// Finds the parts of a text that are cut into subwords one by one. Each keeps the space before it.
pub struct Splitter(Regex);

impl Splitter {
    pub fn bert() -> Self {
        Self::new(&format!(r"[^ {BERT_ALONE}]+"))
    }

    /// Moses' rules for English, which transformers applies by default, without its list of abbreviations.
    pub fn moses() -> Self {
        let initials = format!(r"(?:\p{{L}}+\.){{2,}}(?![.{MOSES_INNER}])");
        let clitic = r"(?:(?<=\p{L})['’](?=\p{L})|(?<=\p{N})['’](?=s))?";
        let joint = r"(?:\.|(?<=\p{N}),(?=\p{N}))";
        Self::new(&format!(r"\.{{2,}}|{initials}|{clitic}[{MOSES_INNER}]+(?:{joint}[{MOSES_INNER}]+)*"))
    }

    fn new(word: &str) -> Self {
        Self(Regex::new(&format!(" ?(?:{word}|[^ ])")).expect("the pattern is valid"))
    }

    fn each(&self, word: &str, mut cut: impl FnMut(&str)) -> Result<()> {
        self.0.find_iter(format!(" {word}").as_str()).try_for_each(|part| part.map(|part| cut(part.as_str())))?;
        Ok(())
    }

    pub fn document(&self, marks: Marks, model: Value) -> Value {
        let split =
            json!({"type": "Split", "pattern": {"Regex": self.0.as_str()}, "behavior": "Isolated", "invert": false});
        marks.document(json!({"type": "Prepend", "prepend": " "}), split, &model)
    }
}

pub fn unigram_document(normalizer: &Value, pieces: &Value, unknown: &Value, byte_fallback: bool) -> Value {
    let split = json!({"type": "Sequence", "pretokenizers": [
        {"type": "WhitespaceSplit"},
        {"type": "Metaspace", "replacement": SPACE, "prepend_scheme": "always", "split": true},
    ]});
    let model = json!({"type": "Unigram", "unk_id": unknown, "vocab": pieces, "byte_fallback": byte_fallback});
    Marks::Unigram.document(normalizer.clone(), split, &model)
}

pub enum Method {
    Unigram {
        normalizer: Value,
        pieces: Vec<(String, f64)>,
        encoder: Box<tokenizers::Tokenizer>,
    },
    WordPiece {
        splitter: Splitter,
        fold: Fold,
    },
    /// Ranks count from 1.
    Bpe {
        splitter: Splitter,
        fold: Fold,
        ranks: FxHashMap<[String; 2], usize>,
    },
}

#[derive(Default)]
pub struct Cut {
    pub tokens: Vec<String>,
    /// Those that led to the tokens, with their ranks.
    pub merges: Vec<(usize, [String; 2])>,
}

impl Method {
    /// The original's name for a token.
    pub fn fold(&self, token: &str) -> String {
        match self {
            Self::Unigram { .. } => token.to_owned(),
            Self::WordPiece { fold, .. } | Self::Bpe { fold, .. } => fold.text(token),
        }
    }

    /// The tokens that spell a character at any place in a word.
    pub fn letters(&self, character: char) -> Vec<String> {
        let others = match self {
            Self::Unigram { .. } => [SPACE.to_owned()].to_vec(),
            Self::WordPiece { .. } => [format!(" {character}"), format!("{CONTINUES}{character}")].to_vec(),
            Self::Bpe { .. } => [" ".to_owned(), format!("{character}{ENDS_WORD}")].to_vec(),
        };
        others.into_iter().chain([character.into()]).collect()
    }

    pub fn cut(&self, word: &str, rows: &Rows) -> Result<Cut> {
        let (word, mut cut) = (&word[..word.floor_char_boundary(LONGEST_WORD_BYTES)], Cut::default());
        match self {
            Self::Unigram { pieces, encoder, .. } => {
                let mut ids = Vec::new();
                encoder.encode_into(word, &EncodeOptions::default(), &mut ids).map_err(|error| anyhow!(error))?;
                cut.tokens.extend(ids.into_iter().map(|id| pieces[u32::from(id) as usize].0.clone()));
            }
            Self::WordPiece { splitter, fold } => {
                splitter.each(word, |part| longest_pieces(part, *fold, rows, &mut cut.tokens))?;
            }
            Self::Bpe { splitter, fold, ranks } => splitter.each(word, |part| merge(part, *fold, ranks, &mut cut))?,
        }
        Ok(cut)
    }
}

/// A character that starts no piece becomes one, where the original would give up the whole word.
fn longest_pieces(mut rest: &str, fold: Fold, rows: &Rows, tokens: &mut Vec<String>) {
    let mut mark = "";
    while !rest.is_empty() {
        let (mut folded, mut length) = (mark.to_owned(), 0);
        for (at, character) in rest.char_indices().filter(|&(_, character)| character != ' ') {
            fold.push(character, &mut folded);
            if length == 0 || rows.contains_key(&folded) {
                length = at + character.len_utf8();
            }
            if folded.len() > LONGEST_PIECE_BYTES {
                break;
            }
        }
        tokens.push(format!("{mark}{}", &rest[..length]));
        (rest, mark) = (&rest[length..], CONTINUES);
    }
}

/// What folds to nothing, such as the space, joins its neighbour before any of the original's merges.
fn merge(word: &str, fold: Fold, ranks: &FxHashMap<[String; 2], usize>, cut: &mut Cut) {
    let mut written: Vec<_> = word.chars().map(String::from).collect();
    written.last_mut().expect("a word has a character").push_str(ENDS_WORD);
    let mut folded: Vec<_> = written.iter().map(|symbol| fold.text(symbol)).collect();
    let rank = |pair: &[String; 2]| match pair.iter().any(|symbol| symbol.is_empty() || symbol == ENDS_WORD) {
        true => Some(0),
        false => ranks.get(pair).copied(),
    };
    while let Some((rank, at)) = folded.array_windows().zip(0..).filter_map(|(pair, at)| Some((rank(pair)?, at))).min()
    {
        cut.merges.push((rank, [written[at].clone(), written[at + 1].clone()]));
        for symbols in [&mut written, &mut folded] {
            let right = symbols.remove(at + 1);
            symbols[at].push_str(&right);
        }
    }
    cut.tokens.extend(written);
}

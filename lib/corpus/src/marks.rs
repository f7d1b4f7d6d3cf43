//! How each kind of tokenizer marks its tokens, and the tokenizer.json that holds it.

use serde_json::{Value, json};

/// Of the tokenizer.json format.
pub(crate) const VERSION: &str = "1.0";
pub(crate) const SPACE: &str = "▁";
pub(crate) const CONTINUES: &str = "##";
pub(crate) const ENDS_WORD: &str = "</w>";

/// Without their marks, a text's tokens spell a space and then that text.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Marks {
    /// Patois learnt it. The others are imported.
    None,
    Unigram,
    WordPiece,
    Bpe,
}

pub(crate) fn replace(pattern: &str, content: &str) -> Value {
    json!({"type": "Replace", "pattern": {"Regex": pattern}, "content": content})
}

impl Marks {
    pub(crate) fn of(model: &Value) -> Self {
        match model["type"].as_str() {
            Some("Unigram") => Self::Unigram,
            Some("WordPiece") => Self::WordPiece,
            _ if model["end_of_word_suffix"] == ENDS_WORD => Self::Bpe,
            _ => Self::None,
        }
    }

    pub(crate) fn remove(self, token: &str) -> String {
        match self {
            Self::None => token.to_owned(),
            Self::Unigram => token.replace(SPACE, " "),
            Self::WordPiece => token.strip_prefix(CONTINUES).unwrap_or(token).to_owned(),
            Self::Bpe => token.strip_suffix(ENDS_WORD).unwrap_or(token).to_owned(),
        }
    }

    pub(crate) fn decoder(self) -> Value {
        let remove = match self {
            Self::None => None,
            Self::Unigram => Some(replace(SPACE, " ")),
            Self::WordPiece => Some(replace(&format!("^{CONTINUES}"), "")),
            Self::Bpe => Some(replace(ENDS_WORD, "")),
        };
        let spell = [
            json!({"type": "ByteFallback"}),
            json!({"type": "Fuse"}),
            json!({"type": "Strip", "content": " ", "start": 1, "stop": 0}),
        ];
        json!({"type": "Sequence", "decoders": Vec::from_iter(remove.into_iter().chain(spell))})
    }

    /// The special tokens are not among the `added_tokens`, which would be matched in the text.
    pub(crate) fn document(self, normalizer: Value, pre_tokenizer: Value, model: &Value) -> Value {
        json!({
            "version": VERSION,
            "truncation": null,
            "padding": null,
            "added_tokens": [],
            "normalizer": normalizer,
            "pre_tokenizer": pre_tokenizer,
            "post_processor": null,
            "decoder": self.decoder(),
            "model": model,
        })
    }
}

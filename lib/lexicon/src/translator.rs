//! One direction of the lexicon.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::candidates::{Candidate, Proposer};
use crate::decoder::{Decoder, Slot};
use crate::language::Language;
use crate::spelling::Rules;
use crate::surface::render;
use crate::words::{is_word, tokenize};

/// Bounds the memory that tokens take.
const LINES_AT_ONCE: usize = 20_000;

#[derive(Serialize, Deserialize)]
pub struct Translator {
    /// The candidates of the most frequent source words, by id.
    pub table: Vec<Vec<Candidate>>,
    pub rules: Rules,
    pub decoder: Decoder,
}

impl Translator {
    pub fn translate(&self, source: &Language, target: &Language, lines: &[String]) -> Vec<String> {
        let proposer = Proposer { source, target, rules: &self.rules, space: None };
        let listed = |key: &str| self.table.get(source.vocabulary.id(key) as usize).filter(|list| !list.is_empty());
        let mut unlisted = FxHashMap::<String, Vec<Candidate>>::default();
        let mut translations = Vec::with_capacity(lines.len());
        for lines in lines.chunks(LINES_AT_ONCE) {
            let sentences: Vec<_> = lines.par_iter().map(|line| tokenize(line)).collect();
            let keys = sentences.iter().flatten().map(|token| &token.key);
            let new: FxHashSet<_> = keys.filter(|key| listed(key).is_none() && !unlisted.contains_key(*key)).collect();
            unlisted.par_extend(new.into_par_iter().map(|key| (key.clone(), proposer.propose(key, &[]))));

            translations.par_extend(lines.par_iter().zip(&sentences).map(|(line, tokens)| {
                let slots = tokens.iter().map(|token| Slot {
                    candidates: listed(&token.key).unwrap_or_else(|| &unlisted[&token.key]),
                    movable: is_word(&token.key),
                });
                let steps = self.decoder.decode(&target.model, &slots.collect::<Vec<_>>());
                render(line, tokens, &steps, &source.vocabulary, &target.vocabulary)
            }));
        }
        translations
    }
}

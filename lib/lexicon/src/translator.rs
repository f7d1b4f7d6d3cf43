//! One direction of the lexicon.

use std::sync::Mutex;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::candidates::{Candidate, Proposer};
use crate::choices::{Chooser, Slot};
use crate::language::Language;
use crate::spelling::Rules;
use crate::surface::render;
use crate::words::{Token, is_word, tokenize};

/// Bounds the memory that tokens take.
const LINES_AT_ONCE: usize = 20_000;
/// Bounds the memory that the candidates of other words take.
const MOST_UNLISTED: usize = 500_000;

#[derive(Serialize, Deserialize)]
pub struct Translator {
    /// The candidates of the most frequent source words, by id.
    pub table: Vec<Vec<Candidate>>,
    pub rules: Rules,
    pub chooser: Chooser,
    /// The candidates of other words that have been met, which are slow to find.
    #[serde(skip)]
    pub unlisted: Mutex<FxHashMap<String, Vec<Candidate>>>,
}

impl Translator {
    pub fn translate(&self, source: &Language, target: &Language, lines: &[String]) -> Vec<String> {
        let proposer = Proposer { source, target, rules: &self.rules, space: None };
        let listed = |id: u32| self.table.get(id as usize).filter(|list| !list.is_empty());
        // Taken out, since a lock must not be held while rayon runs other work on this thread.
        let kept = || self.unlisted.lock().expect("no holder panics");
        let mut unlisted = std::mem::take(&mut *kept());
        let mut translations = Vec::with_capacity(lines.len());
        for lines in lines.chunks(LINES_AT_ONCE) {
            if unlisted.len() > MOST_UNLISTED {
                unlisted.clear();
            }
            let sentences: Vec<_> = lines.par_iter().map(|line| tokenize(line)).collect();
            let id = |token: &Token| source.vocabulary.id(&token.key);
            let ids: Vec<Vec<_>> = sentences.par_iter().map(|tokens| tokens.iter().map(id).collect()).collect();
            let tokens = sentences.par_iter().zip(&ids).flat_map_iter(|(tokens, ids)| tokens.iter().zip(ids));
            let new = tokens.filter(|&(token, &id)| listed(id).is_none() && !unlisted.contains_key(&token.key));
            let new: FxHashSet<_> = new.map(|(token, _)| &token.key).collect();
            unlisted.par_extend(new.into_par_iter().map(|key| (key.clone(), proposer.propose(key, &[]))));

            translations.par_extend(lines.par_iter().zip(sentences).zip(ids).map(|((line, tokens), ids)| {
                let slots = tokens.iter().zip(&ids).map(|(token, &id)| Slot {
                    candidates: listed(id).unwrap_or_else(|| &unlisted[&token.key]),
                    movable: is_word(&token.key),
                });
                let steps = self.chooser.choose(&target.fluency, &slots.collect::<Vec<_>>());
                render(line, &tokens, &ids, &steps, &source.vocabulary, &target.vocabulary)
            }));
        }
        *kept() = unlisted;
        translations
    }
}

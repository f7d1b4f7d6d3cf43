//! A word-by-word translator for each direction, induced from two unrelated samples of text.

mod candidates;
mod choices;
mod fluency;
mod induction;
mod language;
mod letters;
mod links;
mod mapping;
mod spelling;
mod surface;
mod translator;
mod vectors;
mod words;

use std::path::Path;

use anyhow::{Result, ensure};
use patois_corpus::SealedFormat;
use serde::{Deserialize, Serialize};

use crate::induction::both;
use crate::language::Language;
use crate::translator::Translator;
use crate::words::Vocabulary;

const FORMAT: SealedFormat = SealedFormat { name: "lexicon", version: 2 };
/// A longer sample is thinned evenly, which bounds time, memory and the file's size.
const MOST_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the first sample's language to the second's.
    Forward,
    Backward,
}

#[derive(Serialize, Deserialize)]
pub struct Lexicon {
    languages: [Language; 2],
    translators: [Translator; 2],
    closeness: f64,
}

impl Lexicon {
    /// Takes raw NFC sentences. The result does not depend on the number of threads.
    pub fn induce(a: &[String], b: &[String], seed: u64) -> Result<Self> {
        let [(words_a, a), (words_b, b)] = both(|side| {
            let lines = [a, b][side];
            let stride = lines.iter().map(String::len).sum::<usize>().div_ceil(MOST_BYTES).max(1);
            Vocabulary::count(lines.iter().filter(|line| !line.trim().is_empty()).step_by(stride))
        });
        for (name, sentences) in [("first", &a), ("second", &b)] {
            ensure!(
                !sentences.is_empty(),
                "the {name} language has no text to induce a lexicon from; give it some sentences"
            );
        }
        let (first, second) = rayon::join(|| Language::new(words_a, &a), || Language::new(words_b, &b));
        let languages = [first?, second?];
        let (translators, closeness) = induction::induce(&languages, &[a, b], seed);
        Ok(Self { languages, translators, closeness })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        FORMAT.save(path, self)
    }

    pub fn load(path: &Path) -> Result<Self> {
        FORMAT.load(path)
    }

    /// Raw text in, raw text out, a line for each line.
    pub fn translate(&self, direction: Direction, sentences: &[String]) -> Vec<String> {
        let side = direction as usize;
        self.translators[side].translate(&self.languages[side], &self.languages[1 - side], sentences)
    }

    /// From 0 to 1: the spelling similarity of the induced pairs, weighted by frequency.
    pub fn closeness(&self) -> f64 {
        self.closeness
    }

    /// Lower-cased words with their best translations, most frequent word first.
    pub fn entries(&self, direction: Direction) -> impl Iterator<Item = (&str, &str)> {
        let side = direction as usize;
        self.languages[side].vocabulary.translatable().filter_map(move |(id, word)| {
            let best = self.translators[side].table.get(id as usize)?.iter().find(|candidate| !candidate.is_drop())?;
            Some((word, best.text(&self.languages[1 - side].vocabulary)))
        })
    }
}

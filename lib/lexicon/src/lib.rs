//! A word-by-word translator for each direction, induced from two unrelated samples of text.

mod candidates;
mod decoder;
mod induction;
mod language;
mod language_model;
mod letters;
mod links;
mod mapping;
mod spelling;
mod surface;
mod translator;
mod vectors;
mod words;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bincode::Options;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::induction::both;
use crate::language::Language;
use crate::translator::Translator;
use crate::words::Vocabulary;

const FORMAT: &str = "patois-lexicon ";
const VERSION: &str = "1";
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
        let languages = rayon::join(|| Language::new(words_a, &a), || Language::new(words_b, &b)).into();
        let (translators, closeness) = induction::induce(&languages, &[a, b], seed);
        Ok(Self { languages, translators, closeness })
    }

    pub fn write(&self, to: &mut dyn Write) -> Result<()> {
        let body = bincode::options().serialize(self)?;
        writeln!(to, "{FORMAT}{VERSION}")?;
        to.write_all(&xxh3_64(&body).to_le_bytes())?;
        to.write_all(&body)?;
        Ok(to.flush()?)
    }

    pub fn load(path: &Path) -> Result<Self> {
        let name = path.display();
        let bytes = std::fs::read(path).with_context(|| format!("cannot read the lexicon {name}"))?;
        let rest = bytes.strip_prefix(FORMAT.as_bytes()).with_context(|| format!("{name} is not a Patois lexicon"))?;
        let mut parts = rest.splitn(2, |&byte| byte == b'\n');
        let version = String::from_utf8_lossy(parts.next().unwrap_or_default());
        ensure!(
            version == VERSION,
            "{name} is a lexicon of version {version:.20}, and this Patois reads version {VERSION}; induce it again"
        );
        let body = parts.next().and_then(|rest| rest.split_first_chunk());
        let body = body.filter(|(sum, body)| u64::from_le_bytes(**sum) == xxh3_64(body));
        body.and_then(|(_, body)| bincode::options().deserialize(body).ok())
            .with_context(|| format!("{name} is damaged; induce it again"))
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

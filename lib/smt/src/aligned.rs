//! A piece of a parallel corpus with its word links, from which the tables of both directions are estimated.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexSet;
use patois_align::words::{Settings, Symmetrisation, align};
use patois_corpus::SealedFormat;
use patois_tag::Tagger;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::text::{Factors, analyse, split};

const FORMAT: SealedFormat = SealedFormat { name: "aligned-text", version: 1 };
/// Bounds the memory that tokens take before they are numbered.
const LINES_AT_ONCE: usize = 10_000;

#[derive(Serialize, Deserialize)]
struct Side {
    words: IndexSet<Factors, FxBuildHasher>,
    sentences: Vec<Vec<u32>>,
}

impl Side {
    fn new(lines: &[String], tagger: Option<&Tagger>) -> Self {
        let (mut words, mut sentences) = (IndexSet::default(), Vec::new());
        for lines in lines.chunks(LINES_AT_ONCE) {
            for sentence in lines.par_iter().map(|line| analyse(&split(line), tagger)).collect::<Vec<_>>() {
                sentences.push(sentence.into_iter().map(|word| words.insert_full(word).0 as u32).collect());
            }
        }
        Self { words, sentences }
    }

    fn lemmas(&self) -> Vec<String> {
        let line = |ids: &Vec<u32>| Vec::from_iter(ids.iter().map(|&id| &*self.words[id as usize].lemma)).join(" ");
        self.sentences.iter().map(line).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Aligned {
    sides: [Side; 2],
    links: Vec<Vec<(u16, u16)>>,
}

impl Aligned {
    /// Tagged languages are aligned by their lemmas, which are seen more often than their forms.
    pub fn new(sides: &[Vec<String>; 2], taggers: [Option<&Tagger>; 2], seed: u64) -> Self {
        let sides = [0, 1].map(|side| Side::new(&sides[side], taggers[side]));
        let settings = Settings { seed, symmetrisation: Symmetrisation::GrowDiagFinalAnd, ..Settings::default() };
        Self { links: align(&sides[0].lemmas(), &sides[1].lemmas(), &settings), sides }
    }

    pub fn tokens(&self) -> u64 {
        self.sides.iter().flat_map(|side| &side.sentences).map(|sentence| sentence.len() as u64).sum()
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        FORMAT.save(path, self)
    }
}

/// The pieces of one corpus, read in one direction, and one at a time.
pub struct AlignedCorpus {
    pub pieces: Vec<PathBuf>,
    pub source_side: usize,
}

/// Words of the source and the target, by number.
pub(crate) type Vocabularies = [IndexSet<String, FxBuildHasher>; 2];

/// The source, the target, and links between their positions.
pub(crate) struct Pair {
    pub sides: [Vec<u32>; 2],
    pub links: Vec<[usize; 2]>,
}

impl AlignedCorpus {
    /// Visits each pair, as the numbers of one factor of its words.
    pub(crate) fn each(
        &self,
        factor: fn(&Factors) -> &str,
        vocabularies: &mut Vocabularies,
        mut visit: impl FnMut(&Pair, &Vocabularies),
    ) -> Result<()> {
        let order = [self.source_side, 1 - self.source_side];
        let mut pair = Pair { sides: Default::default(), links: Vec::new() };
        for path in &self.pieces {
            let Aligned { sides, links } = FORMAT.load(path)?;
            let numbers = [0, 1].map(|at| {
                let words = sides[order[at]].words.iter();
                Vec::from_iter(words.map(|word| vocabularies[at].insert_full(factor(word).into()).0 as u32))
            });
            for (row, links) in links.iter().enumerate() {
                for (at, side) in pair.sides.iter_mut().enumerate() {
                    side.clear();
                    side.extend(sides[order[at]].sentences[row].iter().map(|&id| numbers[at][id as usize]));
                }
                pair.links.clear();
                pair.links.extend(links.iter().map(|&(a, b)| order.map(|side| usize::from([a, b][side]))));
                visit(&pair, vocabularies);
            }
        }
        Ok(())
    }
}

//! Training and tagging.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use patois_formats::conllu::{NONE, Sentence};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::features::observe;
use crate::field::candidates;
use crate::labels::Labels;
use crate::lattice::Lattice;
use crate::lemmas::Lemmatizer;
use crate::lexicon::{Entry, Lexicon, Slices, slices};
use crate::store::Model;
use crate::train::{Example, fit};

/// Each is `_` if it was not learned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Analysis {
    pub upos: String,
    pub xpos: String,
    pub lemma: String,
}

pub struct Tagger {
    pub(crate) model: Model,
    lexicon: Lexicon,
    lemmatizer: Lemmatizer,
}

impl Tagger {
    /// Learns those of UPOS, XPOS and lemmas that the sentences have. The same seed gives the same tagger.
    pub fn train(sentences: &[Sentence], seed: u64) -> Result<Self> {
        let mut words = sentences.iter().flat_map(|sentence| &sentence.words);
        ensure!(
            words.any(|word| word.upos != NONE || word.xpos != NONE || word.lemma != NONE),
            "no word has a tag or a lemma, so there is nothing to learn: give an annotated text"
        );
        let labels = Labels::collect(sentences)?;
        let allowed = labels.allowed(sentences);
        let labels_of = |at: usize| {
            sentences[at].words.iter().map(|word| allowed[&(word.upos.as_str(), word.xpos.as_str())].as_slice())
        };
        let slices = slices(sentences);

        let mut seen: BTreeMap<(&str, Option<u16>, &str), (u32, Slices)> = BTreeMap::new();
        for (at, sentence) in sentences.iter().enumerate() {
            for (word, labels) in sentence.words.iter().zip(labels_of(at)) {
                let label = if let [label] = labels { Some(*label) } else { None };
                let (count, seen_in) = seen.entry((&word.form, label, &word.lemma)).or_default();
                (*count, *seen_in) = (*count + 1, *seen_in | slices[at]);
            }
        }
        let mut entries = Vec::new();
        for ((form, label, lemma), (count, slices)) in seen {
            entries.push(Entry { form: form.into(), label, lemma: lemma.into(), count, slices });
        }
        let lexicon = Lexicon::new(&entries, &labels);

        let mut rows = FxHashMap::default();
        let mut row = |feature| {
            let next = rows.len() as u32;
            Some(*rows.entry(feature).or_insert(next))
        };
        let example = |at: usize| Example {
            tokens: observe(&sentences[at].forms(), &lexicon, &labels, !slices[at], &mut row),
            allowed: labels_of(at).collect(),
        };
        let examples = (0..sentences.len()).map(example).collect();
        let field = fit(examples, rows, &labels, seed);
        Ok(Self::new(Model { labels, entries, field }))
    }

    fn new(model: Model) -> Self {
        let Model { labels, entries, .. } = &model;
        let (lexicon, lemmatizer) = rayon::join(|| Lexicon::new(entries, labels), || Lemmatizer::new(entries, labels));
        Self { model, lexicon, lemmatizer }
    }

    pub fn open(path: &Path) -> Result<Self> {
        Model::open(path).map(Self::new)
    }

    /// Replaces whatever is there.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.model.save(path)
    }

    /// Fails if saving there would replace something other than a tagger.
    pub fn check_destination(path: &Path) -> Result<()> {
        Model::check_destination(path)
    }

    /// Whether it has learned UPOS, XPOS and lemmas.
    pub fn learned(&self) -> [bool; 3] {
        let labels = || self.model.labels.all.iter();
        [
            labels().any(|label| label.upos != NONE),
            labels().any(|label| label.xpos != NONE),
            !self.lemmatizer.is_empty(),
        ]
    }

    /// The words are one sentence.
    pub fn tag(&self, words: &[&str]) -> Vec<Analysis> {
        let Model { labels, entries, field } = &self.model;
        let tokens = observe(words, &self.lexicon, labels, Slices::MAX, |feature| field.rows.get(&feature).copied());
        let (mut parts, mut scores) = (Vec::new(), Vec::new());
        let candidates = Vec::from_iter(tokens.iter().map(|token| {
            field.score(token, labels, &mut parts, &mut scores);
            candidates((0..).zip(scores.iter().copied()))
        }));
        let places = Lattice::new(&candidates, labels, field).best();
        let chosen = candidates.iter().zip(places).map(|(word, place)| &labels.all[usize::from(word[place].label)]);
        let analyses = words.iter().zip(chosen).map(|(form, label)| Analysis {
            upos: label.upos.clone(),
            xpos: label.xpos.clone(),
            lemma: match self.lemmatizer.is_empty() {
                true => NONE.into(),
                false => self.lemmatizer.lemma(form, &label.views, entries),
            },
        });
        analyses.collect()
    }

    /// Fills the columns that it has learned, on every core, and leaves the others.
    pub fn annotate(&self, sentences: &mut [Sentence]) {
        let learned = self.learned();
        sentences.par_iter_mut().for_each(|sentence| {
            let analyses = self.tag(&sentence.forms());
            for (word, Analysis { upos, xpos, lemma }) in sentence.words.iter_mut().zip(analyses) {
                let columns = [(&mut word.upos, upos), (&mut word.xpos, xpos), (&mut word.lemma, lemma)];
                for ((column, value), _) in columns.into_iter().zip(learned).filter(|(_, learned)| *learned) {
                    *column = value;
                }
            }
        });
    }
}

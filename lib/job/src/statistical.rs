//! The settings of the statistical recipe, and the work of its stages. Paths of earlier output are relative to the root.

use std::ops::Range;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Aligned, Folders, Input, System, Table};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StatisticalSettings {
    /// Of the language model.
    pub order: Option<usize>,
    /// A CoNLL-U file for each language that is to be tagged. With any, the model is factored.
    pub tagged: IndexMap<String, PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Statistical {
    /// A task for each language and its CoNLL-U file, which writes a [`crate::tagger_file`].
    Tagger { languages: Vec<(String, PathBuf)>, seed: u64 },
    /// A task for each piece, which writes a file of its name. Reports its number of tokens.
    Align { pieces: Vec<Piece>, seed: u64 },
    /// A task for each language, which writes its [`crate::Monolingual`] files.
    Target { languages: Vec<Target>, order: usize },
    /// A task for each of [`Tables::tasks`].
    Tables { systems: Vec<Tables> },
    /// A task for each system, which writes its weights.
    Tune { systems: Vec<(System, TuningText)>, folders: Folders, rounds: usize, seconds: Option<f64>, seed: u64 },
    /// Writes [`crate::MODEL_FOLDER`].
    Gather { systems: Vec<System>, folders: Folders, weights: PathBuf },
}

/// Shards of a cleaned corpus.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shards {
    pub cleaned: PathBuf,
    pub shards: Range<u32>,
    /// One row in so many of the corpus's first shard is for tuning alone.
    pub tuning_stride: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub name: String,
    pub text: Shards,
    pub taggers: [Option<PathBuf>; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub language: String,
    /// Each with the language's side of it.
    pub texts: Vec<(Shards, usize)>,
    pub lines: u64,
    pub tagger: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tables {
    pub system: System,
    pub pieces: Vec<PathBuf>,
    pub source_side: usize,
}

impl Tables {
    pub fn tasks(systems: &[Self]) -> impl Iterator<Item = (&Self, Table)> {
        systems.iter().flat_map(|tables| tables.system.tables().into_iter().map(move |table| (tables, table)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TuningText {
    Valid(Vec<Aligned>),
    /// The rows that training left out, with the source's side of them.
    LeftOut(Shards, usize),
}

impl Statistical {
    pub fn tasks(&self) -> usize {
        match self {
            Self::Tagger { languages, .. } => languages.len(),
            Self::Align { pieces, .. } => pieces.len(),
            Self::Target { languages, .. } => languages.len(),
            Self::Tables { systems } => Tables::tasks(systems).count(),
            Self::Tune { systems, .. } => systems.len(),
            Self::Gather { .. } => 1,
        }
    }

    pub(crate) fn inputs(&self, task: usize) -> Vec<Input> {
        let text = |text: &Shards| Input::Text(text.cleaned.clone(), text.shards.clone());
        let (texts, files): (Vec<_>, Vec<_>) = match self {
            Self::Tagger { languages, .. } => (Vec::new(), vec![languages[task].1.clone()]),
            Self::Align { pieces, .. } => {
                (vec![text(&pieces[task].text)], pieces[task].taggers.iter().flatten().cloned().collect())
            }
            Self::Target { languages, .. } => {
                let Target { texts, tagger, .. } = &languages[task];
                (texts.iter().map(|(shards, _)| text(shards)).collect(), tagger.iter().cloned().collect())
            }
            Self::Tables { systems } => {
                (Vec::new(), Tables::tasks(systems).nth(task).map(|it| it.0.pieces.clone()).unwrap_or_default())
            }
            Self::Tune { systems, folders, .. } => match &systems[task] {
                (system, TuningText::LeftOut(shards, _)) => (vec![text(shards)], system.files(folders)),
                (system, TuningText::Valid(sets)) => {
                    let valid = sets.iter().flat_map(Aligned::values).cloned();
                    (Vec::new(), valid.chain(system.files(folders)).collect())
                }
            },
            Self::Gather { systems, folders, weights } => {
                (Vec::new(), systems.iter().flat_map(|system| system.tuned_files(folders, weights)).collect())
            }
        };
        texts.into_iter().chain(files.into_iter().map(Input::File)).collect()
    }

    pub(crate) fn files_mut(&mut self) -> Vec<&mut PathBuf> {
        match self {
            Self::Tagger { languages, .. } => languages.iter_mut().map(|(_, file)| file).collect(),
            Self::Tune { systems, .. } => {
                let sets = systems.iter_mut().filter_map(|(_, text)| match text {
                    TuningText::Valid(sets) => Some(sets),
                    TuningText::LeftOut(..) => None,
                });
                sets.flatten().flat_map(Aligned::values_mut).collect()
            }
            _ => Vec::new(),
        }
    }
}

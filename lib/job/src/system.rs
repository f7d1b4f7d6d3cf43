//! The files of a statistical system, which several stages write and one model folder gathers.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// One direction of a statistical model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct System {
    pub from: String,
    pub to: String,
    /// A phrase table is divided into this many files, by a hash of the source phrase.
    pub parts: u32,
    /// Whether the source and the target have a tagger.
    pub tagged: [bool; 2],
    /// Its tables came from another tool, so its text is split at spaces alone and keeps its case.
    pub imported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Table {
    Phrases(u32),
    Lemmas(u32),
    /// Which tag is translated as which.
    TagPairs,
}

/// What is learned from one language's text alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Monolingual {
    Words,
    Casing,
    Tags,
    Morphology,
}

impl Monolingual {
    pub fn file(self, language: &str) -> String {
        let kind = match self {
            Self::Words => "words",
            Self::Casing => "casing",
            Self::Tags => "tags",
            Self::Morphology => "morphology",
        };
        format!("{language}.{kind}")
    }
}

pub fn tagger_file(language: &str) -> String {
    format!("{language}.tagger")
}

impl System {
    pub fn is_factored(&self) -> bool {
        self.tagged.contains(&true)
    }

    pub fn tables(&self) -> Vec<Table> {
        let lemmas = (0..self.parts).map(Table::Lemmas).filter(|_| self.is_factored());
        let tag_pairs = (self.tagged == [true; 2]).then_some(Table::TagPairs);
        (0..self.parts).map(Table::Phrases).chain(lemmas).chain(tag_pairs).collect()
    }

    pub fn table_file(&self, table: Table) -> String {
        let Self { from, to, .. } = self;
        match table {
            Table::Phrases(part) => format!("{from}.{to}.phrases-{part}"),
            Table::Lemmas(part) => format!("{from}.{to}.lemmas-{part}"),
            Table::TagPairs => format!("{from}.{to}.tag-pairs"),
        }
    }

    pub fn weights_file(&self) -> String {
        format!("{}.{}.weights.json", self.from, self.to)
    }

    pub fn tuned_files(&self, folders: &Folders, weights: &Path) -> Vec<PathBuf> {
        self.files(folders).into_iter().chain([weights.join(self.weights_file())]).collect()
    }

    /// All but its weights.
    pub fn files(&self, folders: &Folders) -> Vec<PathBuf> {
        let (cased, tagged) = (!self.imported, self.tagged[1]);
        let target = [
            (Monolingual::Words, true),
            (Monolingual::Casing, cased),
            (Monolingual::Tags, tagged),
            (Monolingual::Morphology, tagged),
        ];
        let target = target.into_iter().filter(|(_, has)| *has).map(|(kind, _)| kind.file(&self.to));
        let tables = self.tables().into_iter().map(|table| folders.tables.join(self.table_file(table)));
        let tagger = self.tagged[0].then(|| folders.taggers.join(tagger_file(&self.from)));
        target.map(|name| folders.targets.join(name)).chain(tables).chain(tagger).collect()
    }
}

/// The tokens of both sides for each part of a table, which bounds the memory that estimating it takes.
pub const PART_TOKENS: u64 = 8_000_000;
/// Rounds of tuning, unless a job has `steps`.
pub const TUNING_ROUNDS: usize = 6;

/// Where the files of each kind lie.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Folders {
    pub taggers: PathBuf,
    pub targets: PathBuf,
    pub tables: PathBuf,
}

impl Folders {
    /// The default is a model's own folder.
    pub fn under(&self, root: &Path) -> Self {
        Self { taggers: root.join(&self.taggers), targets: root.join(&self.targets), tables: root.join(&self.tables) }
    }
}

//! How good a run is: its scores, its standing among others, and a page that shows it all.

mod comparison;
mod evaluation;
mod history;
mod page;
mod run;
mod texts;

use std::fmt;
use std::path::Path;

use anyhow::Result;
use patois_score::{Scorer, Settings, Tokenisation};
use serde::{Deserialize, Serialize};

pub use comparison::{Basis, Comparison, System};
pub use evaluation::Evaluation;
pub use page::Page;
pub use run::Run;
pub use texts::{HeldOut, Texts};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Direction {
    pub from: String,
    pub to: String,
}

impl Direction {
    fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone() }
    }

    fn list(directions: &[Self]) -> String {
        Vec::from_iter(directions.iter().map(Self::to_string)).join(", ")
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} to {}", self.from, self.to)
    }
}

/// The one way in which this crate uses a model, of whatever kind.
pub trait Translator {
    fn beam(&self) -> usize;

    /// A line for each line.
    fn translate(&self, run: &Path, direction: &Direction, lines: &[String]) -> Result<Vec<String>>;
}

#[derive(Clone, Copy)]
pub struct Scoring {
    pub lowercase: bool,
    /// By default, the one that suits the language.
    pub tokenisation: Option<Tokenisation>,
}

impl Scoring {
    pub fn scorer<'a>(self, references: &'a [Vec<String>], language: Option<&str>) -> Scorer<'a> {
        let tokenisation = self.tokenisation.or(language.map(Tokenisation::of_language)).unwrap_or_default();
        Scorer::new(
            references.iter().map(Vec::as_slice).collect(),
            Settings { lowercase: self.lowercase, tokenisation },
        )
    }
}

//! Statistical models: their folder, their stages, and Moses's formats.

mod moses;
mod stages;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use patois_job::{Folders, System};
use patois_smt::{Translator, Weights};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::checkpoint::Checkpoint;
use crate::translate::output::{Candidate, Lines, Translates};
pub use moses::{export, import};
pub use stages::run;

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub directions: BTreeSet<(String, String)>,
    pub systems: Vec<System>,
}

impl Manifest {
    fn new(systems: Vec<System>) -> Self {
        Self { directions: systems.iter().map(|system| (system.from.clone(), system.to.clone())).collect(), systems }
    }
}

/// One direction, and how widely it is searched.
pub struct Model {
    translator: Translator,
    weights: Weights,
    beam: usize,
}

impl Model {
    pub fn load(folder: &Path, [from, to]: [&str; 2], beam: usize) -> Result<Self> {
        let checkpoint = Checkpoint::<Manifest>::open_as(folder)?;
        let systems = &checkpoint.manifest.systems;
        let system = systems.iter().find(|system| system.from == from && system.to == to).with_context(|| {
            let trained = Vec::from_iter(systems.iter().map(|system| format!("{} to {}", system.from, system.to)));
            format!("the model was not trained from {from} to {to}; it translates {}", trained.join(", "))
        })?;
        let names = system.files(&Folders::default());
        names.par_iter().try_for_each(|name| checkpoint.file(&name.to_string_lossy()).map(drop))?;
        let weights = Weights::load(&checkpoint.file(&system.weights_file())?)?;
        Ok(Self { translator: Translator::open(system, &Folders::default().under(folder))?, weights, beam })
    }

    pub fn translate(&self, lines: &[String]) -> Vec<String> {
        self.candidates(lines, 1).into_iter().flatten().map(|candidate| candidate.text).collect()
    }

    fn candidates(&self, lines: &[String], count: usize) -> Vec<Vec<Candidate>> {
        let list = |line: &String| self.translator.translate(line, &self.weights, self.beam, count).into_iter();
        lines
            .par_iter()
            .map(|line| list(line).map(|it| Candidate { text: it.text, score: it.score }).collect())
            .collect()
    }
}

impl Translates for Model {
    fn best(&mut self, lines: &Lines) -> Result<Vec<String>> {
        Ok(self.translate(&lines.texts))
    }

    fn list(&mut self, lines: &Lines, count: usize) -> Result<Vec<Vec<Candidate>>> {
        Ok(self.candidates(&lines.texts, count))
    }
}

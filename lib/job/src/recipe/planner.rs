//! Replays a recipe against the stages that have finished.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Finished, Job, Mode, Stage, Submission, Work};

/// Raised whenever a stage would give another result from the same settings, so that old output is not reused.
const STAGE_VERSION: u32 = 3;

pub enum Halt {
    Next(Box<Stage>),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

pub type Planned<T> = Result<T, Halt>;

pub struct Planner<'a> {
    submission: &'a Submission,
    job: &'a Job,
    finished: &'a [Finished],
    passed: usize,
}

impl<'a> Planner<'a> {
    pub fn new(submission: &'a Submission, finished: &'a [Finished]) -> Self {
        Self { submission, job: &submission.job, finished, passed: 0 }
    }

    /// Plans by the settings of `job` in place of the submitted one's.
    pub fn following(self, job: &'a Job) -> Self {
        Self { job, ..self }
    }

    pub fn submission(&self) -> &'a Submission {
        self.submission
    }

    pub fn job(&self) -> &'a Job {
        self.job
    }

    pub fn held_out(&self) -> Vec<u64> {
        self.submission.held_out.clone()
    }

    pub fn passed(&self) -> &'a [Finished] {
        &self.finished[..self.passed]
    }

    /// The stage's folder and reports if it has finished; otherwise the recipe halts on it.
    pub fn run<R: DeserializeOwned>(&mut self, name: &str, mode: Mode, work: Work) -> Planned<(PathBuf, Vec<R>)> {
        let Some(finished) = self.finished.get(self.passed) else {
            let key = self.key(name, &work)?;
            return Err(Halt::Next(Box::new(Stage { name: name.to_owned(), key, mode, work })));
        };
        if finished.stage.name != name {
            let found = &finished.stage.name;
            return Err(anyhow!("the job ran `{found}` where this Patois plans `{name}`; submit it again").into());
        }
        self.passed += 1;
        let reports = finished.outputs.iter().map(R::deserialize).collect::<Result<_, _>>();
        Ok((finished.stage.folder(), reports.with_context(|| format!("cannot read the result of `{name}`"))?))
    }

    /// [`Self::run`] for a stage with one report.
    pub fn run_one<R: DeserializeOwned>(&mut self, name: &str, mode: Mode, work: Work) -> Planned<(PathBuf, R)> {
        let (folder, mut reports) = self.run(name, mode, work)?;
        Ok((folder, reports.pop().with_context(|| format!("`{name}` finished without a result"))?))
    }

    fn key(&self, name: &str, work: &Work) -> anyhow::Result<String> {
        let mut work = serde_json::to_value(work)?;
        self.name_files_by_content(&mut work);
        Ok(format!("{:016x}", xxh3_64(format!("{STAGE_VERSION} {name} {work}").as_bytes())))
    }

    fn name_files_by_content(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Some(digest) = self.submission.digests.get(Path::new(text)) {
                    text.clone_from(digest);
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.name_files_by_content(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.name_files_by_content(field)),
            _ => {}
        }
    }
}

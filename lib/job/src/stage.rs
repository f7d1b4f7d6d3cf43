//! A job as its runner sees it: stages that follow one another, each stored under a hash of what made it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Job, Length, Work};

/// A checked job, with absolute paths that the workers can read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub job: Job,
    /// A hash of the content of every file that the job names. Stage keys use it, never the path.
    pub digests: BTreeMap<PathBuf, String>,
    /// The sorted hashes of the validation and test lines that the training text has too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_out: Vec<u64>,
    /// The [`crate::START_FILES`] of the job's `init_from`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<[PathBuf; 3]>,
    /// The lengths at which this work has finished before, and from which it carries on. The coordinator finds them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Length>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    /// Hashes the stage's version, settings and inputs; never the worker count, nor a gang's steps.
    pub key: String,
    pub mode: Mode,
    pub work: Work,
}

impl Stage {
    /// Relative to the storage root.
    pub fn folder(&self) -> PathBuf {
        PathBuf::from("stages").join(format!("{}-{}", self.name, self.key))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Independent tasks, numbered from 0, that may run anywhere and more than once.
    Map { tasks: u32 },
    /// Trainers in one collective group. It may carry on from any checkpoint of the same key up to `steps`.
    Gang { steps: u64 },
    /// One task that writes into the run's own folder, so its result is never reused.
    Publish,
}

/// A stage that ran to its end. It stands for any later stage of the same key and mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub stage: Stage,
    /// One for each task, in order; a gang has rank 0's alone.
    pub outputs: Vec<serde_json::Value>,
    /// Wall time spent running it.
    pub seconds: f64,
}

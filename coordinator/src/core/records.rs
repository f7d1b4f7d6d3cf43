//! What must survive the coordinator.

use std::collections::BTreeSet;

use patois_job::{Stage, Submission};
use patois_proto::Status;
use patois_proto::trainer::Checkpoint;
use serde::{Deserialize, Serialize};

const KEPT_CHECKPOINTS: usize = 2;

pub const DRAINED_KEY: &str = "cluster/drained";

/// What a leader reads at its election.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    pub jobs: Vec<JobRecord>,
    pub drained: BTreeSet<String>,
}

/// Written when a job's state changes. Its finished stages can be large, so they lie on storage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    /// Its place among the jobs of its priority.
    pub order: u64,
    /// When it ended, on the core's clock.
    pub ended: Option<f64>,
    pub submission: Submission,
    pub status: Status,
}

impl JobRecord {
    pub const PREFIX: &str = "jobs/";

    pub fn key(id: &str) -> String {
        format!("{}{id}", Self::PREFIX)
    }
}

/// The gangs of one stage folder, whichever jobs they served.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StageRecord {
    /// The latest that may have been announced.
    pub generation: u64,
    /// State from before this generation has been superseded, and is never taken up again.
    pub oldest: u64,
    /// In order of commitment.
    pub checkpoints: Vec<Committed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Committed {
    pub checkpoint: Checkpoint,
    /// How long the stage had run by then.
    pub seconds: f64,
}

/// A finished task of an unfinished map.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptTask {
    pub output: serde_json::Value,
    /// How long the stage had run by then.
    pub seconds: f64,
}

impl StageRecord {
    pub fn key(stage: &Stage) -> String {
        format!("stages/{}-{}", stage.name, stage.key)
    }

    /// Those from which a gang of `steps` can carry on, newest first.
    pub fn resumable(&self, steps: u64) -> Vec<&Committed> {
        let mut found: Vec<_> = self.checkpoints.iter().filter(|entry| entry.checkpoint.step <= steps).collect();
        found.sort_by_key(|entry| std::cmp::Reverse((entry.checkpoint.step, entry.checkpoint.generation)));
        found
    }

    /// Drops all that may hold the weights with which step `diverged` failed, but for the ends of shorter runs.
    pub(super) fn roll_back(&mut self, diverged: u64, steps: u64) {
        let is_tainted = |step: u64| step + 1 >= diverged && step <= steps;
        self.checkpoints.retain(|Committed { checkpoint, .. }| checkpoint.last || !is_tainted(checkpoint.step));
        self.oldest = self.generation + 1;
    }

    /// Keeps the last two, every one at which a stage ended, and those past `steps`, which are a longer run's.
    pub(super) fn commit(&mut self, new: Committed, steps: u64) {
        self.checkpoints.retain(|entry| entry.checkpoint.folder != new.checkpoint.folder);
        self.oldest = self.oldest.max(new.checkpoint.generation);
        self.checkpoints.push(new);
        let mut remaining = self.resumable(steps).len();
        self.checkpoints.retain(|Committed { checkpoint, .. }| {
            if checkpoint.step > steps {
                return true;
            }
            remaining -= 1;
            checkpoint.last || remaining < KEPT_CHECKPOINTS
        });
    }
}

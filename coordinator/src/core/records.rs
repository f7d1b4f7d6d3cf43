//! What must survive the coordinator.

use patois_job::{Stage, Submission};
use patois_proto::Status;
use patois_proto::trainer::Checkpoint;
use serde::{Deserialize, Serialize};

const KEPT_CHECKPOINTS: usize = 2;

/// Written when a job arrives, starts and ends. Its finished stages can be large, so they lie on storage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    /// Its place in the queue.
    pub order: u64,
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

    /// Keeps the last two, every one at which a stage ended, and those past `steps`, which are a longer run's.
    pub(super) fn commit(&mut self, new: Committed, steps: u64) {
        self.checkpoints.retain(|entry| entry.checkpoint.folder != new.checkpoint.folder);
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

//! The store and the storage folder, which outlive every process.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use patois_coordinator::core::{Committed, JobRecord, KeptTask, StageRecord, Survey};
use patois_job::{Finished, Stage};
use patois_proto::trainer::Checkpoint;

/// Its maps are by a stage's key, but for `jobs`.
#[derive(Default)]
pub struct Disk {
    pub jobs: BTreeMap<String, JobRecord>,
    pub drained: BTreeSet<String>,
    pub records: BTreeMap<String, StageRecord>,
    pub tasks: BTreeMap<String, BTreeMap<u32, KeptTask>>,
    pub finished: Vec<Finished>,
    /// All that are whole, committed or not.
    pub checkpoints: BTreeMap<String, Vec<Checkpoint>>,
    /// Folders of checkpoints that do not open.
    pub damaged: BTreeSet<PathBuf>,
    /// For trainers.
    pub is_full: bool,
}

pub fn checkpoint(stage: &Stage, step: u64, generation: u64, last: bool) -> Checkpoint {
    Checkpoint { folder: stage.folder().join(format!("checkpoints/{step}-g{generation}")), step, generation, last }
}

fn age(checkpoint: &Checkpoint) -> (u64, u64) {
    (checkpoint.generation, checkpoint.step)
}

impl Disk {
    pub fn finished(&self, stage: &Stage) -> Option<&Finished> {
        self.finished.iter().find(|finished| finished.stage == *stage)
    }

    pub fn whole(&self, key: &str) -> &[Checkpoint] {
        self.checkpoints.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn generation(&self, key: &str) -> u64 {
        self.records.get(key).map_or(0, |record| record.generation)
    }

    pub fn committed_steps(&self, key: &str) -> Vec<u64> {
        self.records[key].checkpoints.iter().map(|entry| entry.checkpoint.step).collect()
    }

    /// As `Storage::survey` does, it also counts what the latest generation wrote while it had no leader.
    pub fn survey(&self, stage: &Stage) -> Survey {
        if let Some(finished) = self.finished(stage) {
            return Survey { finished: Some(finished.clone()), ..Survey::default() };
        }
        let mut record = self.records.get(&stage.key).cloned().unwrap_or_default();
        let newest = record.checkpoints.iter().map(|entry| age(&entry.checkpoint)).max().unwrap_or_default();
        let first = (record.generation.max(record.oldest), 0).max(newest);
        let untold = self.whole(&stage.key).iter().filter(|checkpoint| age(checkpoint) > first);
        record.checkpoints.extend(untold.map(|checkpoint| Committed { checkpoint: checkpoint.clone(), seconds: 0.0 }));
        Survey { finished: None, record, tasks: self.tasks.get(&stage.key).cloned().unwrap_or_default() }
    }

    pub fn commit(&mut self, key: String, record: StageRecord) {
        let newest = age(&record.checkpoints.last().unwrap().checkpoint);
        self.checkpoints.entry(key.clone()).or_default().retain(|whole| {
            whole.last || age(whole) >= newest || record.checkpoints.iter().any(|entry| entry.checkpoint == *whole)
        });
        self.records.insert(key, record);
    }
}

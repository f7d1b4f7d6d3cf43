//! `patois gc`: what on storage no job needs. Runs' folders, and stages that no known job has used, are never touched.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use patois_job::{Mode, Stage};
use patois_proto::cluster::{Collected, Removed};

use crate::Storage;
use crate::core::{JobRecord, Planner, StageRecord};
use crate::storage::size_of_tree;

/// Where trainers fill a checkpoint's folder.
const DRAFTS: &str = "drafts";

#[derive(Default)]
pub struct Garbage {
    pub collected: Collected,
    /// Keys in the store, of stages that go whole,
    pub dropped: BTreeSet<String>,
    /// and of those that keep only the checkpoints at which they ended.
    pub thinned: BTreeSet<String>,
}

impl Garbage {
    /// Jobs that ended before the given time are forgotten.
    pub fn find(storage: &Storage, planner: Planner, jobs: &[JobRecord], ended_before: Option<f64>) -> Result<Self> {
        let (old, kept): (Vec<_>, Vec<_>) =
            jobs.iter().partition(|job| job.ended.zip(ended_before).is_some_and(|(ended, limit)| ended <= limit));
        let (mut finished, mut unfinished) = (Vec::new(), BTreeSet::new());
        for job in &kept {
            let (done, next) = storage.trail(planner, &job.submission)?;
            finished.extend(done.into_iter().map(|done| done.stage));
            unfinished.extend(next.as_ref().map(Stage::folder));
        }
        let used = BTreeSet::from_iter(finished.iter().map(Stage::folder).chain(unfinished.iter().cloned()));
        let uploads = BTreeSet::from_iter(kept.iter().flat_map(|job| job.submission.job.files()));

        let (mut garbage, mut paths) = (Self::default(), BTreeSet::<PathBuf>::new());
        for job in old {
            garbage.collected.forgotten.push(job.status.id.clone());
            paths.extend(job.submission.job.files().into_iter().filter(|file| !uploads.contains(file)));
            let (done, next) = storage.trail(planner, &job.submission)?;
            for stage in done.into_iter().map(|done| done.stage).chain(next) {
                if !used.contains(&stage.folder()) {
                    garbage.dropped.insert(StageRecord::key(&stage));
                    paths.insert(stage.folder());
                }
            }
        }
        for stage in finished {
            let is_gang = matches!(stage.mode, Mode::Gang { .. });
            if is_gang && !unfinished.contains(&stage.folder()) && garbage.thinned.insert(StageRecord::key(&stage)) {
                let checkpoints =
                    storage.checkpoints(&stage.folder())?.into_iter().filter(|checkpoint| !checkpoint.last);
                paths.extend(checkpoints.map(|checkpoint| checkpoint.folder).chain([stage.folder().join(DRAFTS)]));
            }
        }
        let sized = paths
            .into_iter()
            .map(|path| storage.root().join(path))
            .map(|path| Removed { bytes: size_of_tree(&path), path });
        garbage.collected.removed = sized.filter(|removed| removed.bytes > 0).collect();
        Ok(garbage)
    }

    pub fn remove(self) -> Result<Collected> {
        for Removed { path, .. } in &self.collected.removed {
            let failed = || format!("cannot remove {}", path.display());
            // Moved aside first, so that a half-removed folder is never taken for a whole one.
            let bin = tempfile::tempdir_in(path.parent().unwrap_or(path)).with_context(failed)?;
            fs::rename(path, bin.path().join("garbage")).and_then(|()| bin.close()).with_context(failed)?;
        }
        Ok(self.collected)
    }
}

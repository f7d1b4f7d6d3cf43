//! `patois gc`: what on storage no job needs. Runs' folders, and stages that no known job has used, are never touched.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use patois_job::{DRAFTS_FOLDER as DRAFTS, Mode, Stage};
use patois_proto::cluster::{Collected, Removed};

use crate::Storage;
use crate::core::{JobRecord, Planner, StageRecord};
use crate::transfer::as_upload;

pub struct Garbage {
    storage: Storage,
    pub collected: Collected,
    /// Keys in the store, of stages that go whole,
    pub dropped: BTreeSet<String>,
    /// and of those that keep only the checkpoints at which they ended.
    pub thinned: BTreeSet<String>,
    uploads: BTreeSet<PathBuf>,
    folders: BTreeSet<PathBuf>,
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
        let uploads_of = |job: &&JobRecord| {
            Vec::from_iter(job.submission.files().iter().filter_map(|file| as_upload(storage, file)))
        };
        let needed = BTreeSet::from_iter(kept.iter().flat_map(uploads_of));
        let uploads = BTreeSet::from_iter(old.iter().flat_map(uploads_of).filter(|upload| !needed.contains(upload)));

        let (mut collected, mut folders) = (Collected::default(), BTreeSet::new());
        let (mut dropped, mut thinned) = (BTreeSet::new(), BTreeSet::new());
        for job in old {
            collected.forgotten.push(job.status.id.clone());
            let (done, next) = storage.trail(planner, &job.submission)?;
            for stage in done.into_iter().map(|done| done.stage).chain(next) {
                if !used.contains(&stage.folder()) {
                    dropped.insert(StageRecord::key(&stage));
                    folders.insert(stage.folder());
                }
            }
        }
        for stage in finished {
            let is_gang = matches!(stage.mode, Mode::Gang { .. });
            if is_gang && !unfinished.contains(&stage.folder()) && thinned.insert(StageRecord::key(&stage)) {
                for checkpoint in storage.checkpoints(&stage.folder())?.iter().filter(|checkpoint| !checkpoint.last) {
                    folders.insert(checkpoint.folder.strip_prefix(storage.root())?.into());
                }
                folders.insert(stage.folder().join(DRAFTS));
            }
        }
        for path in folders.iter().chain(&uploads) {
            let bytes = match uploads.contains(path) {
                true => storage.medium.size(path)?.unwrap_or(0),
                false => storage.medium.files(path)?.iter().map(|(_, bytes)| bytes).sum(),
            };
            collected.removed.extend((bytes > 0).then(|| Removed { bytes, path: storage.root().join(path) }));
        }
        Ok(Self { storage: storage.clone(), collected, dropped, thinned, uploads, folders })
    }

    pub fn remove(self) -> Result<Collected> {
        self.folders.iter().try_for_each(|folder| self.storage.remove_folder(folder))?;
        self.uploads.iter().try_for_each(|upload| self.storage.medium.remove(upload))?;
        Ok(self.collected)
    }
}

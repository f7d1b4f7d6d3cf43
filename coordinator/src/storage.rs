//! The root, as far as the coordinator reads and writes it. Paths are relative to it, and every call blocks.

mod earlier;
mod folder;
mod logs;
mod medium;
mod remote;
mod stages;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use patois_bucket::{Bucket, is_url};
use patois_proto::cluster::StoredCheckpoint;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::versioned::{decode, encode, names_in};
use folder::Folder;
use medium::Medium;
use remote::Remote;

const HISTORY: &str = "history.json";

#[derive(Clone, Debug)]
pub struct Storage {
    /// An absolute path or a URL.
    root: PathBuf,
    single_run: bool,
    pub(crate) medium: Arc<dyn Medium>,
}

/// Those of every stage in a run's folder, in order of writing.
pub fn checkpoints_of_run(run: &Path) -> Result<Vec<StoredCheckpoint>> {
    let storage = Storage::in_folder(std::path::absolute(run)?, true);
    let mut all = Vec::new();
    for stage in names_in(&run.join("stages")).with_context(|| format!("cannot read {}", run.display()))? {
        all.extend(storage.checkpoints(&Path::new("stages").join(stage))?);
    }
    all.sort_by_cached_key(|checkpoint| fs::metadata(&checkpoint.folder).and_then(|folder| folder.modified()).ok());
    Ok(all)
}

impl Storage {
    /// A folder or `s3://BUCKET/PREFIX`. Each job has its own folder under `runs/`.
    pub fn cluster(root: &Path) -> Result<Self> {
        let is_mistyped = !is_url(root) && root.to_string_lossy().to_lowercase().starts_with("s3:");
        ensure!(!is_mistyped, "write --root as s3://BUCKET/PREFIX, with two slashes");
        if is_url(root) { Remote::connect(root).map(Self::in_bucket) } else { Self::open(root, false) }
    }

    /// The root is a folder, and itself the run's.
    pub fn single_run(root: &Path) -> Result<Self> {
        Self::open(root, true)
    }

    fn open(root: &Path, single_run: bool) -> Result<Self> {
        let usable = fs::create_dir_all(root).and_then(|()| tempfile::tempfile_in(root)).and(root.canonicalize());
        let root = usable.with_context(|| format!("cannot write in the folder {}", root.display()))?;
        ensure!(root.to_str().is_some(), "the path {} is not UTF-8; choose another folder", root.display());
        Ok(Self::in_folder(root, single_run))
    }

    fn in_folder(root: PathBuf, single_run: bool) -> Self {
        Self { medium: Arc::new(Folder(root.clone())), root, single_run }
    }

    fn in_bucket(bucket: Bucket) -> Self {
        Self { root: bucket.url().into(), single_run: false, medium: Arc::new(Remote::new(bucket)) }
    }

    pub fn location(&self) -> String {
        self.root.display().to_string()
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn is_bucket(&self) -> bool {
        is_url(&self.root)
    }

    pub(crate) fn run(&self, job: &str) -> PathBuf {
        if self.single_run { PathBuf::new() } else { Path::new("runs").join(job) }
    }

    /// The root and the job's own folder, as workers are told them.
    pub fn assignment_paths(&self, job: &str) -> (PathBuf, PathBuf) {
        (self.root.clone(), if self.single_run { self.root.clone() } else { self.root.join(self.run(job)) })
    }

    /// Whether workers can write in the job's own folder. In a bucket, nothing need be made for that.
    pub fn has_run(&self, job: &str) -> bool {
        self.is_bucket() || self.root.join(self.run(job)).is_dir()
    }

    pub(crate) fn history<T: DeserializeOwned>(&self, job: &str) -> Result<Option<T>> {
        self.read(&self.run(job).join(HISTORY))
    }

    /// A single run has no page that would show it.
    pub(crate) fn keep_history(&self, job: &str, history: &impl Serialize) -> Result<()> {
        if self.single_run { Ok(()) } else { self.write(&self.run(job).join(HISTORY), history) }
    }

    fn read<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        self.medium.read(path)?.map(|bytes| decode(&bytes, &self.root.join(path).display().to_string())).transpose()
    }

    fn write(&self, path: &Path, value: &impl Serialize) -> Result<()> {
        let mut draft = self.medium.draft(path)?;
        draft.write(&encode(value)?)?;
        draft.finish()
    }
}

#[cfg(test)]
pub(crate) mod tests;

//! One assignment's folder, which stands for the root. Links in it are inputs, and files are outputs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use patois_bucket::{Bucket, Object, PART_BYTES};
use patois_job::MANIFEST_FILE;
use patois_proto::trainer::{Assignment, Fault, Report, Role};
use tokio::fs;
use tokio::io::AsyncReadExt;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::shelf::{Cached, Shelf};
use super::{Cache, FILES_AT_ONCE, PAUSE, Tell, locked, note, patiently};

/// Removed when dropped.
pub struct Desk {
    cache: Cache,
    bucket: Bucket,
    folder: PathBuf,
    /// Relative to the root.
    pub(super) run: PathBuf,
    inputs: Vec<Arc<Cached>>,
    /// Of an outage, since a folder last got through.
    complained: AtomicBool,
}

impl Desk {
    pub(super) async fn lay(
        cache: Cache,
        shelf: &Arc<Shelf>,
        bucket: &Bucket,
        assignment: &Assignment,
        mut objects: Vec<Object>,
        tell: &Tell,
    ) -> Result<Self> {
        objects.sort_by(|a, b| a.path.cmp(&b.path));
        objects.dedup_by(|a, b| a.path == b.path);
        let inputs = reserve(shelf, bucket.url(), &objects, tell).await?;
        let run = assignment.run.strip_prefix(&assignment.root)?.into();
        let folder = shelf.new_desk().context("cannot write in the worker's --cache")?.keep();
        let desk = Self { cache, bucket: bucket.clone(), folder, run, inputs, complained: false.into() };
        fs::create_dir_all(desk.folder.join(&desk.run)).await?;
        let links = Vec::from_iter(objects.iter().zip(&desk.inputs).map(|(object, copy)| desk.link(object, copy)));
        stream::iter(links).buffer_unordered(FILES_AT_ONCE).try_collect::<()>().await?;
        Ok(desk)
    }

    async fn link(&self, object: &Object, copy: &Cached) -> Result<()> {
        let Some(file) = copy.fill(&self.bucket, object, &self.folder).await? else { return Ok(()) };
        let link = self.folder.join(&object.path);
        fs::create_dir_all(link.parent().unwrap_or(&self.folder)).await?;
        fs::symlink(file, &link).await.with_context(|| format!("cannot write {}", link.display()))
    }

    /// The assignment as the trainer gets it.
    pub fn localise(&self, mut assignment: Assignment) -> Assignment {
        for file in assignment.stage.work.files_mut() {
            *file = self.folder.join(file.strip_prefix(&assignment.root).unwrap_or(file));
        }
        if let Role::Member(member) = &mut assignment.role {
            member.resume.truncate(1);
        }
        Assignment { root: self.folder.clone(), run: self.folder.join(&self.run), ..assignment }
    }

    /// The report with the bucket's paths, which mean something to its readers.
    pub(super) fn publicise(&self, mut report: Report) -> Report {
        if let Report::Log { line: text } | Report::Failed { cause: text, .. } = &mut report {
            *text = text.replace(&*self.folder.to_string_lossy(), &self.bucket.url().to_string_lossy());
        }
        if let Report::Failed { fault: Fault::Damaged(path), .. } = &mut report {
            *path = self.bucket.url().join(path.strip_prefix(&self.folder).unwrap_or(path));
        }
        report
    }

    /// Says whether there were any. Either way, the bucket is asked before the inputs are used again.
    pub(super) async fn drop_damaged_inputs(&self) -> bool {
        locked(&self.cache.0.listings).clear();
        let mut any = false;
        for copy in &self.inputs {
            any |= copy.drop_if_damaged().await;
        }
        any
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.folder.join(path).exists()
    }

    /// Uploads the outputs under a folder, manifests last.
    pub(super) async fn send_folder(&self, folder: &Path, tell: &Tell) -> Result<()> {
        let (desk, folder) = (self.folder.clone(), folder.to_owned());
        let outputs = spawn_blocking(move || outputs(&desk, &folder)).await??;
        let (manifests, rest): (Vec<_>, Vec<_>) = outputs.into_iter().partition(|path| path.ends_with(MANIFEST_FILE));
        for files in [rest, manifests] {
            let uploads = Vec::from_iter(files.iter().map(|file| self.send(file, file, tell)));
            stream::iter(uploads).buffer_unordered(FILES_AT_ONCE).try_collect::<()>().await?;
        }
        self.complained.store(false, Relaxed);
        Ok(())
    }

    pub(super) async fn send(&self, from: &Path, to: &Path, tell: &Tell) -> Result<()> {
        let path = self.folder.join(from);
        let attempt = || async {
            let unreadable = || format!("cannot read {}", path.display());
            let (mut file, mut upload) =
                (fs::File::open(&path).await.with_context(unreadable)?, self.bucket.upload(to));
            let mut chunk = vec![0; PART_BYTES / 4];
            while let length @ 1.. = file.read(&mut chunk).await.with_context(unreadable)? {
                upload.write(&chunk[..length]).await?;
            }
            upload.finish().await
        };
        patiently(tell, &self.complained, attempt).await
    }

    pub(super) fn discard(&self, folder: &Path) {
        remove_aside(self.folder.join(folder));
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        remove_aside(self.folder.clone());
    }
}

/// What stays behind goes when a worker next takes this cache.
fn remove_aside(folder: PathBuf) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn_blocking(move || std::fs::remove_dir_all(folder));
    }
}

async fn reserve(shelf: &Arc<Shelf>, root: &Path, objects: &[Object], tell: &Tell) -> Result<Vec<Arc<Cached>>> {
    let mut complained = false;
    loop {
        let (shelf, root, objects) = (shelf.clone(), root.to_owned(), objects.to_vec());
        if let Some(copies) = spawn_blocking(move || shelf.reserve(&root, &objects)).await?? {
            return Ok(copies);
        }
        if !std::mem::replace(&mut complained, true) {
            note(tell, "waiting for room that other work holds in the cache; a larger --cache-size avoids that".into());
        }
        sleep(PAUSE).await;
    }
}

/// Relative to the desk. Hidden files are drafts.
fn outputs(desk: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(desk.join(folder)).min_depth(1).into_iter().filter_entry(is_shown) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push(entry.path().strip_prefix(desk)?.into());
        }
    }
    Ok(files)
}

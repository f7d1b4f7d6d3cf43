//! The client's end of uploads and downloads.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use patois_job::Submission;
use patois_proto::rpc::{FileName, JobId, UploadPart, download_part, upload_part};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use xxhash_rust::xxh3::Xxh3;

use super::{Rpc, plain};
use crate::transfer::{inputs, is_plain, read_chunk};
use crate::versioned::{blocking, present};

/// The same submission, naming the cluster's copies of its files.
pub async fn upload_inputs(rpc: &mut Rpc, submission: &Submission) -> Result<Submission> {
    let (mut job, mut digests) = (submission.job.clone(), BTreeMap::new());
    for path in inputs(&mut job.data).collect::<Vec<_>>() {
        let digest = submission.digests.get(path).with_context(|| format!("{} has no digest", path.display()))?;
        let extension = path.extension().and_then(|extension| extension.to_str()).filter(|text| is_plain(text));
        let name = FileName { digest: digest.clone(), extension: extension.unwrap_or_default().into() };
        let mut location = rpc.locate(name.clone()).await.map_err(plain)?.into_inner().path;
        if location.is_empty() {
            location = upload(rpc, path, name).await.with_context(|| format!("cannot upload {}", path.display()))?;
        }
        *path = PathBuf::from(location);
        digests.insert(path.clone(), digest.clone());
    }
    Ok(Submission { job, digests })
}

async fn upload(rpc: &mut Rpc, path: &Path, name: FileName) -> Result<String> {
    use upload_part::Part;
    let mut file = File::open(path)?;
    let (sender, parts) = mpsc::channel(4);
    let read = blocking(move || {
        // If the call has failed, its own error is the one to show.
        let send = |part| sender.blocking_send(UploadPart { part: Some(part) }).is_ok();
        let mut hash = Xxh3::new();
        let mut open = send(Part::Name(name));
        while open && let Some(chunk) = read_chunk(&mut file)? {
            hash.update(&chunk);
            open = send(Part::Data(chunk));
        }
        send(Part::Checksum(hash.digest()));
        std::io::Result::Ok(())
    });
    let (read, stored) = tokio::join!(read, rpc.upload(ReceiverStream::new(parts)));
    read?;
    Ok(stored.map_err(plain)?.into_inner().path)
}

/// Files arrive in a hidden folder, so a download that fails leaves `run` empty for the next.
pub async fn download(rpc: &mut Rpc, id: &str, run: &Path) -> Result<()> {
    let unusable = || format!("cannot write in {}; name a new or empty folder", run.display());
    let taken = present(fs::read_dir(run)).with_context(unusable)?.is_some_and(|mut entries| entries.next().is_some());
    ensure!(!taken, "{} is not empty, and nothing is overwritten; name a new or empty folder", run.display());
    let mut parts = rpc.download(JobId { id: id.into() }).await.map_err(plain)?.into_inner();
    let draft = fs::create_dir_all(run).and_then(|()| tempfile::tempdir_in(run)).with_context(unusable)?;
    let mut file = None;
    while let Some(next) = parts.message().await.map_err(plain)? {
        match (next.part, &mut file) {
            (Some(download_part::Part::Path(name)), _) => {
                let inside = Path::new(&name).components().all(|part| matches!(part, Component::Normal(_)));
                ensure!(inside, "the coordinator sent the path {name}, which lies outside the run");
                let path = draft.path().join(name);
                fs::create_dir_all(path.parent().unwrap_or(run)).with_context(unusable)?;
                file = Some(File::create_new(path).with_context(unusable)?);
            }
            (Some(download_part::Part::Data(data)), Some(file)) => {
                file.write_all(&data).with_context(|| format!("cannot write in {}", run.display()))?;
            }
            _ => bail!("the coordinator sent data without a file's name"),
        }
    }
    for entry in fs::read_dir(draft.path())? {
        let entry = entry?;
        fs::rename(entry.path(), run.join(entry.file_name()))?;
    }
    Ok(())
}

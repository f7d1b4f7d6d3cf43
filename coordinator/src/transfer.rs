//! The coordinator's end of uploads and downloads.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use bytesize::ByteSize;
use patois_bucket::PART_BYTES;
use patois_job::Submission;
use patois_proto::rpc::{DownloadPart, FileName, Location, UploadPart, download_part, upload_part};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Result;
use xxhash_rust::xxh3::Xxh3;

use crate::Storage;
use crate::core::Planner;
use crate::handle::{internal, invalid};
use crate::versioned::blocking;

const CHUNK: usize = 1 << 20;
const UPLOADS: &str = "uploads";

/// Whether it can be part of an uploaded file's name.
pub fn is_plain(word: &str) -> bool {
    word.len() <= 100 && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

pub fn read_chunk(file: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut chunk = Vec::new();
    Ok((file.take(CHUNK as u64).read_to_end(&mut chunk)? > 0).then_some(chunk))
}

fn upload_path(FileName { digest, extension }: &FileName) -> Result<PathBuf> {
    if digest.is_empty() || !is_plain(digest) || !is_plain(extension) {
        return Err(invalid("a file's digest and extension may hold only letters, digits, - and _"));
    }
    Ok(Path::new(UPLOADS).join(digest).with_extension(extension))
}

/// The upload that a job means by this path, if it is one.
pub fn as_upload(storage: &Storage, path: &Path) -> Option<PathBuf> {
    let upload = Path::new(UPLOADS).join(path.file_name()?);
    (storage.root().join(&upload).as_os_str() == path.as_os_str()).then_some(upload)
}

fn is_uploaded(storage: &Storage, upload: &Path) -> Result<bool> {
    if storage.medium.leads_out(upload) {
        return Err(invalid(format!(
            "{} is a symbolic link that leads outside the root's uploads; remove it, and submit again",
            storage.root().join(upload).display()
        )));
    }
    Ok(storage.medium.size(upload).map_err(internal)?.is_some())
}

fn location(storage: &Storage, upload: &Path, uploaded: bool) -> Location {
    Location { path: storage.root().join(upload).display().to_string(), uploaded }
}

pub fn locate(storage: &Storage, name: &FileName) -> Result<Location> {
    let upload = upload_path(name)?;
    Ok(location(storage, &upload, is_uploaded(storage, &upload)?))
}

/// A job reads only what was uploaded. Training text that has been cleaned already is not read again.
pub fn check_uploaded(storage: &Storage, submission: &Submission) -> Result<()> {
    let mut lacking = Vec::new();
    for path in submission.files() {
        let outside = || invalid(format!("{} lies outside the root's uploads; use `patois submit`", path.display()));
        if !is_uploaded(storage, &as_upload(storage, &path).ok_or_else(outside)?)? {
            lacking.push(path);
        }
    }
    let is_cleaned = !lacking.is_empty()
        && storage.trail(Planner::PREPARATION, submission).is_ok_and(|(stages, _)| !stages.is_empty());
    match lacking.iter().find(|path| !is_cleaned || submission.reads_after_cleaning(path)) {
        Some(path) => Err(tonic::Status::failed_precondition(format!(
            "{} has not been uploaded; use `patois submit`",
            path.display()
        ))),
        None => Ok(()),
    }
}

/// Gives up at the first byte past `limit`.
pub async fn receive(
    storage: &Storage,
    mut parts: impl Stream<Item = Result<UploadPart>> + Unpin,
    limit: u64,
) -> Result<Location> {
    use upload_part::Part;
    let Some(Part::Name(name)) = parts.try_next().await?.and_then(|first| first.part) else {
        return Err(invalid("an upload must open with the file's name"));
    };
    let upload = upload_path(&name)?;
    let (medium, target) = (storage.medium.clone(), upload.clone());
    let mut draft = blocking(move || medium.draft(&target)).await.map_err(internal)?;
    let (mut hash, mut bytes) = (Box::new(Xxh3::new()), 0);
    loop {
        match parts.try_next().await?.and_then(|next| next.part) {
            Some(Part::Data(data)) if bytes + data.len() as u64 > limit => {
                return Err(invalid(format!(
                    "the file is over the coordinator's --max-upload of {}; compress or split it, or raise the limit",
                    ByteSize(limit)
                )));
            }
            Some(Part::Data(data)) => {
                hash.update(&data);
                bytes += data.len() as u64;
                draft = blocking(move || draft.write(&data).map(|()| draft)).await.map_err(internal)?;
            }
            Some(Part::Checksum(checksum)) if checksum == hash.digest() => break,
            _ => return Err(tonic::Status::data_loss("the upload was cut short or damaged; submit again")),
        }
    }
    blocking(move || draft.finish()).await.map_err(internal)?;
    Ok(location(storage, &upload, true))
}

/// The job's folder, without hidden files and links.
pub fn send(storage: Storage, job: String) -> impl Stream<Item = Result<DownloadPart>> {
    let (sender, parts) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let emit = |part| Ok(sender.blocking_send(Ok(DownloadPart { part: Some(part) }))?);
        if let Err(error) = emit_run(&storage, &job, emit) {
            let _ = sender.blocking_send(Err(internal(error)));
        }
    });
    ReceiverStream::new(parts)
}

fn emit_run(
    storage: &Storage,
    job: &str,
    emit: impl Fn(download_part::Part) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    use download_part::Part;
    let (medium, run, log) = (&storage.medium, storage.run(job), storage.log(Some(job)));
    let shown = storage.root().join(&run);
    ensure!(!medium.leads_out(&run), "{} is a symbolic link, which a download does not follow", shown.display());
    let mut files = medium.files(&run)?;
    files.retain(|(path, _)| !path.starts_with(&log));
    ensure!(!files.is_empty(), "{} has been removed", shown.display());
    if !medium.leads_out(&log) {
        files.push((log.clone(), medium.log_length(&log)?));
    }
    for (path, bytes) in files {
        let name = path.strip_prefix(&run)?;
        if name.iter().any(|part| part.as_encoded_bytes().starts_with(b".")) {
            continue;
        }
        emit(Part::Path(name.display().to_string()))?;
        for start in (0..bytes).step_by(PART_BYTES) {
            let range = start..bytes.min(start + PART_BYTES as u64);
            let part = if path == log { medium.read_log(&path, range) } else { medium.read_part(&path, range) };
            part?.chunks(CHUNK).try_for_each(|chunk| emit(Part::Data(chunk.into())))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;

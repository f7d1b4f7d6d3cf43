//! The coordinator's end of uploads and downloads.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use patois_job::Submission;
use patois_proto::rpc::{DownloadPart, FileName, UploadPart, download_part, upload_part};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Result;
use xxhash_rust::xxh3::Xxh3;

use crate::Storage;
use crate::core::Planner;
use crate::handle::{internal, invalid};
use crate::versioned::{blocking, draft_for, names_in, persist};

const CHUNK: u64 = 1 << 20;

/// Whether it can be part of an uploaded file's name.
pub fn is_plain(word: &str) -> bool {
    word.len() <= 100 && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

pub fn read_chunk(file: &mut File) -> io::Result<Option<Vec<u8>>> {
    let mut chunk = Vec::new();
    Ok((file.take(CHUNK).read_to_end(&mut chunk)? > 0).then_some(chunk))
}

fn uploads(storage: &Storage) -> PathBuf {
    storage.root().join("uploads")
}

pub fn upload_path(storage: &Storage, FileName { digest, extension }: &FileName) -> Result<PathBuf> {
    if digest.is_empty() || !is_plain(digest) || !is_plain(extension) {
        return Err(invalid("a file's digest and extension may hold only letters, digits, - and _"));
    }
    Ok(uploads(storage).join(digest).with_extension(extension))
}

/// A job reads only what was uploaded. Training text that has been cleaned already is not read again.
pub fn check_uploaded(storage: &Storage, submission: &Submission) -> Result<()> {
    let (job, files) = (&submission.job, submission.job.files());
    let refusal = |path: &Path| format!("{} has not been uploaded; use `patois submit`", path.display());
    if let Some(path) = files.iter().find(|path| path.parent() != Some(&uploads(storage))) {
        return Err(invalid(refusal(path)));
    }
    let is_cleaned = storage.trail(Planner::PREPARATION, submission).is_ok_and(|(stages, _)| !stages.is_empty());
    match files.iter().find(|path| (!is_cleaned || job.validates_on(path)) && !path.is_file()) {
        Some(path) => Err(tonic::Status::failed_precondition(refusal(path))),
        None => Ok(()),
    }
}

pub async fn receive(storage: &Storage, mut parts: impl Stream<Item = Result<UploadPart>> + Unpin) -> Result<PathBuf> {
    use upload_part::Part;
    let Some(Part::Name(name)) = parts.try_next().await?.and_then(|first| first.part) else {
        return Err(invalid("an upload must open with the file's name"));
    };
    let path = upload_path(storage, &name)?;
    let unwritable = |error| internal(anyhow::Error::new(error).context(format!("cannot write {}", path.display())));
    let draft = draft_for(&path).map_err(unwritable)?;
    let mut file = tokio::fs::File::from_std(draft.reopen().map_err(unwritable)?);
    let mut hash = Box::new(Xxh3::new());
    loop {
        match parts.try_next().await?.and_then(|next| next.part) {
            Some(Part::Data(data)) => {
                hash.update(&data);
                file.write_all(&data).await.map_err(unwritable)?;
            }
            Some(Part::Checksum(checksum)) if checksum == hash.digest() => break,
            _ => return Err(tonic::Status::data_loss("the upload was cut short or damaged; submit again")),
        }
    }
    file.flush().await.map_err(unwritable)?;
    let target = path.clone();
    blocking(move || persist(draft, &target)).await.map_err(unwritable)?;
    Ok(path)
}

pub fn send(run: PathBuf) -> impl Stream<Item = Result<DownloadPart>> {
    let (sender, parts) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let emit = |part| Ok(sender.blocking_send(Ok(DownloadPart { part: Some(part) }))?);
        if let Err(error) = walk(&run, Path::new(""), &emit) {
            let _ = sender.blocking_send(Err(internal(error)));
        }
    });
    ReceiverStream::new(parts)
}

fn walk(run: &Path, relative: &Path, emit: &impl Fn(download_part::Part) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let path = run.join(relative);
    let unreadable = || format!("cannot read {}", path.display());
    if fs::metadata(&path).with_context(unreadable)?.is_dir() {
        let names = names_in(&path).with_context(unreadable)?;
        return names.iter().try_for_each(|name| walk(run, &relative.join(name), emit));
    }
    let mut file = File::open(&path).with_context(unreadable)?;
    emit(download_part::Part::Path(relative.display().to_string()))?;
    while let Some(chunk) = read_chunk(&mut file).with_context(unreadable)? {
        emit(download_part::Part::Data(chunk))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use upload_part::Part;

    use super::*;

    async fn upload(storage: &Storage, digest: &str, checksum: Option<u64>) -> Result<PathBuf> {
        let name = Part::Name(FileName { digest: digest.into(), extension: "gz".into() });
        let parts = [name, Part::Data(b"text".to_vec())].into_iter().chain(checksum.map(Part::Checksum));
        receive(storage, tokio_stream::iter(parts.map(|part| Ok(UploadPart { part: Some(part) })))).await
    }

    #[tokio::test]
    async fn an_upload_is_whole_or_absent() {
        let root = tempfile::tempdir().unwrap();
        let storage = Storage::cluster(root.path()).unwrap();
        let checksum = xxhash_rust::xxh3::xxh3_64(b"text");
        assert!(upload(&storage, "ab", None).await.is_err());
        assert!(upload(&storage, "ab", Some(checksum + 1)).await.is_err());
        assert!(upload(&storage, "../ab", Some(checksum)).await.is_err());
        assert_eq!(fs::read_dir(uploads(&storage)).unwrap().count(), 0);
        let path = upload(&storage, "ab", Some(checksum)).await.unwrap();
        assert_eq!(path, uploads(&storage).join("ab.gz"));
        assert_eq!(fs::read(&path).unwrap(), b"text");

        let mut submission = Submission { job: Default::default(), digests: Default::default() };
        submission.job.data.mono.insert("a".into(), vec![path]);
        assert!(check_uploaded(&storage, &submission).is_ok());
        submission.job.data.mono.insert("b".into(), vec![uploads(&storage).join("../uploads/ab.gz")]);
        assert!(check_uploaded(&storage, &submission).is_err());
    }
}

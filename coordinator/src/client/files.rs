//! The client's end of uploads and downloads.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use patois_corpus::{Source, open_packed};
use patois_job::Submission;
use patois_proto::rpc::{FileName, JobId, JobStatus, SubmitRequest, UploadPart, download_part, upload_part};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use xxhash_rust::xxh3::Xxh3;

use super::{Rpc, plain};
use crate::transfer::{is_plain, read_chunk};
use crate::versioned::{blocking, present};

/// Submits the job under the names of the cluster's copies of its files. Training text is uploaded only if the
/// cluster asks for it, which it does not if it has that text prepared.
pub async fn submit(rpc: &mut Rpc, submission: &Submission) -> Result<JobStatus> {
    let (mut places, mut digests, mut lacking) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for path in submission.files() {
        let digest = submission.digests.get(&path).with_context(|| format!("{} has no digest", path.display()))?;
        let extension = path.extension().and_then(|extension| extension.to_str()).filter(|text| is_plain(text));
        let extension = if goes_as_it_is(submission, &path) { extension.unwrap_or_default() } else { "zst" };
        let name = FileName { digest: digest.clone(), extension: extension.into() };
        let location = rpc.locate(name.clone()).await.map_err(plain)?.into_inner();
        match (location.uploaded, submission.reads_after_cleaning(&path)) {
            (true, _) => {}
            (false, true) => upload(rpc, submission, &path, name).await?,
            (false, false) => lacking.push((path.clone(), name)),
        }
        digests.insert(PathBuf::from(&location.path), digest.clone());
        places.insert(path, PathBuf::from(location.path));
    }
    let mut job = submission.job.clone();
    // Test text stays here, where `evaluate` will read it.
    job.map_paths(|path| places.get(path).map_or(path, PathBuf::as_path).to_owned());
    let model = submission.model.as_ref().map(|files| files.each_ref().map(|file| places[file].clone()));
    job.init_from = model.as_ref().map(|[manifest, ..]| manifest.clone());
    let request = SubmitRequest {
        submission_json: serde_json::to_string(&Submission { job, digests, model, ..submission.clone() })?,
    };
    let mut answer = rpc.submit(request.clone()).await;
    if answer.as_ref().is_err_and(|refusal| refusal.code() == tonic::Code::FailedPrecondition) {
        for (path, name) in lacking {
            upload(rpc, submission, &path, name).await?;
        }
        answer = rpc.submit(request).await;
    }
    Ok(answer.map_err(plain)?.into_inner())
}

fn goes_as_it_is(submission: &Submission, path: &Path) -> bool {
    submission.model.iter().flatten().any(|file| file == path) || Source::from(path).is_whole_file()
}

/// A column, a folder or text in a named encoding goes as one plain file, so workers need not know how to read it.
async fn upload(rpc: &mut Rpc, submission: &Submission, path: &Path, name: FileName) -> Result<()> {
    use upload_part::Part;
    let failed = || format!("cannot upload {}", path.display());
    let mut file: Box<dyn Read + Send> = match goes_as_it_is(submission, path) {
        true => Box::new(File::open(path).with_context(failed)?),
        false => open_packed(Source::from(path)).with_context(failed)?,
    };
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
    read.with_context(failed)?;
    stored.map(drop).map_err(plain).with_context(failed)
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

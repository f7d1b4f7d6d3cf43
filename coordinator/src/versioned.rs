//! Everything that the coordinator stores is JSON with a version, and reaches a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    value: T,
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Versioned { version: VERSION, value })?)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8], name: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let damaged = || format!("{name} is damaged; remove it to have its work done again");
    let Header { version } = serde_json::from_slice(bytes).with_context(damaged)?;
    ensure!(
        version == VERSION,
        "{name} has version {version}, and this Patois reads version {VERSION}; use the Patois that wrote it"
    );
    Ok(serde_json::from_slice::<Versioned<T>>(bytes).with_context(damaged)?.value)
}

pub fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = draft_for(path)?;
    draft.write_all(bytes)?;
    persist(draft, path)
}

/// A hidden file beside `path`, with the permissions of an ordinary one, since workers may be other users.
pub fn draft_for(path: &Path) -> io::Result<NamedTempFile> {
    use std::os::unix::fs::PermissionsExt;
    fs::create_dir_all(folder_of(path))?;
    tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder_of(path))
}

pub fn persist(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    sync_folder_of(path)
}

pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Turns "not found" into `None`.
pub fn present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The names in a folder, but for hidden ones; none if there is no such folder.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in present(fs::read_dir(folder))?.into_iter().flatten() {
        names.extend(entry?.file_name().into_string().ok().filter(|name| !name.starts_with('.')));
    }
    names.sort();
    Ok(names)
}

/// Keeps a slow disk from holding up keep-alives.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}

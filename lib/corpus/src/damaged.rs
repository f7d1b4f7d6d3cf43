//! The error for a stored file that has to be made again.

use std::fmt;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow};

/// A shard or manifest that is missing, truncated or corrupt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damaged {
    pub path: PathBuf,
    pub how: String,
}

impl fmt::Display for Damaged {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} is damaged: {}", self.path.display(), self.how)
    }
}

impl std::error::Error for Damaged {}

pub(crate) fn damaged(path: &Path, how: impl Into<String>) -> Error {
    Damaged { path: path.into(), how: how.into() }.into()
}

/// Opens a file that an earlier stage wrote.
pub(crate) fn open_stored(path: &Path) -> Result<File> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(damaged(path, "it is missing")),
        opened => opened.with_context(|| format!("cannot open {}", path.display())),
    }
}

pub(crate) fn other_version(path: &Path, found: u64, known: u64) -> Error {
    anyhow!(
        "{} has version {found}, and this Patois reads version {known}: use the Patois that wrote it, or remove its \
         stage's folder",
        path.display()
    )
}

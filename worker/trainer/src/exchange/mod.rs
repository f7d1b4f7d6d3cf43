//! `patois export` and `patois import`.

mod export;
mod hub;
mod import;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

pub use export::export;
pub use import::import;

const CURE: &str = "give --out a new or empty folder";

/// The `--out`. It is filled beside its place, and then renamed, which fails if anything has come to be there.
pub struct NewFolder(pub PathBuf);

impl NewFolder {
    pub fn at(out: &Path) -> Result<Self> {
        let name = out.display();
        match fs::read_dir(out) {
            Ok(mut entries) => ensure!(entries.next().is_none(), "{name} is not empty; {CURE}"),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(_) if out.is_file() => bail!("{name} is a file; {CURE}"),
            Err(error) => bail!("cannot write {name}: {error}; {CURE}"),
        }
        Ok(Self(fs::canonicalize(out).or_else(|_| std::path::absolute(out))?))
    }

    pub fn draft(&self) -> Result<TempDir> {
        let parent = self.0.parent().unwrap_or(&self.0);
        let make = || tempfile::Builder::new().prefix(".patois-").tempdir_in(parent);
        fs::create_dir_all(parent).and_then(|()| make()).with_context(|| self.unwritable())
    }

    pub fn unwritable(&self) -> String {
        format!("cannot write {}; {CURE}", self.0.display())
    }
}

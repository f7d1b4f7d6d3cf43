//! The tagger's file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use patois_corpus::SealedFormat;
use serde::{Deserialize, Serialize};

use crate::field::Field;
use crate::labels::Labels;
use crate::lexicon::Entry;

/// Raise the version whenever a feature or its hash changes, too.
const FORMAT: SealedFormat = SealedFormat { name: "tagger", version: 1 };

#[derive(Serialize, Deserialize)]
pub(crate) struct Model {
    pub(crate) labels: Labels,
    /// In the order of their forms.
    pub(crate) entries: Vec<Entry>,
    pub(crate) field: Field,
}

impl Model {
    pub(crate) fn save(&self, path: &Path) -> Result<()> {
        FORMAT.save(path, self)
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        FORMAT.load(path).context("cannot use the tagger; `patois tag train` makes one")
    }

    pub(crate) fn check_destination(path: &Path) -> Result<()> {
        let (header, mut start) = (format!("patois-{} ", FORMAT.name), Vec::new());
        let read = |file: File| file.take(header.len() as u64).read_to_end(&mut start);
        let is_readable = path.is_file() && File::open(path).and_then(read).is_ok();
        let is_free = !path.exists() || (is_readable && header.as_bytes().starts_with(&start));
        ensure!(is_free, "{} exists and is not a tagger: name a new file", path.display());
        Ok(())
    }
}

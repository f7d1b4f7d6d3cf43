//! Training, into memory or into a file.

use std::fs;
use std::io::{BufWriter, IntoInnerError, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use patois_corpus::write_atomically;

use crate::arpa_out::{arpa_key, write_arpa};
use crate::counts::{Lines, count};
use crate::estimate::{Estimate, Summary, estimate};
use crate::layout::{Layout, MAGIC};
use crate::model::starts_with;
use crate::vocabulary::Vocabulary;
use crate::{Model, Settings, table};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Mapped,
    Arpa,
    GzippedArpa,
}

impl Format {
    /// What a user means by this name. Refuses one that would mislead, or replace something that is no model.
    pub fn for_output(path: &Path) -> Result<Self> {
        let name = path.display();
        let lower = path.to_string_lossy().to_lowercase();
        ensure!(lower != "-", "a model cannot go to standard output: name a file");
        ensure!(!path.is_dir() && !lower.ends_with('/'), "{name} is a folder: name a file in it");
        ensure!(path.is_file() || !path.exists(), "{name} is not an ordinary file: name one");
        if lower.ends_with(".arpa") {
            Ok(Self::Arpa)
        } else if lower.ends_with(".arpa.gz") {
            Ok(Self::GzippedArpa)
        } else if [".gz", ".zst", ".xz", ".bz2"].iter().any(|ending| lower.ends_with(ending)) {
            bail!("{name} would not be compressed as its name says: end it in .arpa.gz, .arpa or .lm")
        } else {
            let is_free = !fs::metadata(path).is_ok_and(|file| file.len() > 0) || starts_with(path, &MAGIC);
            ensure!(is_free, "{name} exists and is no mapped language model: remove it, or choose another name");
            Ok(Self::Mapped)
        }
    }
}

impl Model {
    /// Words are separated by spaces. The finished model lies in memory, beyond the settings' bound.
    pub fn train(mut lines: impl Iterator<Item = Result<String>>, settings: &Settings) -> Result<Self> {
        train_in_memory(&mut lines, settings)
    }
}

/// Writes the mapped form, within the settings' memory.
pub fn train_into(lines: impl Iterator<Item = Result<String>>, settings: &Settings, path: &Path) -> Result<()> {
    train_as(lines, settings, path, Format::Mapped).map(drop)
}

pub fn train_as(
    mut lines: impl Iterator<Item = Result<String>>,
    settings: &Settings,
    path: &Path,
    format: Format,
) -> Result<Summary> {
    train_to_file(&mut lines, settings, path, format)
}

// These are not generic, so they are compiled once, and with this crate's optimisation.

fn train_in_memory(lines: Lines, settings: &Settings) -> Result<Model> {
    let estimate = estimate_hashed(lines, settings, &settings.scratch.clone().unwrap_or_else(std::env::temp_dir))?;
    Model::in_memory(layout(&estimate), |_, out| write_mapped(estimate, out))
}

fn train_to_file(lines: Lines, settings: &Settings, path: &Path, format: Format) -> Result<Summary> {
    let folder = writable(path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")))?;
    let scratch = settings.scratch.as_deref().map_or(Ok(folder), writable)?;
    if format == Format::Mapped {
        let estimate = estimate_hashed(lines, settings, &scratch)?;
        let summary = estimate.summary.clone();
        return write_atomically(path, |out| write_mapped(estimate, out)).map(|()| summary);
    }
    let estimate = estimate(count(lines, Vocabulary::new(true), settings, &scratch)?, settings, &scratch, arpa_key)?;
    let summary = estimate.summary.clone();
    write_atomically(path, |out| {
        if format == Format::Arpa {
            return write_arpa(estimate, out);
        }
        let mut packed = BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::fast()));
        write_arpa(estimate, &mut packed)?;
        Ok(packed.into_inner().map_err(IntoInnerError::into_error)?.try_finish()?)
    })?;
    Ok(summary)
}

/// Finds a bad folder before the work rather than after it.
fn writable(folder: &Path) -> Result<PathBuf> {
    let probe = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    probe.map(|_| folder.into()).with_context(|| format!("cannot write in {}", folder.display()))
}

fn estimate_hashed(lines: Lines, settings: &Settings, scratch: &Path) -> Result<Estimate<3>> {
    estimate(count(lines, Vocabulary::new(false), settings, scratch)?, settings, scratch, |words| {
        let hash = table::hash(words);
        [(hash >> 32) as u32, hash as u32, 0]
    })
}

fn layout(estimate: &Estimate<3>) -> Layout {
    let counts = Vec::from_iter(estimate.summary.orders[1..].iter().map(|order| order.ngrams));
    Layout::new(estimate.unigrams.len(), estimate.vocabulary.slots.len(), &counts)
}

fn write_mapped(estimate: Estimate<3>, out: &mut dyn Write) -> Result<()> {
    let layout = layout(&estimate);
    let mut orders = estimate.grams.into_iter();
    layout.write(out, &estimate.unigrams, &estimate.vocabulary.slots, &mut |table| {
        let grams = orders.next().expect("each table has its n-grams");
        grams.drain(|&[high, low, _], weights| table.push(u64::from(high) << 32 | u64::from(low), weights))
    })
}

//! Results go to standard output and notes to standard error. Unlike `print!`, neither panics on a closed pipe.

use std::fmt;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

/// Whoever read standard output has had enough, as `head` does. That is no failure.
#[derive(Debug)]
pub struct ReaderLeft;

impl fmt::Display for ReaderLeft {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("standard output was closed")
    }
}

impl std::error::Error for ReaderLeft {}

pub fn text(text: &str) -> Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ReaderLeft.into()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Prints the value on one line if `json` is set, and otherwise the text for people.
pub fn result(json: bool, value: &impl Serialize, plain: &str) -> Result<()> {
    if json { text(&(serde_json::to_string(value)? + "\n")) } else { text(plain) }
}

/// Losing a note is no reason to stop training.
pub fn note(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Left-aligned columns.
pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let rows = Vec::from_iter(rows);
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; COLUMNS]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// A path as one word of a shell command.
pub fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).map_or_else(|_| path.to_string(), Into::into)
}

/// For output that is neither compressed nor CSV.
pub fn refuse_misleading_name(path: &std::path::Path) -> Result<()> {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    anyhow::ensure!(
        !["gz", "zst", "xz", "bz2", "zip", "csv"].iter().any(|other| ending == *other),
        "{} would not hold what its name says: end it in .tsv or another plain form, and convert that",
        path.display()
    );
    Ok(())
}

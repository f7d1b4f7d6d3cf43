//! Checks of input files, made before any work starts.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use xxhash_rust::xxh3::Xxh3Default;

use crate::read::{name, read_lines};
use crate::text::is_blank;

/// Blank lines at the very end of the file count in none of these.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileFacts {
    pub lines: u64,
    pub blank: u64,
    /// A hash of the lines as they are read, so compression, CRLF, a BOM and decomposed accents do not change it.
    pub digest: String,
}

/// Reads the whole file once, and refuses one that cannot be read or holds no text.
pub fn inspect(path: &Path) -> Result<FileFacts> {
    let mut hash = Xxh3Default::new();
    let (mut lines, mut filled) = (0, 0);
    for (number, line) in (1u64..).zip(read_lines(path)?) {
        let line = line?;
        if !is_blank(&line) {
            // The number places the line among blank ones, which decides its partner in a parallel file.
            hash.update(&number.to_le_bytes());
            hash.update(line.as_bytes());
            hash.update(b"\n");
            lines = number;
            filled += 1;
        }
    }
    ensure!(filled > 0, "{} is empty or has only blank lines: give a file with one sentence a line", name(path));
    Ok(FileFacts { lines, blank: lines - filled, digest: format!("{:032x}", hash.digest128()) })
}

/// Line N of a file belongs with line N of the others, blank or not: skipping blank lines could shift pairs.
pub fn check_aligned(files: &[(&Path, &FileFacts)]) -> Result<()> {
    let Some(((first_path, first), others)) = files.split_first() else { return Ok(()) };
    let Some((path, other)) = others.iter().find(|(_, other)| other.lines != first.lines) else { return Ok(()) };
    let cure = if first.lines - first.blank == other.lines - other.blank {
        "they differ only in blank lines; if those stand for no sentence, remove them from both files"
    } else {
        "line N of one must translate line N of the other, so add or remove the lines that have no partner"
    };
    bail!("{} has {} lines but {} has {}: {cure}", name(first_path), first.lines, name(path), other.lines)
}

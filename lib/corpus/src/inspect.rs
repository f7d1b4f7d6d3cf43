//! Checks of input files, made before any work starts.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use crate::blocks::map_ahead;
use crate::read::{Passage, name, read_passages};
use crate::text::is_blank;

/// Blank lines at the very end of the file count in none of these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    for part in map_ahead(read_passages(path)?, |passage| Filled::of(&passage?)) {
        let part = part?;
        hash.update(&part.numbered);
        lines = part.last.unwrap_or(lines);
        filled += part.count;
    }
    ensure!(filled > 0, "{} is empty or has only blank lines: give a file with one sentence a line", name(path));
    Ok(FileFacts { lines, blank: lines - filled, digest: format!("{:032x}", hash.digest128()) })
}

/// The lines of a passage that are not blank.
struct Filled {
    /// The number places a line among blank ones, which decides its partner in a parallel file.
    numbered: Vec<u8>,
    last: Option<u64>,
    count: u64,
}

impl Filled {
    fn of(passage: &Passage) -> Result<Self> {
        let mut filled = Self { numbered: Vec::with_capacity(passage.bytes.len() * 5 / 4), last: None, count: 0 };
        for (number, line) in (passage.first_line..).zip(passage.lines()) {
            let line = line?;
            if !is_blank(&line) {
                filled.numbered.extend(number.to_le_bytes());
                filled.numbered.extend(line.as_bytes());
                filled.numbered.push(b'\n');
                filled.last = Some(number);
                filled.count += 1;
            }
        }
        Ok(filled)
    }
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

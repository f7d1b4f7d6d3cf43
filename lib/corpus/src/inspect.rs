//! Checks of input files, made before any work starts.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use crate::blocks::map_ahead;
use crate::listing::own_parts;
use crate::options::Breaks;
use crate::read::{Passage, name, read_passages};
use crate::source::{Source, TextFile};
use crate::text::is_blank;

/// Blank lines at the very end of a file count in none of these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileFacts {
    pub lines: u64,
    pub blank: u64,
    /// A hash of the lines as they are read, so it is the same in any format, encoding and division into files.
    pub digest: String,
    /// The name and the lines of each file, if there are several.
    pub parts: Vec<(String, u64)>,
}

/// Reads all the text once, and refuses it if it cannot be read or there is none.
pub fn inspect(path: &Path) -> Result<FileFacts> {
    inspect_files(path, &Source::from(path).files()?)
}

pub(crate) fn inspect_files(path: &Path, files: &[TextFile]) -> Result<FileFacts> {
    let mut hash = Xxh3Default::new();
    let (mut lines, mut filled, mut parts) = (0, 0, Vec::new());
    for file in files {
        let before = lines;
        let passages = read_passages(file)?.map(move |passage| (passage, before));
        for part in map_ahead(passages, |(passage, before)| Filled::of(&passage?, before)) {
            let part = part?;
            hash.update(&part.numbered);
            lines = part.last.unwrap_or(lines);
            filled += part.count;
        }
        parts.extend((files.len() > 1).then(|| (name(&file.path), lines - before)));
    }
    ensure!(filled > 0, "{} is empty or has only blank lines: give a file with one sentence a line", name(path));
    Ok(FileFacts { lines, blank: lines - filled, digest: format!("{:032x}", hash.digest128()), parts })
}

/// The lines of a passage that are not blank.
struct Filled {
    /// The number places a line among blank ones, which decides its partner in a parallel file.
    numbered: Vec<u8>,
    last: Option<u64>,
    count: u64,
}

impl Filled {
    fn of(passage: &Passage, lines_before: u64) -> Result<Self> {
        let mut filled = Self { numbered: Vec::with_capacity(passage.bytes.len() * 5 / 4), last: None, count: 0 };
        for (number, line) in (lines_before + passage.first_line..).zip(passage.lines()) {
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
    for (path, _) in files {
        ensure!(
            Source::from(path).options()?.breaks != Some(Breaks::Split),
            "{}: splitting the cells of parallel text could shift its pairs: use `#breaks=space`",
            name(path)
        );
    }
    others.iter().try_for_each(|&other| check_parts([(first_path, first), other]))?;
    let Some((path, other)) = others.iter().find(|(_, other)| other.lines != first.lines) else { return Ok(()) };
    let cure = if Source::from(first_path).split().0 == Source::from(path).split().0 {
        "if the table ends in a row that has only one of the two, remove it; give both columns the same options"
    } else if first.lines - first.blank == other.lines - other.blank {
        "they differ only in blank lines; if those stand for no sentence, remove them from both files"
    } else {
        "line N of one must translate line N of the other, so add or remove the lines that have no partner"
    };
    bail!("{} has {} lines but {} has {}: {cure}", name(first_path), first.lines, name(path), other.lines)
}

/// Equal totals are not enough for folders: each file needs a partner of the like name and the same length.
fn check_parts(sides: [(&Path, &FileFacts); 2]) -> Result<()> {
    let [(first, ours), (second, theirs)] = sides.map(|(path, facts)| (name(path), &facts.parts));
    let cure = "give each file a partner whose name differs only in the language, or name the pairs one by one";
    let (count, other_count) = (ours.len().max(1), theirs.len().max(1));
    ensure!(count == other_count, "{first} has {count} files but {second} has {other_count}: {cure}");
    let names = [ours, theirs].map(|parts| Vec::from_iter(parts.iter().map(|(name, _)| name)));
    let alike = own_parts(&names[0]).into_iter().zip(own_parts(&names[1])).map(|(one, other)| one == other);
    for (((file, lines), (partner, partner_lines)), alike) in ours.iter().zip(theirs).zip(alike) {
        ensure!(alike, "{first} and {second} do not pair up: {file} would be read beside {partner}; {cure}");
        ensure!(
            lines == partner_lines,
            "{file} has {lines} lines in {first}, but {partner} has {partner_lines} in {second}: add or remove the \
             lines that have no partner"
        );
    }
    Ok(())
}

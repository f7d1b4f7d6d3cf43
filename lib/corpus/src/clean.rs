//! Filters a corpus, counting every dropped line by reason.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::duplicates::Spool;
use crate::held_out::fingerprint;
use crate::read::name;
use crate::side::Side;
use crate::text_shards::write_text_shards;

/// A side may be this many times as long as its translation.
const MAX_RATIO: usize = 3;
/// Words allowed beyond the ratio, since short sentences vary more.
const RATIO_SLACK: usize = 3;
const HELD_OUT: &str = "held_out";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub max_words: usize,
    pub shard_lines: usize,
    /// The sorted fingerprints of an [`crate::Overlap`]. A row is dropped if any side has one.
    pub held_out: Vec<u64>,
}

impl Rules {
    fn holds_out(&self, row: &str) -> bool {
        !self.held_out.is_empty()
            && row.split('\t').filter_map(fingerprint).any(|print| self.held_out.binary_search(&print).is_ok())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cleaned {
    pub kept: u64,
    /// By reason. With `kept`, these add up to the lines read.
    pub dropped: BTreeMap<String, u64>,
    /// Kept, for each side.
    pub words: Vec<u64>,
    pub shards: u32,
}

/// Writes the rows worth keeping, in their order, as text shards under `out`.
///
/// A corpus has one side or two line-aligned ones, and a side is the concatenation of its files.
pub fn clean(sides: &[Vec<PathBuf>], rules: &Rules, out: &Path) -> Result<Cleaned> {
    ensure!(matches!(sides.len(), 1 | 2), "a corpus has one side or two, not {}", sides.len());
    ensure!(rules.shard_lines > 0, "a shard must hold at least one line");
    let no_room = || format!("cannot write in {}", out.display());
    fs::create_dir_all(out).with_context(no_room)?;
    let mut spool = Spool::new(out).with_context(no_room)?;
    let mut words = vec![0; sides.len()];
    let mut dropped = filter(sides, rules, |row, lengths| {
        words.iter_mut().zip(lengths).for_each(|(words, length)| *words += length.words as u64);
        spool.push(row).with_context(no_room)
    })?;

    let rows = spool.find_duplicates().with_context(no_room)?;
    let (shards, repeated_words) = write_text_shards(&rows, sides.len(), rules.shard_lines, out)?;
    words.iter_mut().zip(repeated_words).for_each(|(words, repeated)| *words -= repeated);
    let kept = rows.distinct();
    dropped.extend(Some(("duplicate", rows.len() - kept)).filter(|(_, count)| *count > 0));
    if kept == 0 {
        let counts: String = dropped.iter().map(|(reason, count)| format!(", {count} {reason}")).collect();
        let cure = match dropped.contains_key(HELD_OUT) {
            true => "give validation and test text that is not the training text".into(),
            false => format!("give one sentence a line, of at most max_words = {} words", rules.max_words),
        };
        bail!(
            "nothing is left of {} after cleaning ({} lines read{counts}): {cure}",
            names(&sides.concat()),
            dropped.values().sum::<u64>()
        );
    }
    let dropped = dropped.into_iter().map(|(reason, count)| (reason.to_owned(), count)).collect();
    Ok(Cleaned { kept, dropped, words, shards })
}

/// Passes on each row that has no fault of its own, as a line of tab-separated sides, and counts the others.
fn filter(
    files: &[Vec<PathBuf>],
    rules: &Rules,
    mut keep: impl FnMut(&str, &[Length]) -> Result<()>,
) -> Result<BTreeMap<&'static str, u64>> {
    let mut sides: Vec<_> = files.iter().map(|files| Side::new(files)).collect();
    let mut dropped = BTreeMap::new();
    let (mut row, mut lengths) = (String::new(), Vec::new());
    loop {
        row.clear();
        lengths.clear();
        for side in &mut sides {
            let Some((line, words)) = side.next_line()? else { continue };
            if !lengths.is_empty() {
                row.push('\t');
            }
            row.push_str(line);
            lengths.push(Length { words, bytes: line.len() });
        }
        if lengths.len() < sides.len() {
            break;
        }
        row.push('\n');
        match fault(&lengths, rules).or_else(|| rules.holds_out(&row).then_some(HELD_OUT)) {
            Some(reason) => *dropped.entry(reason).or_default() += 1,
            None => keep(&row, &lengths)?,
        }
    }
    for side in &mut sides {
        while side.next_line()?.is_some() {}
    }
    if let [first, second] = &sides[..] {
        ensure!(
            first.lines == second.lines,
            "{} has {} lines but {} has {}: line N of one must translate line N of the other",
            names(&files[0]),
            first.lines,
            names(&files[1]),
            second.lines
        );
    }
    if let Some(trailing @ 1..) = sides.iter().map(|side| side.trailing_blanks).max() {
        *dropped.entry("blank").or_default() += trailing;
    }
    Ok(dropped)
}

struct Length {
    words: usize,
    bytes: usize,
}

impl Length {
    /// Both measures must agree: words mislead for scripts without spaces, and bytes between scripts.
    fn dwarfs(&self, other: &Self) -> bool {
        self.words > MAX_RATIO * other.words + RATIO_SLACK && self.bytes > MAX_RATIO * other.bytes
    }
}

fn fault(sides: &[Length], rules: &Rules) -> Option<&'static str> {
    if sides.iter().all(|side| side.words == 0) {
        Some("blank")
    } else if sides.iter().any(|side| side.words == 0) {
        Some("one_side_blank")
    } else if sides.iter().any(|side| side.words > rules.max_words) {
        Some("too_long")
    } else if matches!(sides, [first, second] if first.dwarfs(second) || second.dwarfs(first)) {
        Some("length_ratio")
    } else {
        None
    }
}

fn names(files: &[PathBuf]) -> String {
    files.iter().map(|file| name(file)).collect::<Vec<_>>().join(" + ")
}

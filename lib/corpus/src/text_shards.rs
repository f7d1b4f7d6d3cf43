//! A cleaned corpus on disk: shards of tab-separated rows, and a manifest that is written last.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::blocks::{Blocks, line_ranges};
use crate::duplicates::Spooled;
use crate::text::{composed, count_words, push_single_spaced};
use crate::write_atomically;

const VERSION: u32 = 1;
const MANIFEST: &str = "text.json";

/// Successive rows in the normal form, each a line with a tab between its sides.
pub struct Rows {
    pub(crate) text: String,
    pub(crate) sides: usize,
}

impl Rows {
    pub fn new<const SIDES: usize>(rows: impl IntoIterator<Item = [impl AsRef<str>; SIDES]>) -> Self {
        let mut text = String::new();
        for (side, sentence) in rows.into_iter().flat_map(|row| (1..).zip(row)) {
            push_single_spaced(&mut text, &composed(sentence.as_ref()));
            text.push(if side == SIDES { '\n' } else { '\t' });
        }
        Self { text, sides: SIDES }
    }

    /// The sentences of each row.
    pub fn iter(&self) -> impl Iterator<Item = impl Iterator<Item = &str>> {
        line_ranges(self.text.as_bytes()).map(|row| self.text[row].split('\t'))
    }
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    sides: usize,
    rows: u64,
    shard_bytes: Vec<u64>,
}

impl Manifest {
    fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        let unreadable = || format!("cannot read {}: prepare the corpus again", path.display());
        let json: serde_json::Value =
            serde_json::from_slice(&fs::read(&path).with_context(unreadable)?).with_context(unreadable)?;
        ensure!(
            json["version"] == VERSION,
            "{} has version {}, and this Patois reads version {VERSION}: prepare the corpus again",
            path.display(),
            json["version"]
        );
        serde_json::from_value(json).with_context(unreadable)
    }

    fn rows(&self, folder: &Path, shard: usize) -> Result<impl Iterator<Item = Result<Rows>> + use<>> {
        let path = shard_path(folder, shard);
        let expected =
            *self.shard_bytes.get(shard).with_context(|| format!("{} has no shard {shard}", folder.display()))?;
        let file = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        let found = file.metadata()?.len();
        ensure!(
            found == expected,
            "{} is truncated or damaged ({found} bytes, not {expected}): prepare the corpus again",
            path.display()
        );
        let sides = self.sides;
        let rows = move |block: Vec<u8>| anyhow::Ok(Rows { text: simdutf8::basic::from_utf8(&block)?.into(), sides });
        Ok(Blocks::new(file).map(move |block| {
            block.map_err(Into::into).and_then(rows).with_context(|| format!("cannot read {}", path.display()))
        }))
    }
}

fn shard_path(folder: &Path, shard: usize) -> PathBuf {
    folder.join(format!("text-{shard:05}.tsv"))
}

/// Writes the first of each distinct row, and nothing without rows. Returns the number of shards, and the words of
/// each side in the rows left out.
pub(crate) fn write_text_shards(
    rows: &Spooled,
    sides: usize,
    shard_lines: usize,
    folder: &Path,
) -> Result<(u32, Vec<u64>)> {
    let write = |(shard, range)| {
        let (path, mut bytes, mut repeated_words) = (shard_path(folder, shard), 0, vec![0; sides]);
        write_atomically(&path, |file| {
            let copied = rows.read(range, |row, is_first| {
                if is_first {
                    bytes += row.len() as u64;
                    return file.write_all(row);
                }
                for (words, side) in repeated_words.iter_mut().zip(String::from_utf8_lossy(row).split('\t')) {
                    *words += count_words(side) as u64;
                }
                Ok(())
            });
            copied.with_context(|| format!("cannot write {}", path.display()))
        })?;
        Ok((bytes, repeated_words))
    };
    let written: Vec<_> = rows.split(shard_lines).into_par_iter().enumerate().map(write).collect::<Result<_>>()?;
    if !written.is_empty() {
        let shard_bytes = written.iter().map(|(bytes, _)| *bytes).collect();
        let manifest = Manifest { version: VERSION, sides, rows: rows.distinct(), shard_bytes };
        write_atomically(&folder.join(MANIFEST), |file| Ok(serde_json::to_writer(file, &manifest)?))?;
    }
    Ok((written.len() as u32, (0..sides).map(|side| written.iter().map(|(_, words)| words[side]).sum()).collect()))
}

/// The rows of one shard of a cleaned corpus, some at a time.
pub fn text_shard(cleaned: &Path, shard: u32) -> Result<impl Iterator<Item = Result<Rows>> + Send + use<>> {
    Manifest::load(cleaned)?.rows(cleaned, shard as usize)
}

/// `lines` sentences of one side at even distances, or all of them if there are fewer.
pub fn sample(cleaned: &Path, side: usize, lines: usize) -> Result<Vec<String>> {
    let manifest = Manifest::load(cleaned)?;
    let no_side = || format!("{} has no side {side}", cleaned.display());
    ensure!(side < manifest.sides, no_side());
    let wanted = manifest.rows.min(lines as u64);
    let mut chosen = Vec::with_capacity(wanted as usize);
    // Each row earns `wanted` and a choice costs `rows`, which spreads the choices without rounding.
    let mut credit = manifest.rows / 2;
    for shard in 0..manifest.shard_bytes.len() {
        for rows in manifest.rows(cleaned, shard)? {
            for mut row in rows?.iter() {
                credit += wanted;
                if credit >= manifest.rows {
                    credit -= manifest.rows;
                    chosen.push(row.nth(side).with_context(no_side)?.to_owned());
                }
            }
        }
    }
    Ok(chosen)
}

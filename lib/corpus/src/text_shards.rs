//! A cleaned corpus on disk: shards of tab-separated rows, and a manifest that is written last.

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};

use crate::blocks::{Blocks, line_ranges};
use crate::damaged::{damaged, open_stored, other_version};
use crate::duplicates::Spooled;
use crate::text::{composed, count_words, push_single_spaced};
use crate::write_atomically;

const VERSION: u64 = 2;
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

/// What a shard's content must come to.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Seal {
    bytes: u64,
    checksum: u64,
}

#[derive(Default)]
struct Tally {
    bytes: u64,
    hash: Xxh3Default,
}

impl Tally {
    fn of(file: impl Read) -> io::Result<Self> {
        let (mut file, mut tally) = (BufReader::with_capacity(1 << 17, file), Self::default());
        while let bytes @ [_, ..] = file.fill_buf()? {
            tally.add(bytes);
            file.consume(file.buffer().len());
        }
        Ok(tally)
    }

    fn add(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        self.hash.update(bytes);
    }

    fn seal(&self) -> Seal {
        Seal { bytes: self.bytes, checksum: self.hash.digest() }
    }
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    sides: usize,
    rows: u64,
    shards: Vec<Seal>,
}

impl Manifest {
    /// Covers the version too, which tells a damaged version from another one.
    fn checksum(&self) -> u64 {
        let shards = self.shards.iter().flat_map(|shard| [shard.bytes, shard.checksum]);
        let numbers = Vec::from_iter([self.sides as u64, self.rows].into_iter().chain(shards));
        xxh3_64_with_seed(bytemuck::cast_slice(&numbers), VERSION)
    }

    fn save(&self, folder: &Path) -> Result<()> {
        let json = serde_json::json!({"version": VERSION, "checksum": self.checksum(), "corpus": self});
        write_atomically(&folder.join(MANIFEST), |file| Ok(serde_json::to_writer(file, &json)?))
    }

    fn load(folder: &Path) -> Result<Self> {
        let (path, mut bytes) = (folder.join(MANIFEST), Vec::new());
        open_stored(&path)?.read_to_end(&mut bytes).with_context(|| unreadable(&path))?;
        let json: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let intact = Self::deserialize(&json["corpus"]).ok().filter(|manifest| json["checksum"] == manifest.checksum());
        match (intact, json["version"].as_u64()) {
            (Some(manifest), Some(VERSION)) => Ok(manifest),
            (None, Some(version)) if version != VERSION => Err(other_version(&path, version, VERSION)),
            _ => Err(damaged(&path, "it is truncated or corrupt")),
        }
    }

    /// The whole shard is checked first, since its readers rely on rows in the normal form.
    fn rows(&self, folder: &Path, shard: usize) -> Result<impl Iterator<Item = Result<Rows>> + use<>> {
        let path = shard_path(folder, shard);
        let expected = *self.shards.get(shard).with_context(|| format!("{} has no shard {shard}", folder.display()))?;
        let mut file = open_stored(&path)?;
        let found = Tally::of(&file).with_context(|| unreadable(&path))?.seal();
        if found.bytes < expected.bytes {
            return Err(damaged(&path, format!("it is truncated to {} of {} bytes", found.bytes, expected.bytes)));
        }
        ensure!(found == expected, damaged(&path, "it does not match its checksum"));
        file.rewind().with_context(|| unreadable(&path))?;
        let sides = self.sides;
        Ok(Blocks::new(file).map(move |block| {
            let block = block.with_context(|| unreadable(&path))?;
            let text = simdutf8::basic::from_utf8(&block).map_err(|_| damaged(&path, "it is not UTF-8"))?;
            Ok(Rows { text: text.into(), sides })
        }))
    }
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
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
        let (path, mut tally, mut repeated_words) = (shard_path(folder, shard), Tally::default(), vec![0; sides]);
        write_atomically(&path, |file| {
            let copied = rows.read(range, |row, is_first| {
                if is_first {
                    tally.add(row);
                    return file.write_all(row);
                }
                for (words, side) in repeated_words.iter_mut().zip(String::from_utf8_lossy(row).split('\t')) {
                    *words += count_words(side) as u64;
                }
                Ok(())
            });
            copied.with_context(|| format!("cannot read the scratch file in {}", folder.display()))
        })?;
        Ok((tally.seal(), repeated_words))
    };
    let written: Vec<_> = rows.split(shard_lines).into_par_iter().enumerate().map(write).collect::<Result<_>>()?;
    if !written.is_empty() {
        let shards = written.iter().map(|(seal, _)| *seal).collect();
        Manifest { sides, rows: rows.distinct(), shards }.save(folder)?;
    }
    Ok((written.len() as u32, (0..sides).map(|side| written.iter().map(|(_, words)| words[side]).sum()).collect()))
}

/// The rows of one shard of a cleaned corpus, some at a time.
pub fn text_shard(cleaned: &Path, shard: u32) -> Result<impl Iterator<Item = Result<Rows>> + Send + use<>> {
    Manifest::load(cleaned)?.rows(cleaned, shard as usize)
}

/// All that [`text_shard`] reads for these shards.
pub fn text_shard_files(cleaned: &Path, shards: Range<u32>) -> Vec<PathBuf> {
    shards.map(|shard| shard_path(cleaned, shard as usize)).chain([cleaned.join(MANIFEST)]).collect()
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
    for shard in 0..manifest.shards.len() {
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

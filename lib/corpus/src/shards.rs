//! Token shards, memory-mapped. A file holds, all little-endian:
//!
//! - the magic word and the version (u64);
//! - the ids (u32) row by row and side by side, padded to a multiple of 8 bytes;
//! - where each sentence starts among the ids, and where the last one ends (u64);
//! - the tokens of each side, the number of sides, the number of rows (u64), and the magic word again.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytemuck::{cast_slice, try_cast_slice};
use memmap2::Mmap;
use serde::{Deserialize, Serialize};

use crate::{Rows, Tokenizer, write_atomically};

const MAGIC: u64 = u64::from_le_bytes(*b"PATOISTK");
const VERSION: u64 = 1;
const HEADER_BYTES: usize = 16;
const _: () = assert!(cfg!(target_endian = "little"), "shards are used as they lie on disk");

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encoded {
    pub sentences: u64,
    /// For each side, without `EOS`.
    pub tokens: Vec<u64>,
    /// Rows dropped.
    pub too_many_tokens: u64,
    /// The most tokens in a sentence that was kept.
    pub longest: u32,
}

impl Encoded {
    /// Counts another shard of the same corpus too.
    pub fn add(&mut self, other: &Self) {
        self.sentences += other.sentences;
        self.tokens.resize(self.tokens.len().max(other.tokens.len()), 0);
        self.tokens.iter_mut().zip(&other.tokens).for_each(|(tokens, more)| *tokens += more);
        self.too_many_tokens += other.too_many_tokens;
        self.longest = self.longest.max(other.longest);
    }
}

/// Writes a shard of the rows in which no side has more than `max_tokens`.
pub fn encode_shard(
    rows: impl Iterator<Item = Result<Rows>>,
    tokenizer: &Tokenizer,
    max_tokens: usize,
    out: &Path,
) -> Result<Encoded> {
    write(max_tokens, out, |writer| {
        let (mut ids, mut bounds) = (Vec::new(), Vec::new());
        for rows in rows {
            let Rows { text, sides } = rows?;
            tokenizer.encode_sentences(&text, &mut ids, &mut bounds)?;
            bounds.windows(sides + 1).step_by(sides).try_for_each(|row| writer.push(&ids, row))?;
        }
        Ok(())
    })
}

pub fn write_shard(rows: impl Iterator<Item = Result<Vec<Vec<u32>>>>, out: &Path) -> Result<Encoded> {
    write(usize::MAX, out, |writer| {
        for row in rows {
            let row = row?;
            let bounds = Vec::from_iter((0..=row.len()).map(|side| row[..side].iter().map(Vec::len).sum()));
            writer.push(&row.concat(), &bounds)?;
        }
        Ok(())
    })
}

struct Writer<'a> {
    file: &'a mut dyn Write,
    path: &'a Path,
    max_tokens: usize,
    ids: u64,
    starts: Vec<u64>,
    encoded: &'a mut Encoded,
}

impl Writer<'_> {
    /// The row's sentences lie between successive `bounds` in `ids`.
    fn push(&mut self, ids: &[u32], bounds: &[usize]) -> Result<()> {
        let (sides, encoded) = (bounds.len() - 1, &mut *self.encoded);
        if encoded.tokens.is_empty() {
            encoded.tokens = vec![0; sides];
        }
        ensure!(sides > 0 && sides == encoded.tokens.len(), "the rows of {} differ in sides", self.path.display());
        let lengths = bounds.windows(2).map(|sentence| sentence[1] - sentence[0]);
        if lengths.clone().any(|length| length > self.max_tokens) {
            encoded.too_many_tokens += 1;
            return Ok(());
        }
        for (length, tokens) in lengths.zip(&mut encoded.tokens) {
            self.ids += length as u64;
            self.starts.push(self.ids);
            *tokens += length as u64;
            encoded.longest = encoded.longest.max(length as u32);
        }
        encoded.sentences += 1;
        self.write(cast_slice(&ids[bounds[0]..bounds[sides]]))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn write(max_tokens: usize, path: &Path, push_rows: impl FnOnce(&mut Writer) -> Result<()>) -> Result<Encoded> {
    let mut encoded = Encoded::default();
    write_atomically(path, |file| {
        let mut writer = Writer { file, path, max_tokens, ids: 0, starts: vec![0], encoded: &mut encoded };
        writer.write(cast_slice(&[MAGIC, VERSION]))?;
        push_rows(&mut writer)?;
        writer.write(&[0; 4][..4 * (writer.ids % 2) as usize])?;
        let mut table = std::mem::take(&mut writer.starts);
        table.extend(&writer.encoded.tokens);
        table.extend([writer.encoded.tokens.len() as u64, writer.encoded.sentences, MAGIC]);
        writer.write(cast_slice(&table))
    })?;
    Ok(encoded)
}

struct Shard {
    map: Mmap,
    rows: u64,
    tokens: Vec<u64>,
    /// Where the table of sentence starts lies, in bytes.
    starts: Range<usize>,
}

impl Shard {
    fn open(path: &Path) -> Result<Self> {
        let name = path.display();
        let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
        // SAFETY: a shard is never changed in place; a new one replaces it by a rename.
        #[allow(unsafe_code)]
        let map = unsafe { Mmap::map(&file) }.with_context(|| format!("cannot map {name}"))?;
        let damaged = || format!("{name} is truncated or damaged: prepare the corpus again");
        let header: &[u64] = cast_slice(map.get(..HEADER_BYTES).with_context(damaged)?);
        ensure!(header[0] == MAGIC, "{name} is not a token shard");
        ensure!(
            header[1] == VERSION,
            "{name} has version {}, and this Patois reads version {VERSION}: prepare the corpus again",
            header[1]
        );
        Self::from_footer(map).with_context(damaged)
    }

    /// `None` unless the counts at the end of the file account for its exact length.
    fn from_footer(map: Mmap) -> Option<Self> {
        let words: &[u64] = try_cast_slice(&map[HEADER_BYTES..]).ok()?;
        let [words @ .., sides, rows, MAGIC] = words else { return None };
        let (words, tokens) = words.split_at(words.len().checked_sub(*sides as usize)?);
        let (ids, starts) =
            words.split_at(words.len().checked_sub(rows.checked_mul(*sides)?.checked_add(1)? as usize)?);
        if starts.last()?.div_ceil(2) != ids.len() as u64 {
            return None;
        }
        let starts = HEADER_BYTES + size_of_val(ids)..HEADER_BYTES + size_of_val(words);
        Some(Self { rows: *rows, tokens: tokens.to_vec(), starts, map })
    }

    fn sentence(&self, row: usize, side: usize) -> &[u32] {
        assert!(side < self.tokens.len(), "the corpus has no side {side}");
        let ids: &[u32] = cast_slice(&self.map[HEADER_BYTES..self.starts.start]);
        let starts: &[u64] = cast_slice(&self.map[self.starts.clone()]);
        let sentence = row * self.tokens.len() + side;
        &ids[starts[sentence] as usize..starts[sentence + 1] as usize]
    }
}

/// The shards of one corpus, as one list of rows. Opening reads only the two ends of each file.
pub struct Shards {
    /// Those that have rows, each with the index of its first.
    shards: Vec<(u64, Shard)>,
    rows: u64,
    tokens: Vec<u64>,
}

impl Shards {
    pub fn open(files: &[PathBuf]) -> Result<Self> {
        let (mut shards, mut rows) = (Vec::<(u64, Shard)>::new(), 0);
        for file in files {
            let shard = Shard::open(file)?;
            if shard.rows == 0 {
                continue;
            }
            ensure!(
                shards.first().is_none_or(|(_, first)| first.tokens.len() == shard.tokens.len()),
                "{} differs in its number of sides from the shards before it",
                file.display()
            );
            let first_row = rows;
            rows += shard.rows;
            shards.push((first_row, shard));
        }
        let sides = shards.first().map_or(0, |(_, first)| first.tokens.len());
        let tokens = (0..sides).map(|side| shards.iter().map(|(_, shard)| shard.tokens[side]).sum()).collect();
        Ok(Self { shards, rows, tokens })
    }

    pub fn len(&self) -> u64 {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Without `EOS`.
    pub fn tokens(&self, side: usize) -> u64 {
        if self.is_empty() { 0 } else { self.tokens[side] }
    }

    /// Without `EOS`. Panics if there is no such row or side.
    pub fn sentence(&self, index: u64, side: usize) -> &[u32] {
        assert!(index < self.rows, "the corpus has no row {index}");
        let (first_row, shard) = &self.shards[self.shards.partition_point(|(first_row, _)| *first_row <= index) - 1];
        shard.sentence((index - first_row) as usize, side)
    }
}

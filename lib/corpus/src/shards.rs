//! Token shards, memory-mapped. A file holds, all little-endian:
//!
//! - the magic word and the version (u64);
//! - the ids (u32) row by row and side by side, padded to a multiple of 8 bytes;
//! - where each sentence starts among the ids, and where the last one ends (u64);
//! - the tokens of each side, the number of sides, the number of rows (u64), and the magic word again.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytemuck::{cast_slice, try_cast_slice};
use memmap2::Mmap;
use serde::{Deserialize, Serialize};

use crate::{Tokenizer, write_atomically};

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

/// Writes a shard of the rows in which no side has more than `max_tokens`.
pub fn encode_shard(
    rows: impl Iterator<Item = Result<Vec<String>>>,
    tokenizer: &Tokenizer,
    max_tokens: usize,
    out: &Path,
) -> Result<Encoded> {
    write(rows.map(|row| row?.iter().map(|side| tokenizer.encode(side)).collect()), max_tokens, out)
}

pub fn write_shard(rows: impl Iterator<Item = Result<Vec<Vec<u32>>>>, out: &Path) -> Result<Encoded> {
    write(rows, usize::MAX, out)
}

fn write(rows: impl Iterator<Item = Result<Vec<Vec<u32>>>>, max_tokens: usize, out: &Path) -> Result<Encoded> {
    let failed = || format!("cannot write {}", out.display());
    let mut encoded = Encoded::default();
    write_atomically(out, |file| {
        file.write_all(cast_slice(&[MAGIC, VERSION])).with_context(failed)?;
        let (mut table, mut ids) = (vec![0u64], 0);
        for row in rows {
            let row = row?;
            if encoded.tokens.is_empty() {
                encoded.tokens = vec![0; row.len()];
            }
            ensure!(!row.is_empty() && row.len() == encoded.tokens.len(), "{}: its rows differ in sides", failed());
            if row.iter().any(|sentence| sentence.len() > max_tokens) {
                encoded.too_many_tokens += 1;
                continue;
            }
            for (sentence, tokens) in row.iter().zip(&mut encoded.tokens) {
                file.write_all(cast_slice(sentence)).with_context(failed)?;
                ids += sentence.len() as u64;
                table.push(ids);
                *tokens += sentence.len() as u64;
                encoded.longest = encoded.longest.max(sentence.len() as u32);
            }
            encoded.sentences += 1;
        }
        table.extend(&encoded.tokens);
        table.extend([encoded.tokens.len() as u64, encoded.sentences, MAGIC]);
        let padding = &[0; 4][..4 * (ids % 2) as usize];
        file.write_all(padding).and_then(|()| file.write_all(cast_slice(&table))).with_context(failed)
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
        Ok(Self { shards, rows })
    }

    pub fn len(&self) -> u64 {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Without `EOS`.
    pub fn tokens(&self, side: usize) -> u64 {
        self.shards.iter().map(|(_, shard)| shard.tokens[side]).sum()
    }

    /// Without `EOS`. Panics if there is no such row or side.
    pub fn sentence(&self, index: u64, side: usize) -> &[u32] {
        assert!(index < self.rows, "the corpus has no row {index}");
        let (first_row, shard) = &self.shards[self.shards.partition_point(|(first_row, _)| *first_row <= index) - 1];
        shard.sentence((index - first_row) as usize, side)
    }
}

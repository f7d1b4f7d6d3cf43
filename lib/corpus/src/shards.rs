//! Token shards, memory-mapped. A file holds, all little-endian:
//!
//! - the magic word and the version (u64);
//! - each sentence's ids and then its checksum (u32), row by row and side by side, padded to a multiple of 8 bytes;
//! - where each sentence starts among those, and where the last one ends (u64);
//! - the footer: the tokens of each side, the number of sides, the number of rows, and a checksum of these (u64).

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bytemuck::{cast_slice, try_cast_slice};
use memmap2::Mmap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::damaged::{damaged, open_stored, other_version};
use crate::{Rows, Tokenizer, write_atomically};

const MAGIC: u64 = u64::from_le_bytes(*b"PATOISTK");
const VERSION: u64 = 2;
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

/// Covers the sentence's place too, so that a damaged table cannot pass one sentence off as another.
fn sentence_checksum(ids: &[u32], place: usize) -> u32 {
    xxh3_64_with_seed(cast_slice(ids), place as u64) as u32
}

/// Covers the version too, which tells a damaged header from that of another version.
fn footer_checksum(counts: &[u64]) -> u64 {
    xxh3_64_with_seed(cast_slice(counts), VERSION)
}

struct Writer<'a> {
    file: &'a mut dyn Write,
    path: &'a Path,
    max_tokens: usize,
    /// The ids and checksums written.
    written: u64,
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
        let sentences = bounds.windows(2).map(|sentence| &ids[sentence[0]..sentence[1]]);
        if sentences.clone().any(|sentence| sentence.len() > self.max_tokens) {
            encoded.too_many_tokens += 1;
            return Ok(());
        }
        for (sentence, tokens) in sentences.zip(&mut encoded.tokens) {
            self.file.write_all(cast_slice(sentence))?;
            self.file.write_all(&sentence_checksum(sentence, self.starts.len() - 1).to_le_bytes())?;
            self.written += sentence.len() as u64 + 1;
            self.starts.push(self.written);
            *tokens += sentence.len() as u64;
            encoded.longest = encoded.longest.max(sentence.len() as u32);
        }
        encoded.sentences += 1;
        Ok(())
    }
}

fn write(max_tokens: usize, path: &Path, push_rows: impl FnOnce(&mut Writer) -> Result<()>) -> Result<Encoded> {
    let mut encoded = Encoded::default();
    write_atomically(path, |file| {
        file.write_all(cast_slice(&[MAGIC, VERSION]))?;
        let mut writer = Writer { file, path, max_tokens, written: 0, starts: vec![0], encoded: &mut encoded };
        push_rows(&mut writer)?;
        let Writer { file, written, starts, encoded, .. } = writer;
        file.write_all(&[0; 4][..4 * (written % 2) as usize])?;
        file.write_all(cast_slice(&starts))?;
        let mut footer = [&encoded.tokens[..], &[encoded.tokens.len() as u64, encoded.sentences]].concat();
        footer.push(footer_checksum(&footer));
        Ok(file.write_all(cast_slice(&footer))?)
    })?;
    Ok(encoded)
}

struct Shard {
    path: PathBuf,
    map: Mmap,
    rows: u64,
    tokens: Vec<u64>,
    /// Where the table of sentence starts lies, in bytes.
    starts: Range<usize>,
}

impl Shard {
    fn open(path: &Path) -> Result<Self> {
        let file = open_stored(path)?;
        let map = crate::map_file(&file, path)?;
        let header = map.get(..HEADER_BYTES).ok_or_else(|| damaged(path, "it is truncated"))?;
        let &[MAGIC, version] = cast_slice(header) else { return Err(damaged(path, "it is not a token shard")) };
        match (Self::from_footer(path, map), version) {
            (Some(shard), VERSION) => Ok(shard),
            (Some(_), _) => Err(damaged(path, "its header is corrupt")),
            (None, VERSION) => Err(damaged(path, "it is truncated, or its footer is corrupt")),
            (None, _) => Err(other_version(path, version, VERSION)),
        }
    }

    /// `None` unless the footer is intact and accounts for the file's exact length.
    fn from_footer(path: &Path, map: Mmap) -> Option<Self> {
        let (checksum, words) = try_cast_slice::<_, u64>(&map[HEADER_BYTES..]).ok()?.split_last()?;
        let &[sides, rows] = words.last_chunk()?;
        let (words, counts) = words.split_at((words.len() - 2).checked_sub(sides as usize)?);
        if footer_checksum(counts) != *checksum {
            return None;
        }
        let (ids, starts) = words.split_at(words.len().checked_sub(rows.checked_mul(sides)?.checked_add(1)? as usize)?);
        if starts.last()?.div_ceil(2) != ids.len() as u64 {
            return None;
        }
        let starts = HEADER_BYTES + size_of_val(ids)..HEADER_BYTES + size_of_val(words);
        Some(Self { path: path.into(), rows, tokens: counts[..sides as usize].to_vec(), starts, map })
    }

    fn sentence(&self, row: usize, side: usize) -> Result<&[u32]> {
        ensure!(side < self.tokens.len(), "{} has no side {side}", self.path.display());
        let ids: &[u32] = cast_slice(&self.map[HEADER_BYTES..self.starts.start]);
        let starts: &[u64] = cast_slice(&self.map[self.starts.clone()]);
        let place = row * self.tokens.len() + side;
        match ids.get(starts[place] as usize..starts[place + 1] as usize) {
            Some([sentence @ .., checksum]) if sentence_checksum(sentence, place) == *checksum => Ok(sentence),
            _ => Err(damaged(&self.path, format!("row {row} does not match its checksum"))),
        }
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

    /// Without `EOS`. Checked at each call, so that damage gives [`crate::Damaged`] and never other ids.
    pub fn sentence(&self, index: u64, side: usize) -> Result<&[u32]> {
        ensure!(index < self.rows, "the corpus has no row {index}");
        let (first_row, shard) = &self.shards[self.shards.partition_point(|(first_row, _)| *first_row <= index) - 1];
        shard.sentence((index - first_row) as usize, side)
    }
}

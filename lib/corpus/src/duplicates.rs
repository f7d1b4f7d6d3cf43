//! Finds repeated rows without holding the corpus or its hashes in memory.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_128;

use crate::blocks::{Blocks, line_ranges};

/// Each of a few threads holds one partition's distinct hashes at a time: 4.5 MB for 20M rows.
const PARTITIONS: usize = 128;
const MOST_THREADS: usize = 4;
/// The place of every row with a multiple of this for its number is remembered.
const STRIDE: u64 = 1024;

/// A file without a name, so that a killed process leaves nothing behind.
fn scratch_file(folder: &Path, buffer_bytes: usize) -> io::Result<BufWriter<File>> {
    Ok(BufWriter::with_capacity(buffer_bytes, tempfile::tempfile_in(folder)?))
}

/// Rows on disk, and the 128-bit hash and the number of each. Equal rows fall in the same partition.
pub(crate) struct Spool {
    text: BufWriter<File>,
    bytes: u64,
    places: Vec<u64>,
    partitions: Vec<(BufWriter<File>, u64)>,
    rows: u64,
}

impl Spool {
    pub(crate) fn new(folder: &Path) -> io::Result<Self> {
        let partitions = (0..PARTITIONS).map(|_| Ok((scratch_file(folder, 1 << 15)?, 0))).collect::<io::Result<_>>()?;
        Ok(Self { text: scratch_file(folder, 1 << 18)?, bytes: 0, places: Vec::new(), partitions, rows: 0 })
    }

    /// A row is one line, with its LF.
    pub(crate) fn push(&mut self, row: &str) -> io::Result<()> {
        if self.rows.is_multiple_of(STRIDE) {
            self.places.push(self.bytes);
        }
        self.text.write_all(row.as_bytes())?;
        let hash = xxh3_128(row.as_bytes());
        let (file, records) = &mut self.partitions[hash as usize % PARTITIONS];
        file.write_all(&hash.to_le_bytes())?;
        file.write_all(&self.rows.to_le_bytes())?;
        *records += 1;
        self.rows += 1;
        self.bytes += row.len() as u64;
        Ok(())
    }

    pub(crate) fn find_duplicates(self) -> io::Result<Spooled> {
        let repeats: Vec<_> = (0..self.rows.div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        let partitions = self.partitions.into_par_iter().with_min_len(PARTITIONS / MOST_THREADS);
        partitions.try_for_each_init(FxHashSet::default, |seen, (file, records)| {
            let mut file = file.into_inner()?;
            file.rewind()?;
            let mut file = BufReader::with_capacity(1 << 16, file);
            seen.clear();
            for _ in 0..records {
                let (mut hash, mut row) = ([0; 16], [0; 8]);
                file.read_exact(&mut hash)?;
                file.read_exact(&mut row)?;
                if !seen.insert(u128::from_le_bytes(hash)) {
                    let row = u64::from_le_bytes(row) as usize;
                    repeats[row / 64].fetch_or(1 << (row % 64), Relaxed);
                }
            }
            io::Result::Ok(())
        })?;
        let repeats = repeats.into_iter().map(AtomicU64::into_inner).collect();
        Ok(Spooled { text: self.text.into_inner()?, places: self.places, repeats, rows: self.rows })
    }
}

/// Rows of which it is known whether an earlier one equals them. Several threads may read them at once.
pub(crate) struct Spooled {
    text: File,
    places: Vec<u64>,
    /// A bit for each row.
    repeats: Vec<u64>,
    rows: u64,
}

impl Spooled {
    pub(crate) fn len(&self) -> u64 {
        self.rows
    }

    pub(crate) fn distinct(&self) -> u64 {
        self.rows - self.repeats.iter().map(|bits| u64::from(bits.count_ones())).sum::<u64>()
    }

    fn is_first(&self, row: u64) -> bool {
        self.repeats[row as usize / 64] >> (row % 64) & 1 == 0
    }

    /// All rows, in ranges with `distinct` first occurrences each; the last may have fewer.
    pub(crate) fn split(&self, distinct: usize) -> Vec<Range<u64>> {
        let starts = (0..self.rows).filter(|&row| self.is_first(row)).step_by(distinct);
        Vec::from_iter(starts.chain([self.rows])).windows(2).map(|bounds| bounds[0]..bounds[1]).collect()
    }

    /// Passes on each row of the range with its LF, and whether it is the first of its kind.
    pub(crate) fn read(&self, rows: Range<u64>, mut each: impl FnMut(&[u8], bool) -> io::Result<()>) -> io::Result<()> {
        let mut row = rows.start - rows.start % STRIDE;
        for block in Blocks::new(ReadAt { file: &self.text, place: self.places[(row / STRIDE) as usize] }) {
            let block = block?;
            for line in line_ranges(&block) {
                if row >= rows.start {
                    each(&block[line.start..=line.end], self.is_first(row))?;
                }
                row += 1;
                if row == rows.end {
                    return Ok(());
                }
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

struct ReadAt<'a> {
    file: &'a File,
    place: u64,
}

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.place).inspect(|&read| self.place += read as u64)
    }
}

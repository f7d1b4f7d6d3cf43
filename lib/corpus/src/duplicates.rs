//! Finds repeated rows without holding the corpus's hashes in memory.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_128;

/// Memory holds one partition's distinct hashes at a time: 9 MB for 20M rows.
const PARTITIONS: usize = 64;

/// A file without a name, so that a killed process leaves nothing behind.
pub(crate) fn scratch_file(folder: &Path) -> io::Result<BufWriter<File>> {
    Ok(BufWriter::with_capacity(1 << 15, tempfile::tempfile_in(folder)?))
}

pub(crate) fn read_back(writer: BufWriter<File>) -> io::Result<BufReader<File>> {
    let mut file = writer.into_inner()?;
    file.rewind()?;
    Ok(BufReader::with_capacity(1 << 16, file))
}

/// The 128-bit hash and the number of every row, on disk. Equal rows fall in the same partition.
pub(crate) struct RowHashes {
    partitions: Vec<(BufWriter<File>, u64)>,
    rows: u64,
}

impl RowHashes {
    pub(crate) fn new(folder: &Path) -> io::Result<Self> {
        let partitions = (0..PARTITIONS).map(|_| Ok((scratch_file(folder)?, 0))).collect::<io::Result<_>>()?;
        Ok(Self { partitions, rows: 0 })
    }

    pub(crate) fn push(&mut self, row: &str) -> io::Result<()> {
        let hash = xxh3_128(row.as_bytes());
        let (file, records) = &mut self.partitions[hash as usize % PARTITIONS];
        file.write_all(&hash.to_le_bytes())?;
        file.write_all(&self.rows.to_le_bytes())?;
        *records += 1;
        self.rows += 1;
        Ok(())
    }

    /// For each row in order, whether no earlier row equals it.
    pub(crate) fn first_occurrences(self) -> io::Result<impl Iterator<Item = bool>> {
        let mut first = vec![0u8; self.rows.div_ceil(8) as usize];
        let mut seen = HashSet::new();
        for (file, records) in self.partitions {
            let mut file = read_back(file)?;
            seen.clear();
            for _ in 0..records {
                let (mut hash, mut row) = ([0; 16], [0; 8]);
                file.read_exact(&mut hash)?;
                file.read_exact(&mut row)?;
                let row = u64::from_le_bytes(row) as usize;
                first[row / 8] |= u8::from(seen.insert(hash)) << (row % 8);
            }
        }
        Ok((0..self.rows as usize).map(move |row| first[row / 8] >> (row % 8) & 1 == 1))
    }
}

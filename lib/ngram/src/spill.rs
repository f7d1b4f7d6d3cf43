//! Sequences of records that stay in memory while they fit, and otherwise go to a scratch file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use rustix::fs::{FallocateFlags, fallocate};

const READ_BYTES: usize = 1 << 20;
/// Fewer records are not worth a second thread.
const PARALLEL_RECORDS: usize = 1 << 16;

/// Records of `W` numbers, read back once in the order of writing.
pub(crate) struct Tape<const W: usize> {
    held: Vec<[u32; W]>,
    /// How many records it may hold.
    room: usize,
    folder: PathBuf,
    /// It has no name, so nothing is left behind however the process ends.
    file: Option<Rc<File>>,
    spilled_bytes: u64,
}

impl<const W: usize> Tape<W> {
    pub(crate) fn new(bytes: usize, folder: &Path) -> Self {
        Self { held: Vec::new(), room: Self::records(bytes), folder: folder.into(), file: None, spilled_bytes: 0 }
    }

    fn records(bytes: usize) -> usize {
        (bytes / size_of::<[u32; W]>()).max(16)
    }

    #[inline]
    pub(crate) fn push(&mut self, record: [u32; W]) -> Result<()> {
        if self.held.len() >= self.room {
            self.spill()?;
        }
        self.held.push(record);
        Ok(())
    }

    #[cold]
    fn spill(&mut self) -> Result<Range<u64>> {
        let failed = || {
            format!("cannot write scratch files in {} (name a folder with space as --scratch)", self.folder.display())
        };
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Rc::new(tempfile::tempfile_in(&self.folder).with_context(failed)?)),
        };
        let (start, bytes) = (self.spilled_bytes, bytemuck::cast_slice(&self.held));
        file.write_all_at(bytes, start).with_context(failed)?;
        self.spilled_bytes += bytes.len() as u64;
        self.held.clear();
        self.held.shrink_to(self.room);
        Ok(start..self.spilled_bytes)
    }

    pub(crate) fn rewind(mut self) -> Result<Reader<W>> {
        if self.file.is_none() {
            return Ok(Reader { held: self.held, at: 0, room: 0, file: None, unread: 0..0 });
        }
        self.spill()?;
        Ok(self.reader(0..self.spilled_bytes, 1))
    }

    /// One of so many readers that share the tape's room.
    fn reader(&self, unread: Range<u64>, readers: usize) -> Reader<W> {
        let room = (self.room / readers).clamp(16, Self::records(READ_BYTES));
        Reader { held: Vec::new(), at: 0, room, file: self.file.clone(), unread }
    }
}

pub(crate) struct Reader<const W: usize> {
    held: Vec<[u32; W]>,
    at: usize,
    room: usize,
    file: Option<Rc<File>>,
    unread: Range<u64>,
}

impl<const W: usize> Reader<W> {
    #[inline]
    pub(crate) fn read(&mut self) -> Result<Option<[u32; W]>> {
        if self.at >= self.held.len() {
            self.refill()?;
        }
        self.at += 1;
        Ok(self.held.get(self.at - 1).copied())
    }

    #[cold]
    fn refill(&mut self) -> Result<()> {
        let Some(file) = self.file.as_deref().filter(|_| !self.unread.is_empty()) else { return Ok(()) };
        let left = (self.unread.end - self.unread.start) as usize / size_of::<[u32; W]>();
        self.held.resize(left.min(self.room), [0; W]);
        let bytes = bytemuck::cast_slice_mut(&mut self.held);
        file.read_exact_at(bytes, self.unread.start).context("cannot read a scratch file back")?;
        // Giving the space back now about halves the disk that training needs. Not every file system can.
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(file, hole, self.unread.start, bytes.len() as u64);
        self.unread.start += bytes.len() as u64;
        self.at = 0;
        Ok(())
    }
}

/// Records read back once in rising order. They are spilled as sorted runs, and those are merged.
pub(crate) struct Sorter<const W: usize> {
    tape: Tape<W>,
    runs: Vec<Range<u64>>,
}

impl<const W: usize> Sorter<W> {
    pub(crate) fn new(bytes: usize, folder: &Path) -> Self {
        Self { tape: Tape::new(bytes, folder), runs: Vec::new() }
    }

    pub(crate) fn limit(&mut self, bytes: usize) {
        self.tape.room = Tape::<W>::records(bytes);
    }

    #[inline]
    pub(crate) fn push(&mut self, record: [u32; W]) -> Result<()> {
        if self.tape.held.len() >= self.tape.room {
            self.spill()?;
        }
        self.tape.held.push(record);
        Ok(())
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        sort(&mut self.tape.held, rayon::current_num_threads());
        self.runs.push(self.tape.spill()?);
        Ok(())
    }

    pub(crate) fn drain(mut self, mut take: impl FnMut(&[u32; W]) -> Result<()>) -> Result<()> {
        if self.runs.is_empty() {
            sort(&mut self.tape.held, rayon::current_num_threads());
            return self.tape.held.iter().try_for_each(take);
        }
        self.spill()?;
        self.tape.held = Vec::new();
        let mut runs = Vec::from_iter(self.runs.iter().map(|run| self.tape.reader(run.clone(), self.runs.len())));
        let mut heads = BinaryHeap::new();
        for (run, reader) in runs.iter_mut().enumerate() {
            heads.extend(reader.read()?.map(|record| Reverse((key(&record), run))));
        }
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((_, run)) = *head;
            let reader = &mut runs[run];
            take(&reader.held[reader.at - 1])?;
            match reader.read()? {
                Some(record) => *head = Reverse((key(&record), run)),
                None => drop(PeekMut::pop(head)),
            }
        }
        Ok(())
    }
}

/// Orders records as their numbers do, in fewer comparisons.
#[inline(always)]
fn key<const W: usize>(record: &[u32; W]) -> (u128, u128) {
    let join = |numbers: &[u32]| numbers.iter().fold(0, |joined, &number| joined << 32 | u128::from(number));
    let (first, rest) = record.split_at(W.min(4));
    (join(first), join(rest))
}

/// Halving around the median lets each thread use the standard sort, which does less work than rayon's.
fn sort<const W: usize>(records: &mut [[u32; W]], threads: usize) {
    if records.len() < PARALLEL_RECORDS || threads == 1 {
        return records.sort_unstable_by_key(key);
    }
    let (low, _, high) = records.select_nth_unstable_by_key(records.len() / 2, key);
    rayon::join(|| sort(low, threads.div_ceil(2)), || sort(high, threads.div_ceil(2)));
}

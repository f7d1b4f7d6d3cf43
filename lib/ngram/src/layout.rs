//! The mapped form: a header, a table for each order above the first, unigrams, the vocabulary, and a checksum.

use std::io::{self, BufWriter, Write};
use std::ops::Range;

use anyhow::{Result, ensure};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::MAX_ORDER;
use crate::state::CONTEXT;
use crate::table::{BUCKET_BYTES, SLOTS_WITH_BACKOFF, SLOTS_WITHOUT_BACKOFF, TableWriter, Weights, buckets};
use crate::vocabulary::{MARKERS, Slot};

pub(crate) const MAGIC: [u8; 8] = *b"PATOISLM";
const VERSION: u64 = 1;
/// Little-endian u64s: magic, version, order, words, slots, the n-grams of each order from 2, zeros, their checksum.
const HEADER_FIELDS: usize = 16;
const HEADER_BYTES: usize = 8 * HEADER_FIELDS;
const CHECKSUM_BYTES: usize = 8;
pub(crate) const UNIGRAM_BYTES: usize = 8;

pub(crate) struct Layout {
    pub(crate) order: usize,
    ngrams: [u64; CONTEXT],
    /// In buckets from the start of the file, bigrams first.
    pub(crate) tables: [Range<usize>; CONTEXT],
    /// In bytes, like the next.
    pub(crate) unigrams: Range<usize>,
    pub(crate) vocabulary: Range<usize>,
}

fn slots(table: usize, order: usize) -> usize {
    if table + 2 == order { SLOTS_WITHOUT_BACKOFF } else { SLOTS_WITH_BACKOFF }
}

impl Layout {
    /// `counts` are of the n-grams of each order from 2.
    pub(crate) fn new(words: usize, vocabulary_slots: usize, counts: &[u64]) -> Self {
        let order = counts.len() + 1;
        let mut end = HEADER_BYTES / BUCKET_BYTES;
        let tables = std::array::from_fn(|table| {
            let start = end;
            end += counts.get(table).map_or(0, |&count| buckets(count, slots(table, order)));
            start..end
        });
        let unigrams = end * BUCKET_BYTES..end * BUCKET_BYTES + words * UNIGRAM_BYTES;
        let vocabulary = unigrams.end..unigrams.end + vocabulary_slots * size_of::<Slot>();
        let ngrams = std::array::from_fn(|table| counts.get(table).copied().unwrap_or(0));
        Self { order, ngrams, tables, unigrams, vocabulary }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.vocabulary.end + CHECKSUM_BYTES
    }

    /// Reads every byte, which also brings a mapped file into memory faster than queries would.
    pub(crate) fn verify(bytes: &[u8]) -> Result<Self> {
        const CURE: &str = "copy it again, or train it again";
        ensure!(bytes.starts_with(&MAGIC), "it is not a language model in Patois's mapped form");
        ensure!(bytes.len() >= HEADER_BYTES, "it is cut short within its header: {CURE}");
        let field = |at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
        let version = field(1);
        ensure!(version == VERSION, "its format is version {version}, and this Patois reads {VERSION}: train it again");
        let [order, words, vocabulary_slots] = [2, 3, 4].map(|at| field(at) as usize);
        let sound = field(HEADER_FIELDS - 1) == xxh3_64(&bytes[..HEADER_BYTES - 8])
            && (1..=MAX_ORDER).contains(&order)
            && words >= MARKERS.len()
            && vocabulary_slots > 0
            && (3..HEADER_FIELDS - 1).all(|at| field(at) < 1 << 48);
        ensure!(sound, "its header is damaged: {CURE}");
        let layout = Self::new(words, vocabulary_slots, &Vec::from_iter((5..4 + order).map(field)));
        let (found, expected) = (bytes.len(), layout.bytes());
        ensure!(found == expected, "it has {found} bytes where its header says {expected}: {CURE}");
        let (content, checksum) = bytes.split_at(layout.vocabulary.end);
        ensure!(checksum == xxh3_64(content).to_le_bytes(), "it is damaged, as its checksum shows: {CURE}");
        Ok(layout)
    }

    /// `fill` is called for each table in turn.
    pub(crate) fn write(
        &self,
        out: &mut dyn Write,
        unigrams: &[Weights],
        vocabulary: &[Slot],
        fill: &mut dyn FnMut(&mut TableWriter) -> Result<()>,
    ) -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 18, Summed { out, sum: Xxh3Default::new() });
        let mut fields = vec![u64::from_le_bytes(MAGIC), VERSION];
        fields.extend([self.order, unigrams.len(), vocabulary.len()].map(|size| size as u64));
        fields.extend(self.ngrams);
        fields.resize(HEADER_FIELDS - 1, 0);
        let header = Vec::from_iter(fields.into_iter().flat_map(u64::to_le_bytes));
        out.write_all(&header)?;
        out.write_all(&xxh3_64(&header).to_le_bytes())?;
        for (at, range) in self.tables[..self.order - 1].iter().enumerate() {
            let mut table = TableWriter::new(&mut out, range.len(), slots(at, self.order));
            fill(&mut table)?;
            table.finish()?;
        }
        for weights in unigrams {
            out.write_all([weights.probability, weights.backoff].map(f32::to_le_bytes).as_flattened())?;
        }
        out.write_all(vocabulary.as_flattened())?;
        let Summed { out, sum } = out.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(out.write_all(&sum.digest().to_le_bytes())?)
    }
}

struct Summed<'a> {
    out: &'a mut dyn Write,
    sum: Xxh3Default,
}

impl Write for Summed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.sum.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

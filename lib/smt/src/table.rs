//! The mapped phrase table.
//!
//! A part is made of 32-bit words: the lengths of the target vocabulary (bytes) and of the index (slots); the
//! vocabulary, a word a line; the index, open addressing by a source phrase's hash to its record's place plus 1; and
//! the records. A record is the source's length (bytes), its number of entries, the source, and the entries. An entry
//! is its numbers of words and links (16 bits each), its figures, its words, and its links (a byte for each end).
//! Bytes are padded to whole words.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytemuck::cast_slice;
use patois_corpus::{Sealed, SealedFormat};
use xxhash_rust::xxh3::xxh3_64;

const FORMAT: SealedFormat = SealedFormat { name: "phrase-table", version: 1 };
/// The translations kept for each source phrase.
pub const MOST_ENTRIES: usize = 24;

/// Natural logarithms, in Moses's order: P(source | target), its lexical weight, P(target | source), its lexical
/// weight; and monotone, swap and apart, towards the phrase before and then the phrase after. Last, the pair's count.
pub type Figures = [f32; 11];
pub const SCORES: std::ops::Range<usize> = 0..4;
pub const ORIENTATIONS: std::ops::Range<usize> = 4..10;
pub const COUNT: usize = 10;

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub figures: &'a Figures,
    pub words: &'a [u32],
    /// Positions in the source and the target.
    pub links: &'a [[u8; 2]],
}

impl Entry<'_> {
    fn merit(&self) -> f32 {
        self.figures[SCORES].iter().zip([0.5, 0.25, 1.0, 0.5]).map(|(score, weight)| score * weight).sum()
    }
}

fn hash(source: &str) -> u64 {
    xxh3_64(source.as_bytes())
}

pub fn part_of(source: &str, parts: u32) -> u32 {
    (hash(source) >> 32) as u32 % parts
}

fn push_padded(words: &mut Vec<u32>, bytes: &[u8]) {
    let start = words.len();
    words.resize(start + bytes.len().div_ceil(4), 0);
    bytemuck::cast_slice_mut(&mut words[start..])[..bytes.len()].copy_from_slice(bytes);
}

#[derive(Default)]
pub struct Builder {
    records: Vec<u32>,
    places: Vec<(u64, usize)>,
    pub entries: u64,
}

impl Builder {
    /// Once for each source phrase. The best entries are kept, in order.
    pub fn add(&mut self, source: &str, mut entries: Vec<Entry>) {
        entries.sort_by(|a, b| b.merit().total_cmp(&a.merit()));
        entries.truncate(MOST_ENTRIES);
        self.entries += entries.len() as u64;
        self.places.push((hash(source), self.records.len()));
        self.records.extend([source.len() as u32, entries.len() as u32]);
        push_padded(&mut self.records, source.as_bytes());
        for Entry { figures, words, links } in entries {
            self.records.push(words.len() as u32 | (links.len() as u32) << 16);
            self.records.extend(figures.map(f32::to_bits).iter().chain(words));
            push_padded(&mut self.records, links.as_flattened());
        }
    }

    pub fn save<'a>(self, vocabulary: impl Iterator<Item = &'a String>, path: &Path) -> Result<()> {
        let vocabulary = String::from_iter(vocabulary.flat_map(|word| [word.as_str(), "\n"]));
        let mut slots = vec![0; 2 * self.places.len() + 1];
        for (hash, place) in self.places {
            let slot = probes(hash, slots.len()).find(|&slot| slots[slot] == 0).expect("half the slots are free");
            slots[slot] = u32::try_from(place + 1).context("a part of a phrase table may hold 16 GiB; prune it")?;
        }
        let mut head = vec![u32::try_from(vocabulary.len())?, u32::try_from(slots.len())?];
        push_padded(&mut head, vocabulary.as_bytes());
        FORMAT.write(path, |to| [head, slots, self.records].iter().try_for_each(|it| Ok(to.write_all(cast_slice(it))?)))
    }
}

fn probes(hash: u64, slots: usize) -> impl Iterator<Item = usize> {
    let first = ((u64::from(hash as u32) * slots as u64) >> 32) as usize;
    (first..slots).chain(0..first)
}

/// Reads whole words from the front.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [u32]);

impl<'a> Cursor<'a> {
    fn words(&mut self, count: usize) -> &'a [u32] {
        self.0.split_off(..count).expect("the checksum holds")
    }

    fn number(&mut self) -> usize {
        self.words(1)[0] as usize
    }

    fn bytes(&mut self, count: usize) -> &'a [u8] {
        &cast_slice(self.words(count.div_ceil(4)))[..count]
    }

    fn text(&mut self, bytes: usize) -> &'a str {
        str::from_utf8(self.bytes(bytes)).expect("the checksum holds")
    }

    fn entry(&mut self) -> Entry<'a> {
        let lengths = self.number();
        let figures = bytemuck::from_bytes(self.bytes(size_of::<Figures>()));
        Entry { figures, words: self.words(lengths & 0xffff), links: cast_slice(self.bytes(2 * (lengths >> 16))) }
    }

    fn record(&mut self) -> (&'a str, Vec<Entry<'a>>) {
        let (bytes, entries) = (self.number(), self.number());
        (self.text(bytes), (0..entries).map(|_| self.entry()).collect())
    }
}

pub struct Part {
    file: Sealed,
    /// Where the index starts, in words, and its length.
    index: (usize, usize),
    pub vocabulary: Vec<String>,
}

impl Part {
    fn open(path: &Path) -> Result<Self> {
        let file = FORMAT.open(path)?;
        let mut cursor = Cursor(cast_slice(&file));
        let (bytes, slots) = (cursor.number(), cursor.number());
        let vocabulary = cursor.text(bytes).split_terminator('\n').map(String::from).collect();
        Ok(Self { index: (2 + bytes.div_ceil(4), slots), vocabulary, file })
    }

    fn slots_and_records(&self) -> (&[u32], &[u32]) {
        cast_slice(&self.file)[self.index.0..].split_at(self.index.1)
    }

    pub fn records(&self) -> impl Iterator<Item = (&str, Vec<Entry<'_>>)> {
        let mut cursor = Cursor(self.slots_and_records().1);
        std::iter::from_fn(move || (!cursor.0.is_empty()).then(|| cursor.record()))
    }
}

pub struct PhraseTable {
    pub parts: Vec<Part>,
}

impl PhraseTable {
    pub fn open(parts: impl Iterator<Item = PathBuf>) -> Result<Self> {
        Ok(Self { parts: parts.map(|path| Part::open(&path)).collect::<Result<_>>()? })
    }

    /// The part whose vocabulary its entries use, and the entries, best first.
    pub fn find(&self, source: &str) -> Option<(usize, Vec<Entry<'_>>)> {
        let part = part_of(source, self.parts.len() as u32) as usize;
        let (slots, records) = self.parts[part].slots_and_records();
        let mut places = probes(hash(source), slots.len()).map_while(|slot| (slots[slot] as usize).checked_sub(1));
        let is_source =
            |&place: &usize| Cursor(&records[place + 2..]).bytes(records[place] as usize) == source.as_bytes();
        Some((part, Cursor(&records[places.find(is_source)?..]).record().1))
    }
}

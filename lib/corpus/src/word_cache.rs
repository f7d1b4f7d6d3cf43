//! Encodes running text, remembering the ids of recent words, since most words have come before.
//!
//! A batch of words goes through each step together, in loops with few branches, so that waits for memory overlap.

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_128;

use crate::short_words::{ShortWord, ShortWords};

/// 8 MiB.
const SLOTS: usize = 1 << 18;
/// A word of more tokens is not remembered.
const MOST_IDS: usize = 5;
const BATCH_BYTES: usize = 4096;
/// Words up to this length are all hashed alike, filled up with a byte that UTF-8 never has.
const PADDED: usize = 32;

/// The ids, their number, and the key. A word's hash chooses its slot, and 88 other bits of the hash are its key.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Slot([u32; CELLS]);
const CELLS: usize = MOST_IDS + 3;
const LENGTH_MASK: u32 = 0xFF;

/// Of the first `length` bytes of `text`: the slot, then the key.
#[inline(always)]
fn hash(text: &[u8], length: usize) -> [u32; 4] {
    const FILLING: [[u8; PADDED]; 2] = [[0; PADDED], [0xFF; PADDED]];
    let hash = match text.first_chunk::<PADDED>() {
        Some(bytes) if length <= PADDED => {
            let filling = &FILLING.as_flattened()[PADDED - length..][..PADDED];
            xxh3_128(&std::array::from_fn::<_, PADDED, _>(|at| bytes[at] | filling[at]))
        }
        _ => xxh3_128(&text[..length]),
    };
    let [slot, first, second, third]: [u32; 4] = bytemuck::cast(hash);
    [slot % SLOTS as u32, first & !LENGTH_MASK, second, third]
}

#[derive(Default)]
pub(crate) struct WordCache {
    slots: Vec<Slot>,
    /// Where each word of the batch starts in the text, and where the next would.
    starts: Vec<usize>,
    hashes: Vec<[u32; 4]>,
    /// A copy of each word's slot, then the ids of the words that were not in theirs.
    cells: Vec<u32>,
    /// Where each word's ids start among the cells, and their number.
    spans: Vec<(usize, usize)>,
    missed: Vec<usize>,
    short: Vec<ShortWord>,
}

impl WordCache {
    /// Encodes single-spaced sentences that each end in a tab or LF, to lie between successive `bounds` in `ids`.
    pub(crate) fn encode(
        &mut self,
        text: &str,
        short_words: Option<&ShortWords>,
        encode_long: impl Fn(&str) -> Result<Vec<u32>>,
        ids: &mut Vec<u32>,
        bounds: &mut Vec<usize>,
    ) -> Result<()> {
        self.slots.resize(SLOTS, Slot::default());
        ids.clear();
        *bounds = vec![0];
        self.starts = vec![0];
        for (batch, bytes) in text.as_bytes().chunks(BATCH_BYTES).enumerate() {
            self.split(bytes, batch * BATCH_BYTES);
            self.look_up(text.as_bytes());
            self.encode_missed(text, short_words, &encode_long)?;
            self.emit(text.as_bytes(), ids, bounds);
        }
        Ok(())
    }

    /// Finds the words that end in `bytes`, which lie at `offset` in the text.
    fn split(&mut self, bytes: &[u8], offset: usize) {
        const ENDS_WORD: [u8; 256] = {
            let mut table = [0; 256];
            (table[b' ' as usize], table[b'\t' as usize], table[b'\n' as usize]) = (1, 1, 1);
            table
        };
        let (mut ends, mut count) = ([0u16; BATCH_BYTES], 0);
        for (at, &byte) in bytes.iter().enumerate() {
            ends[count % BATCH_BYTES] = at as u16;
            count += usize::from(ENDS_WORD[usize::from(byte)]);
        }
        self.starts.drain(..self.starts.len() - 1);
        self.starts.extend(ends[..count].iter().map(|&end| offset + usize::from(end) + 1));
    }

    fn look_up(&mut self, text: &[u8]) {
        self.hashes.clear();
        self.hashes.extend(self.starts.windows(2).map(|word| hash(&text[word[0]..], word[1] - word[0] - 1)));
        let (words, mut missed) = (self.hashes.len(), 0);
        self.cells.resize(words * CELLS, 0);
        let (copies, _) = self.cells.as_chunks_mut::<CELLS>();
        copies.iter_mut().zip(&self.hashes).for_each(|(copy, hash)| *copy = self.slots[hash[0] as usize].0);
        self.missed.resize(words, 0);
        self.spans.resize(words, (0, 0));
        for (word, ((copy, hash), span)) in copies.iter().zip(&self.hashes).zip(&mut self.spans).enumerate() {
            let &[.., first, second, third] = copy;
            *span = (word * CELLS, (first & LENGTH_MASK) as usize);
            self.missed[missed] = word;
            missed += usize::from(((first & !LENGTH_MASK) ^ hash[1]) | (second ^ hash[2]) | (third ^ hash[3]) != 0);
        }
        self.missed.truncate(missed);
    }

    fn encode_missed(
        &mut self,
        text: &str,
        short_words: Option<&ShortWords>,
        encode_long: impl Fn(&str) -> Result<Vec<u32>>,
    ) -> Result<()> {
        self.short.clear();
        for at in 0..self.missed.len() {
            let word = self.missed[at];
            let text = &text[self.starts[word]..self.starts[word + 1] - 1];
            if !text.is_empty() && short_words.is_some_and(|words| words.push(text, &mut self.short)) {
                self.missed[self.short.len() - 1] = word;
            } else {
                self.found(word, encode_long(text)?.into_iter());
            }
        }
        let Some(short_words) = short_words else { return Ok(()) };
        let mut short = std::mem::take(&mut self.short);
        short_words.merge(&mut short);
        short.iter().enumerate().for_each(|(at, word)| self.found(self.missed[at], word.ids()));
        self.short = short;
        Ok(())
    }

    fn found(&mut self, word: usize, ids: impl Iterator<Item = u32>) {
        let start = self.cells.len();
        self.cells.extend(ids);
        let length = self.cells.len() - start;
        self.spans[word] = (start, length);
        // So that a whole slot's worth can be copied from any start.
        self.cells.extend([0; CELLS]);
        if length <= MOST_IDS {
            let [slot, first, second, third] = self.hashes[word];
            let (ids, key) = self.slots[slot as usize].0.split_at_mut(MOST_IDS);
            ids.copy_from_slice(&self.cells[start..][..MOST_IDS]);
            key.copy_from_slice(&[first | length as u32, second, third]);
        }
    }

    fn emit(&self, text: &[u8], ids: &mut Vec<u32>, bounds: &mut Vec<usize>) {
        let (mut written, mut sentences) = (ids.len(), bounds.len());
        ids.resize(written + self.spans.iter().map(|(_, length)| length).sum::<usize>() + CELLS, 0);
        bounds.resize(sentences + self.spans.len(), 0);
        for (&(start, length), &next) in self.spans.iter().zip(&self.starts[1..]) {
            ids[written..][..CELLS].copy_from_slice(&self.cells[start..][..CELLS]);
            if length > CELLS {
                ids[written..][..length].copy_from_slice(&self.cells[start..][..length]);
            }
            written += length;
            bounds[sentences] = written;
            sentences += usize::from(text[next - 1] != b' ');
        }
        ids.truncate(written);
        bounds.truncate(sentences);
    }
}

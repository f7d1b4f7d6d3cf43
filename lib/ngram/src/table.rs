//! The n-grams of one order, in a hash table that nearly always answers from one cache line.
//!
//! A bucket is sixteen little-endian numbers: the checks of its `SLOTS` n-grams, their probabilities, their backoffs if
//! they have any, and last a bit for each n-gram that found it full and lies in a later one. The high bits of a hash
//! choose the bucket and the low ones are the check, so a table is written in one pass over rising hashes.

use std::io::Write;

use anyhow::{Result, ensure};

pub(crate) const BUCKET_BYTES: usize = 64;
pub(crate) type Bucket = [u8; BUCKET_BYTES];
pub(crate) const SLOTS_WITH_BACKOFF: usize = 5;
/// The longest n-grams are no contexts.
pub(crate) const SLOTS_WITHOUT_BACKOFF: usize = 7;
const PASSED: usize = 15;
const LOAD_PERCENT: u64 = 70;
/// After the last bucket that a hash can choose, for those that overflow it.
const SPARE_BUCKETS: usize = 16;

/// Both in log10.
#[derive(Clone, Copy)]
pub(crate) struct Weights {
    pub(crate) probability: f32,
    /// Plus zero where no later word depends on the n-gram. A context whose weight is zero has minus zero.
    pub(crate) backoff: f32,
}

impl Weights {
    pub(crate) fn new(probability: f32, backoff: f32) -> Self {
        Self { probability, backoff: if backoff == 0.0 { 0.0 } else { backoff } }
    }

    pub(crate) fn make_context(&mut self, backoff: f32) {
        self.backoff = if backoff == 0.0 { -0.0 } else { backoff };
    }

    #[inline]
    pub(crate) fn is_context(self) -> bool {
        self.backoff.to_bits() != 0
    }
}

/// The hash of an n-gram with one more word before it.
#[inline]
pub(crate) fn extend(hash: u64, word: u32) -> u64 {
    let product = hash.wrapping_add(word.into()).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    product ^ product >> 32
}

/// Of words that are given the latest first.
#[inline]
pub(crate) fn hash(words: &[u32]) -> u64 {
    words.iter().fold(0x243F_6A88_85A3_08D3, |hash, &word| extend(hash, word))
}

/// Never zero, which marks an empty slot.
#[inline]
fn check(hash: u64) -> u32 {
    hash as u32 | 1
}

#[inline]
fn passed_bit(hash: u64) -> u32 {
    1 << (hash >> 1 & 31)
}

#[inline]
fn home(hash: u64, buckets: usize) -> usize {
    ((u128::from(hash | 1) * (buckets - SPARE_BUCKETS) as u128) >> 64) as usize
}

pub(crate) fn buckets(ngrams: u64, slots: usize) -> usize {
    (u128::from(ngrams) * 100 / u128::from(LOAD_PERCENT * slots as u64)) as usize + 1 + SPARE_BUCKETS
}

#[inline(always)]
pub(crate) fn find<const SLOTS: usize>(table: &[Bucket], hash: u64) -> Option<Weights> {
    for bucket in &table[home(hash, table.len())..] {
        let number = |at: usize| u32::from_le_bytes(bucket.as_chunks().0[at & 15]);
        let matches = (0..SLOTS).fold(0, |matches, slot| matches | u32::from(number(slot) == check(hash)) << slot);
        if matches != 0 {
            let slot = matches.trailing_zeros() as usize;
            let backoff = if SLOTS == SLOTS_WITH_BACKOFF { f32::from_bits(number(2 * SLOTS + slot)) } else { 0.0 };
            return Some(Weights { probability: f32::from_bits(number(SLOTS + slot)), backoff });
        }
        if number(PASSED) & passed_bit(hash) == 0 {
            break;
        }
    }
    None
}

pub(crate) struct TableWriter<'a> {
    out: &'a mut dyn Write,
    slots: usize,
    buckets: usize,
    written: usize,
    /// Those whose home is the next bucket to write, or was an earlier one that is full.
    waiting: Vec<(u64, Weights)>,
}

impl<'a> TableWriter<'a> {
    pub(crate) fn new(out: &'a mut dyn Write, buckets: usize, slots: usize) -> Self {
        Self { out, slots, buckets, written: 0, waiting: Vec::new() }
    }

    /// Hashes must rise, apart from their last bit.
    pub(crate) fn push(&mut self, hash: u64, weights: Weights) -> Result<()> {
        self.write_until(home(hash, self.buckets))?;
        // The latest are placed first, which keeps most n-grams in their own bucket.
        self.waiting.push((hash, weights));
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.write_until(self.buckets)?;
        ensure!(self.waiting.is_empty(), "the n-grams' hashes crowd one end of their table");
        Ok(())
    }

    fn write_until(&mut self, end: usize) -> Result<()> {
        while self.written < end {
            let mut bucket = [0; 16];
            for slot in 0..self.slots {
                let Some((hash, weights)) = self.waiting.pop() else { break };
                bucket[slot] = check(hash);
                bucket[self.slots + slot] = weights.probability.to_bits();
                if self.slots == SLOTS_WITH_BACKOFF {
                    bucket[2 * self.slots + slot] = weights.backoff.to_bits();
                }
            }
            bucket[PASSED] = self.waiting.iter().fold(0, |bits, (hash, _)| bits | passed_bit(*hash));
            self.out.write_all(bucket.map(u32::to_le_bytes).as_flattened())?;
            self.written += 1;
        }
        Ok(())
    }
}

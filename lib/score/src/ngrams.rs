//! The sufficient statistics of both metrics. A corpus's are the sum of its sentences'.

use std::array;

/// Counts of the n-grams of one order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overlap {
    pub hypothesis: u64,
    pub reference: u64,
    pub matched: u64,
}

/// For each place in a sentence, the `ORDERS` symbols from there on in one number, the first in the highest bits.
/// One sort of these brings equal n-grams together for every n.
pub(crate) struct Ngrams<const ORDERS: usize>(Vec<u128>);

impl<const ORDERS: usize> Ngrams<ORDERS> {
    const BITS: usize = 128 / ORDERS;

    /// A symbol plus one must fit in [`Self::BITS`], since zero stands for the end of the sentence.
    pub fn new(symbols: impl DoubleEndedIterator<Item = u32>) -> Self {
        let prepend = |window: &mut u128, symbol: u32| {
            *window = (*window >> Self::BITS) | ((u128::from(symbol) + 1) << (Self::BITS * (ORDERS - 1)));
            Some(*window)
        };
        let mut windows = Vec::with_capacity(symbols.size_hint().1.unwrap_or(0));
        windows.extend(symbols.rev().scan(0, prepend));
        windows.sort_unstable();
        Self(windows)
    }

    pub fn length(&self) -> usize {
        self.0.len()
    }

    /// For n = 1 to `ORDERS`. An n-gram matches as often as any one reference has it.
    pub fn overlaps(&self, references: &[Self], reference_length: usize) -> [Overlap; ORDERS] {
        let mut matched = vec![0_u8; self.length()];
        for reference in references {
            for order in 0..ORDERS {
                self.mark(reference, order, &mut matched);
            }
        }
        array::from_fn(|order| Overlap {
            hypothesis: self.length().saturating_sub(order) as u64,
            reference: reference_length.saturating_sub(order) as u64,
            matched: matched.iter().map(|orders| u64::from((orders >> order) & 1)).sum(),
        })
    }

    /// Sets the order's bit for the n-grams that have a partner. Of equal ones, those are always the first.
    fn mark(&self, reference: &Self, order: usize, matched: &mut [u8]) {
        let shift = Self::BITS * (ORDERS - 1 - order);
        let (ngram, last_symbol) = (u128::MAX << shift, ((1 << Self::BITS) - 1) << shift);
        let (mut here, mut there) = (0, 0);
        while let (Some(ours), Some(theirs)) = (self.0.get(here), reference.0.get(there)) {
            let (ours, theirs) = (ours & ngram, theirs & ngram);
            matched[here] |= u8::from((ours == theirs) & (ours & last_symbol != 0)) << order;
            here += usize::from(ours <= theirs);
            there += usize::from(theirs <= ours);
        }
    }
}

/// The statistics of a corpus, from those of its sentences.
pub fn total<'a, const ORDERS: usize>(sentences: impl IntoIterator<Item = &'a [Overlap; ORDERS]>) -> [Overlap; ORDERS] {
    let mut total = [Overlap::default(); ORDERS];
    for sentence in sentences {
        for (total, overlap) in total.iter_mut().zip(sentence) {
            total.hypothesis += overlap.hypothesis;
            total.reference += overlap.reference;
            total.matched += overlap.matched;
        }
    }
    total
}

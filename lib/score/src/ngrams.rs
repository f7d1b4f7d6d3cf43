//! The sufficient statistics of both metrics. A corpus's are the sum of its sentences'.

use std::array;
use std::collections::HashMap;
use std::hash::Hash;

/// Counts of the n-grams of one order.
#[derive(Clone, Copy, Default)]
pub struct Overlap {
    pub hypothesis: u64,
    pub reference: u64,
    pub matched: u64,
}

/// For n = 1 to `ORDERS`. An n-gram of the reference can be matched once.
pub(crate) fn overlaps<T: Eq + Hash, const ORDERS: usize>(hypothesis: &[T], reference: &[T]) -> [Overlap; ORDERS] {
    array::from_fn(|order| {
        let (hypothesis, reference) = (hypothesis.windows(order + 1), reference.windows(order + 1));
        let mut overlap =
            Overlap { hypothesis: hypothesis.len() as u64, reference: reference.len() as u64, matched: 0 };
        let mut unmatched = HashMap::<&[T], u64>::with_capacity(reference.len());
        for ngram in reference {
            *unmatched.entry(ngram).or_default() += 1;
        }
        for ngram in hypothesis {
            if let Some(left @ 1..) = unmatched.get_mut(ngram) {
                *left -= 1;
                overlap.matched += 1;
            }
        }
        overlap
    })
}

pub(crate) fn total<'a, const ORDERS: usize>(
    sentences: impl IntoIterator<Item = &'a [Overlap; ORDERS]>,
) -> [Overlap; ORDERS] {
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

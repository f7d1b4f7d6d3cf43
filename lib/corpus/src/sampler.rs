//! A shuffled order that is computed, not stored: any place in any epoch costs the same, and no memory.

use xxhash_rust::xxh3::xxh3_64_with_seed;

const ROUNDS: u64 = 6;

/// The sentence at `position` of an endless stream that reshuffles `count` sentences at every epoch.
pub fn shuffled(position: u64, count: u64, seed: u64) -> u64 {
    let key = xxh3_64_with_seed(&(position / count).to_le_bytes(), seed);
    let half = (u64::BITS - (count - 1).leading_zeros()).div_ceil(2).max(1);
    let mask = (1 << half) - 1;
    // A Feistel network permutes the next power of four; going round again until in range permutes `0..count`.
    let mut index = position % count;
    loop {
        let (mut left, mut right) = (index >> half, index & mask);
        for round in 0..ROUNDS {
            (left, right) = (right, left ^ xxh3_64_with_seed(&right.to_le_bytes(), key.wrapping_add(round)) & mask);
        }
        index = left << half | right;
        if index < count {
            return index;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::shuffled;

    #[test]
    fn every_epoch_is_a_new_permutation() {
        for count in [1, 2, 3, 16, 17, 1000] {
            let epoch = |number: u64| (0..count).map(|at| shuffled(number * count + at, count, 7)).collect::<Vec<_>>();
            let mut sorted = epoch(3);
            sorted.sort_unstable();
            assert_eq!(sorted, (0..count).collect::<Vec<_>>());
            assert!(count < 16 || (epoch(0) != epoch(1) && epoch(0) != sorted));
        }
    }
}

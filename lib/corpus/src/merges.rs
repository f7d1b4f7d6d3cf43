//! The BPE algorithm: again and again, the commonest pair of neighbours becomes a new symbol.
//!
//! It gives the merges of the `tokenizers` trainer, which spends most of its time on a hash table for every word and
//! pair. Here a merge tallies its neighbours in plain arrays, and goes to the table once for each distinct one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

/// A rarer pair is never merged. No pair grows commoner once both its symbols exist, so it can be forgotten.
const LEAST_COUNT: u64 = 2;
/// Runs whose first cells are fetched together, so that the waits for memory overlap.
const BATCH: usize = 32;
/// The length, and the two halves of the count.
const HEADER: usize = 3;

type Pair = [u32; 2];

/// Strings of symbols, each with how often it occurs. They lie end to end, each after its header.
#[derive(Default)]
pub(crate) struct Runs {
    cells: Vec<u32>,
    starts: Vec<usize>,
}

impl Runs {
    pub(crate) fn push(&mut self, symbols: impl Iterator<Item = u32>, count: u64) {
        let start = self.cells.len();
        self.starts.push(start);
        self.cells.extend([0, count as u32, (count >> 32) as u32]);
        self.cells.extend(symbols);
        self.cells[start] = (self.cells.len() - start - HEADER) as u32;
    }

    /// Its length, its symbols and its count.
    fn at(&mut self, start: usize) -> (&mut u32, &mut [u32], u64) {
        let [length, low, high, rest @ ..] = &mut self.cells[start..] else { unreachable!("a run has a header") };
        let symbols = &mut rest[..*length as usize];
        (length, symbols, u64::from(*low) | u64::from(*high) << 32)
    }
}

#[derive(Clone, Default)]
struct Occurrences {
    count: u64,
    /// The starts of runs that have had the pair, once for each time.
    runs: Vec<usize>,
}

impl Occurrences {
    fn add(&mut self, run: usize, count: u64) {
        self.count += count;
        self.runs.push(run);
    }
}

/// The symbols found on one side of a pair while it is merged.
struct Neighbours {
    by_symbol: Vec<Occurrences>,
    found: Vec<u32>,
}

impl Neighbours {
    fn add(&mut self, symbol: u32, run: usize, count: u64) {
        let occurrences = &mut self.by_symbol[symbol as usize];
        if occurrences.count == 0 {
            self.found.push(symbol);
        }
        occurrences.add(run, count);
    }

    fn drain(&mut self) -> impl Iterator<Item = (u32, Occurrences)> {
        self.found.drain(..).map(|symbol| (symbol, std::mem::take(&mut self.by_symbol[symbol as usize])))
    }
}

#[derive(Default)]
struct Pairs {
    table: FxHashMap<Pair, Occurrences>,
    /// With counts that may have fallen since. Among equals, the pair of earlier symbols wins.
    queue: BinaryHeap<(u64, Reverse<Pair>)>,
}

impl Pairs {
    fn insert(&mut self, pair: Pair, occurrences: Occurrences) {
        if occurrences.count >= LEAST_COUNT {
            self.queue.push((occurrences.count, Reverse(pair)));
            self.table.insert(pair, occurrences);
        }
    }

    fn subtract(&mut self, pair: Pair, count: u64) {
        if let Some(occurrences) = self.table.get_mut(&pair) {
            occurrences.count -= count;
        }
    }

    fn pop_commonest(&mut self) -> Option<(Pair, Vec<usize>)> {
        loop {
            let (count, Reverse(pair)) = self.queue.pop()?;
            let occurrences = self.table.remove(&pair).expect("a pair is queued once");
            if occurrences.count == count {
                return Some((pair, occurrences.runs));
            }
            self.insert(pair, occurrences);
        }
    }
}

/// The pairs that make the symbols from number `symbols` on, until there are `vocabulary` or no pair is left.
pub(crate) fn learn(mut runs: Runs, symbols: usize, vocabulary: usize) -> Vec<Pair> {
    let mut first = FxHashMap::<Pair, Occurrences>::default();
    for run in std::mem::take(&mut runs.starts) {
        let (_, symbols, count) = runs.at(run);
        symbols.windows(2).for_each(|pair| first.entry([pair[0], pair[1]]).or_default().add(run, count));
    }
    let mut pairs = Pairs::default();
    first.into_iter().for_each(|(pair, occurrences)| pairs.insert(pair, occurrences));

    let last_cell = runs.cells.len().saturating_sub(1);
    let neighbours = || Neighbours { by_symbol: vec![Occurrences::default(); vocabulary], found: Vec::new() };
    let (mut before, mut after, mut merges) = (neighbours(), neighbours(), Vec::new());
    for new in symbols as u32..vocabulary as u32 {
        let Some((pair @ [left, right], places)) = pairs.pop_commonest() else { break };
        merges.push(pair);
        for batch in places.chunks(BATCH) {
            std::hint::black_box(
                batch.iter().fold(0, |sum, &run| sum ^ runs.cells[run] ^ runs.cells[last_cell.min(run + 12)]),
            );
            batch.iter().for_each(|&run| merge(&mut runs, run, pair, new, &mut before, &mut after));
        }
        // In this order: where the pair repeats, the second merge takes away a pair that the first has made.
        for (symbol, occurrences) in after.drain() {
            pairs.subtract([right, symbol], occurrences.count);
            pairs.insert([new, symbol], occurrences);
        }
        for (symbol, occurrences) in before.drain() {
            pairs.subtract([symbol, left], occurrences.count);
            pairs.insert([symbol, new], occurrences);
        }
    }
    merges
}

fn merge(runs: &mut Runs, run: usize, pair: Pair, new: u32, before: &mut Neighbours, after: &mut Neighbours) {
    let (length, symbols, count) = runs.at(run);
    let (mut read, mut written) = (0, 0);
    while read < symbols.len() {
        let is_pair = symbols[read..].first_chunk() == Some(&pair);
        if is_pair {
            symbols[..written].last().into_iter().for_each(|&symbol| before.add(symbol, run, count));
            symbols.get(read + 2).into_iter().for_each(|&symbol| after.add(symbol, run, count));
        }
        symbols[written] = if is_pair { new } else { symbols[read] };
        (read, written) = (read + 1 + usize::from(is_pair), written + 1);
    }
    *length = written as u32;
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use tokenizers_training::models::bpe::{BPE, BpeTrainer};

    use super::*;

    #[test]
    fn the_merges_are_those_of_the_tokenizers_trainer() {
        let mut random = ChaCha8Rng::seed_from_u64(3);
        for case in 0..60 {
            // Few letters make for many ties, and for pairs that repeat and overlap.
            let mut tokens = Vec::from_iter(('a'..='z').take(1 + case % 6).map(String::from));
            let (letters, vocabulary) = (tokens.len() as u32, tokens.len() + random.random_range(1..300));
            let mut words = Vec::from_iter((0..letters).map(|letter| vec![letter]));
            for _ in 0..random.random_range(1..200) {
                words.push((0..random.random_range(1..20)).map(|_| random.random_range(0..letters)).collect());
            }
            let (mut runs, mut counts) = (Runs::default(), HashMap::<String, u64>::new());
            for word in words {
                let count = random.random_range(1..4);
                *counts.entry(word.iter().map(|&id| tokens[id as usize].as_str()).collect()).or_default() += count;
                runs.push(word.into_iter(), count);
            }
            let spell = |pair: Pair| {
                let parts = pair.map(|id| tokens[id as usize].clone());
                tokens.push(parts.concat());
                parts
            };
            let ours: Vec<_> = learn(runs, letters as usize, vocabulary).into_iter().map(spell).collect();

            let trainer = BpeTrainer::builder().vocab_size(vocabulary).min_frequency(2).show_progress(false).build();
            let (mut model, counts) = (BPE::default(), counts.into_iter().map(|(word, count)| (word.into(), count)));
            trainer.do_train(&counts.collect(), &mut model).unwrap();
            assert_eq!(serde_json::json!(ours), serde_json::to_value(&model).unwrap()["merges"], "case {case}");
        }
    }
}

//! What to train, and within what means.

use std::path::PathBuf;

use anyhow::{Result, ensure};

pub const MAX_ORDER: usize = 6;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub order: usize,
    /// For each order from 1, n-grams seen this often or less are dropped. The last number serves the higher orders.
    pub prune: Vec<u64>,
    /// In bytes. What does not fit goes to the scratch folder.
    pub memory: usize,
    /// By default the model's folder, or the system's temporary one for a model that stays in memory.
    pub scratch: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { order: 5, prune: Vec::new(), memory: 2 << 30, scratch: None }
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        let Self { order, prune, .. } = self;
        ensure!((1..=MAX_ORDER).contains(order), "the order is {order}: choose one from 1 to {MAX_ORDER}");
        let given = prune.len();
        ensure!(given <= *order, "there are {given} pruning thresholds for {order} orders: give at most one for each");
        ensure!(
            prune.is_sorted(),
            "the pruning thresholds {prune:?} fall: an n-gram needs its shorter parts, so give each order at least the \
             threshold of the one before"
        );
        Ok(())
    }

    /// Whether an n-gram with so many words of context stays in the model.
    pub(crate) fn keeps(&self, depth: usize, occurrences: u32) -> bool {
        u64::from(occurrences) > self.prune.get(depth).or(self.prune.last()).copied().unwrap_or(0)
    }

    /// The bytes that a pass may hold of its input, and again of its output, once words have taken theirs.
    pub(crate) fn room(&self, word_bytes: usize) -> Result<usize> {
        ensure!(
            word_bytes <= self.memory / 4 * 3,
            "the text has too many different words for {} MiB of memory: allow more with --memory, or split \
             punctuation from words",
            self.memory >> 20
        );
        // The last third is for the allocator, the reading of text and the program itself.
        Ok((self.memory - word_bytes) / 3)
    }
}

//! What a model remembers of the words so far.

use std::hash::{Hash, Hasher};

use crate::MAX_ORDER;

pub(crate) const CONTEXT: usize = MAX_ORDER - 1;
pub(crate) const NO_WORD: u32 = u32::MAX;

/// Only the words that can still change a probability, so equal states give equal scores to whatever follows.
#[derive(Clone, Copy, Debug)]
pub struct State {
    /// The latest first, then `NO_WORD`.
    pub(crate) words: [u32; CONTEXT],
    /// Of the latest one, two… words, then zeros. They follow from the words, and save looking them up again.
    pub(crate) backoffs: [f32; CONTEXT],
}

impl State {
    /// No context, as for a phrase whose place is not known yet.
    pub const EMPTY: Self = Self { words: [NO_WORD; CONTEXT], backoffs: [0.0; CONTEXT] };
}

impl PartialEq for State {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.words == other.words
    }
}

impl Eq for State {}

impl Hash for State {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let [a, b, c, d, e] = self.words.map(u64::from);
        (a << 32 | b, c << 32 | d, e).hash(hasher);
    }
}

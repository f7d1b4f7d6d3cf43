//! Which source tokens a hypothesis has translated.

use crate::chart::Index;

pub const WINDOW: usize = u32::BITS as usize;

/// The first token not yet translated, and a bit for each from there on that is. So sentences may be of any length.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Coverage {
    open: u32,
    done: u32,
}

impl Coverage {
    pub fn open(self) -> usize {
        self.open as usize
    }

    /// With these tokens too, unless it has one of them.
    pub fn with(self, start: usize, tokens: usize) -> Option<Self> {
        let bits = ((1 << tokens) - 1) << (start - self.open());
        let done = self.done | bits;
        (self.done & bits == 0)
            .then(|| Self { open: self.open + done.trailing_ones(), done: done >> done.trailing_ones() })
    }

    /// What the other tokens are expected to score.
    pub fn future(self, index: &Index) -> f32 {
        let (mut at, mut done, mut score) = (self.open(), self.done, 0.0);
        while done != 0 {
            let gap = done.trailing_zeros();
            let passed = gap + (done >> gap).trailing_ones();
            score += index.gap(at, gap as usize);
            (at, done) = (at + passed as usize, done >> passed);
        }
        score + index.tail(at)
    }
}

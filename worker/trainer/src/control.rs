//! What the threads that take orders and keep watch share with the one that runs an assignment.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use patois_kernels::collective::Lifeline;

use crate::training::Wish;

#[derive(Default)]
pub struct Control {
    pub lifeline: Arc<Lifeline>,
    stop: AtomicBool,
    save: AtomicBool,
    turns: AtomicU64,
}

impl Control {
    pub fn stop(&self, save: bool) {
        self.save.fetch_or(save, SeqCst);
        self.stop.store(true, SeqCst);
    }

    pub fn wish(&self) -> Wish {
        Wish { stop: self.stop.load(SeqCst), save: self.save.load(SeqCst) }
    }

    /// Rises when a step begins and when it ends, so it is odd during one.
    pub fn turns(&self) -> u64 {
        self.turns.load(SeqCst)
    }

    /// For work that keeps a processor busy unless it waits for the group.
    pub fn stepping<T>(&self, step: impl FnOnce() -> T) -> T {
        self.turns.fetch_add(1, SeqCst);
        let outcome = step();
        self.turns.fetch_add(1, SeqCst);
        outcome
    }
}

//! The trainers of one kind, as one round of scheduling shares them out.

use std::collections::BTreeMap;

use super::{Slot, WorkerId};

#[derive(Default)]
pub struct Pool {
    /// All that may be given work, busy or not.
    pub usable: usize,
    /// How many of those no earlier job is due.
    pub unclaimed: usize,
    /// How many can start now.
    pub free: usize,
    by_worker: BTreeMap<WorkerId, Vec<Slot>>,
}

impl Pool {
    pub fn add_free(&mut self, slot: Slot) {
        self.by_worker.entry(slot.worker).or_default().push(slot);
        self.free += 1;
    }

    /// Whether it was free.
    pub fn remove(&mut self, slot: Slot) -> bool {
        let slots = self.by_worker.get_mut(&slot.worker);
        let removed = slots.is_some_and(|slots| slots.extract_if(.., |other| *other == slot).count() > 0);
        self.free -= usize::from(removed);
        removed
    }

    /// Gives as many as are unclaimed, up to `wanted`.
    pub fn claim(&mut self, wanted: usize) -> usize {
        let claimed = wanted.min(self.unclaimed);
        self.unclaimed -= claimed;
        claimed
    }

    /// Up to `wanted` free ones, from as few workers as can be, and from the fullest that has enough.
    pub fn take(&mut self, wanted: usize) -> Vec<Slot> {
        let (mut taken, wanted) = (Vec::new(), wanted.min(self.free));
        while taken.len() < wanted {
            let lacking = wanted - taken.len();
            let misfit = |slots: &&mut Vec<Slot>| (lacking.saturating_sub(slots.len()), slots.len());
            let Some(slots) = self.by_worker.values_mut().min_by_key(misfit) else { break };
            taken.extend(slots.drain(..lacking.min(slots.len())));
        }
        self.free -= taken.len();
        taken
    }
}

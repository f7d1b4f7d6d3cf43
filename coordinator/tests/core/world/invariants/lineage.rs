//! Which training state of a stage is stale, and which must not be lost.

use std::collections::BTreeSet;

use patois_coordinator::core::Slot;
use patois_proto::trainer::{Held, Member};

#[derive(Default)]
pub struct Lineage {
    /// The job of the latest generation that was stored.
    pub job: String,
    pub generation: u64,
    /// The latest that rank 0 was told of, and the step at which it was to start.
    pub announced: u64,
    first_step: u64,
    /// Earlier generations are stale, as the store shows.
    stored_floor: u64,
    /// The same, as this leader has heard since it last read the store.
    heard_floor: u64,
    /// The state of earlier generations may be dropped.
    wanted_from: u64,
    /// Trainers that held the last copy of some state when the latest generation's members were chosen.
    pub untouchable: BTreeSet<Slot>,
    /// Only its rank 0 has been told so far.
    pub reserves: bool,
}

impl Lineage {
    pub fn announce(&mut self, terms: &Member) {
        assert!(terms.generation > self.announced, "a generation was reused");
        let origin = terms.donated.as_ref().map_or(terms.generation, |held| held.generation);
        assert!(origin >= self.stored_floor.max(self.heard_floor), "stale state was donated");
        (self.announced, self.first_step, self.reserves) = (terms.generation, terms.first_step(), terms.world > 1);
        self.supersede_before(origin);
    }

    pub fn supersede_before(&mut self, generation: u64) {
        self.stored_floor = self.stored_floor.max(generation);
        self.wanted_from = self.wanted_from.max(generation);
    }

    pub fn hear_progress(&mut self, generation: u64) {
        (self.heard_floor, self.wanted_from) = (generation, self.wanted_from.max(generation));
    }

    pub fn forget_progress(&mut self) {
        self.heard_floor = 0;
    }

    /// The job has left the stage, or has diverged.
    pub fn want_none(&mut self) {
        self.wanted_from = self.generation + 1;
    }

    pub fn wants(&self, generation: u64) -> bool {
        generation >= self.wanted_from
    }

    /// A holder that was away when a later generation formed is worth no more than that one's start.
    pub fn worth(&self, held: &Held) -> Option<u64> {
        let step = if held.generation < self.announced { held.step.min(self.first_step) } else { held.step };
        self.wants(held.generation).then_some(step)
    }
}

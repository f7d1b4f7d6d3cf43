//! Training state that lies in idle trainers' memory, and which of it a job may carry on from.

use std::collections::HashMap;

use patois_job::Mode;
use patois_proto::trainer::{Condition, Held};

use super::{Core, JobKey, Slot};

/// The trainer with a job's best state.
#[derive(Clone)]
pub struct Holder {
    pub slot: Slot,
    pub held: Held,
    /// No checkpoint has its step, so it must be given no other work.
    pub unsaved: bool,
}

impl Core {
    pub(super) fn held_by(&self, slot: Slot) -> Option<&Held> {
        let trainer = self.trainers.get(&slot).filter(|trainer| trainer.duty.is_none())?;
        if let Condition::Ready(held) = &trainer.condition { held.as_ref() } else { None }
    }

    /// By the stage's key.
    pub(super) fn holders(&self) -> HashMap<String, Vec<Slot>> {
        let mut holders = HashMap::<_, Vec<_>>::new();
        for (&slot, trainer) in &self.trainers {
            if let (None, Condition::Ready(Some(held))) = (&trainer.duty, &trainer.condition) {
                holders.entry(held.key.clone()).or_default().push(slot);
            }
        }
        holders
    }

    /// A generation's members are at most a step apart, so among them one that can stay is worth more than that step.
    pub(super) fn best_holder(&self, job: JobKey, among: &[Slot]) -> Option<Holder> {
        let open = self.jobs[&job].opened()?;
        let Mode::Gang { steps } = open.stage.mode else { return None };
        let saved = open.record.resumable(steps);
        let is_current = |held: &Held| {
            (&held.key, held.steps) == (&open.stage.key, steps)
                && (open.record.oldest..=open.record.generation).contains(&held.generation)
                && saved
                    .iter()
                    .all(|entry| (entry.checkpoint.generation, entry.checkpoint.step) <= (held.generation, held.step))
        };
        let current =
            among.iter().filter_map(|&slot| Some((slot, self.held_by(slot).filter(|held| is_current(held))?)));
        // Of equals, the worker that has been here longest.
        let (slot, held) =
            current.rev().max_by_key(|(slot, held)| (held.generation, self.is_usable(*slot), held.step))?;
        let unsaved = held.step > 0 && saved.iter().all(|entry| entry.checkpoint.step != held.step);
        Some(Holder { slot, held: held.clone(), unsaved })
    }
}

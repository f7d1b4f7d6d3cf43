//! Keeps track of what the leader knows.

use patois_coordinator::core::{Effect, Event, Slot, WorkerId};
use patois_proto::cluster::{DeviceKind, Running};
use patois_proto::trainer::{Condition, Fault, Held, Member, Report, Role};

use super::{Disk, Invariants, Lineage};

pub struct Heard {
    pub kind: DeviceKind,
    condition: Condition,
    pub running: Option<Running>,
    pub killed: bool,
}

impl Heard {
    pub fn held(&self) -> Option<&Held> {
        if let (Condition::Ready(held), None) = (&self.condition, &self.running) { held.as_ref() } else { None }
    }

    pub fn duty(&self) -> Option<&Running> {
        self.running.as_ref().filter(|_| !self.killed)
    }

    pub fn member(&self) -> Option<(&str, &Member)> {
        let duty = self.duty()?;
        if let Role::Member(member) = &duty.role { Some((&duty.key, member)) } else { None }
    }
}

fn train_key(of_prepare: &str) -> String {
    of_prepare.replace("prepare", "train")
}

impl Invariants {
    pub fn change_leader(&mut self, disk: &Disk) {
        *self = Self { lineages: std::mem::take(&mut self.lineages), ..Self::default() };
        for (key, lineage) in &mut self.lineages {
            lineage.forget_progress();
            lineage.reserves = false;
            // The last leader stored a generation and died before announcing it.
            if let Some(record) = disk.records.get(key).filter(|record| record.generation > lineage.announced) {
                lineage.supersede_before(record.oldest);
            }
            // Another job has found their common input damaged, so this one starts from there too.
            if !disk.finished.iter().any(|done| done.stage.name == "prepare" && train_key(&done.stage.key) == *key) {
                lineage.want_none();
            }
        }
    }

    pub(super) fn lineage(&mut self, key: &str) -> &mut Lineage {
        self.lineages.entry(key.into()).or_default()
    }

    pub(super) fn forget(&mut self, worker: WorkerId) {
        self.workers.remove(&worker);
        self.trainers.retain(|slot, _| slot.worker != worker);
    }

    pub fn hear(&mut self, event: &Event) {
        self.just_saved = None;
        match *event {
            Event::Joined { worker, ref node } => {
                if let Some((&earlier, _)) = self.workers.iter().find(|(_, other)| other.instance == node.instance) {
                    self.forget(earlier);
                }
                for (index, found) in (0..).zip(node.trainers.clone()) {
                    let (kind, condition, running) = (found.kind, found.condition, found.running);
                    self.trainers.insert(Slot { worker, index }, Heard { kind, condition, running, killed: false });
                }
                self.workers.insert(worker, node.clone());
            }
            Event::Leaving { worker } => drop(self.leaving.insert(worker)),
            Event::Lost { worker } => self.forget(worker),
            Event::Report { slot, ticket, ref report } => self.hear_report(slot, ticket, report),
            _ => {}
        }
    }

    fn hear_report(&mut self, slot: Slot, ticket: u64, report: &Report) {
        let Some(trainer) = self.trainers.get_mut(&slot) else { return };
        if let Report::Condition(condition) = report {
            return trainer.condition = condition.clone();
        }
        if trainer.running.as_ref().is_none_or(|running| running.ticket != ticket) {
            return;
        }
        if let Some((key, member)) = trainer.member() {
            let lineage = self.lineages.get_mut(key).unwrap();
            assert_eq!(member.generation, lineage.generation, "a stale member was left running");
            match (report, member.rank) {
                (Report::Progress(_), 0) => lineage.hear_progress(member.generation),
                (Report::Saved(checkpoint), 0) => self.just_saved = Some(checkpoint.clone()),
                (Report::Failed { fault: Fault::Diverged(_), .. }, _) => lineage.want_none(),
                _ => {}
            }
        }
        if report.closes() {
            (trainer.running, trainer.killed) = (None, false);
        }
    }

    /// A job that leaves a stage wants its state no more, whichever of that decision's effects comes first.
    pub fn foresee(&mut self, effects: &[Effect]) {
        for effect in effects {
            let job = match effect {
                Effect::SaveJob(record) if record.status.state.has_ended() => &record.status.id,
                Effect::Finish { job, .. } | Effect::Discard { job, .. } => job,
                _ => continue,
            };
            self.lineages.values_mut().filter(|lineage| lineage.job == *job).for_each(Lineage::want_none);
        }
    }
}

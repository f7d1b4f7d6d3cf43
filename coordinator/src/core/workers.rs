//! Workers and their trainers: which of them may be given work.

use std::collections::BTreeSet;

use patois_proto::cluster::{DeviceKind, Node};
use patois_proto::trainer::{Condition, Fault, Report};

use super::{Core, Duty, Effect, JobKey, Order, Part, Slot, WorkerId};

const QUARANTINE_SECONDS: f64 = 300.0;
/// So many crashes within so many seconds put a trainer in quarantine.
const CRASH_LOOP: (usize, f64) = (3, 60.0);

pub struct Worker {
    /// Without its trainers.
    pub node: Node,
    pub leaving: bool,
    pub drained: bool,
}

fn is_drained(names: &BTreeSet<String>, node: &Node) -> bool {
    names.contains(&node.name) || names.contains(&node.host)
}

pub struct Trainer {
    pub kind: DeviceKind,
    pub condition: Condition,
    pub duty: Option<Duty>,
    pub quarantine: Option<Quarantine>,
    /// The times of its recent ones.
    crashes: Vec<f64>,
}

pub struct Quarantine {
    pub until: f64,
    pub reason: String,
    /// The job that it failed.
    pub job: JobKey,
}

impl Worker {
    pub fn is_called(&self, name: &str) -> bool {
        self.node.name == name || self.node.host == name
    }
}

impl Core {
    pub(super) fn trainers_of(&self, worker: WorkerId) -> impl Iterator<Item = (Slot, &Trainer)> {
        let all = Slot { worker, index: 0 }..=Slot { worker, index: u32::MAX };
        self.trainers.range(all).map(|(slot, trainer)| (*slot, trainer))
    }

    pub(super) fn slots_of(&self, worker: WorkerId) -> Vec<Slot> {
        self.trainers_of(worker).map(|(slot, _)| slot).collect()
    }

    pub(super) fn name_of(&self, slot: Slot) -> String {
        format!("trainer {} of {}", slot.index, self.workers[&slot.worker].node.name)
    }

    pub(super) fn is_usable(&self, slot: Slot) -> bool {
        let worker = &self.workers[&slot.worker];
        !worker.leaving && !worker.drained && self.trainers[&slot].quarantine.is_none()
    }

    pub(super) fn joined(&mut self, worker: WorkerId, mut node: Node) {
        // It may have noticed the end of its last session before this side did.
        if let Some((&earlier, _)) = self.workers.iter().find(|(_, other)| other.node.instance == node.instance) {
            self.lost(earlier);
            self.effects.push(Effect::Release { worker: earlier });
            self.review_gangs();
        }
        let trainers = std::mem::take(&mut node.trainers);
        self.announce(None, format!("worker {} joined; trainers: {}", node.name, trainers.len()));
        let drained = is_drained(&self.drained, &node);
        self.workers.insert(worker, Worker { node, leaving: false, drained });
        for (index, found) in (0..).zip(trainers) {
            let (slot, kind, condition) = (Slot { worker, index }, found.kind, found.condition);
            self.trainers.insert(slot, Trainer { kind, condition, duty: None, quarantine: None, crashes: Vec::new() });
            if let Some(running) = found.running {
                self.adopt(slot, running);
            }
        }
    }

    /// Its gangs have been told by the worker itself to save and stop.
    pub(super) fn leaving(&mut self, worker: WorkerId) {
        let Some(leaver) = self.workers.get_mut(&worker) else { return };
        leaver.leaving = true;
        for slot in self.slots_of(worker) {
            if self.duty(slot).is_some_and(|duty| matches!(duty.part, Part::Task(_))) {
                self.order(slot, Order::Kill);
            }
        }
    }

    pub(super) fn release_leavers(&mut self, needed: &BTreeSet<WorkerId>) {
        let leavers =
            self.workers.iter().filter(|(id, worker)| worker.leaving && !needed.contains(id)).map(|(id, _)| *id);
        let is_idle = |worker: &WorkerId| self.trainers_of(*worker).all(|(_, trainer)| trainer.duty.is_none());
        for worker in Vec::from_iter(leavers.filter(is_idle)) {
            self.forget(worker, "left");
            self.effects.push(Effect::Release { worker });
        }
    }

    pub(super) fn lost(&mut self, worker: WorkerId) {
        if !self.workers.contains_key(&worker) {
            return;
        }
        for slot in self.slots_of(worker) {
            self.close(slot, Report::Failed { cause: "its worker was lost".into(), fault: Fault::Lost });
            self.set_duty(slot, None);
        }
        self.forget(worker, "was lost");
    }

    fn forget(&mut self, worker: WorkerId, how: &str) {
        for slot in self.slots_of(worker) {
            self.trainers.remove(&slot);
        }
        if let Some(gone) = self.workers.remove(&worker) {
            self.announce(None, format!("worker {} {how}", gone.node.name));
        }
    }

    pub(super) fn drain(&mut self, name: String, drained: bool) {
        let named =
            Vec::from_iter(self.workers.iter().filter(|(_, worker)| worker.is_called(&name)).map(|(id, _)| *id));
        self.announce(None, format!("{name} was {} on request", if drained { "drained" } else { "undrained" }));
        if drained {
            self.drained.insert(name);
        } else {
            self.drained.remove(&name);
            for worker in named {
                self.drained.remove(&self.workers[&worker].node.name);
                for slot in self.slots_of(worker) {
                    self.trainers.entry(slot).and_modify(|trainer| trainer.quarantine = None);
                }
            }
        }
        for worker in self.workers.values_mut() {
            worker.drained = is_drained(&self.drained, &worker.node);
        }
        self.effects.push(Effect::SaveDrained(self.drained.clone()));
    }

    /// Holds a fault against the trainer that had it.
    pub(super) fn blame(&mut self, slot: Slot, job: JobKey, fault: &Fault, cause: &str) {
        let (now, name) = (self.now, self.name_of(slot));
        let Some(Trainer { crashes, .. }) = self.trainers.get_mut(&slot) else { return };
        crashes.retain(|time| now - time < CRASH_LOOP.1);
        crashes.extend((*fault == Fault::Crash).then_some(now));
        match fault {
            Fault::Unfit => self.quarantine(&self.slots_of(slot.worker), job, format!("{name}: {cause}")),
            Fault::Hang => self.quarantine(&[slot], job, format!("{name} hung")),
            Fault::Crash if crashes.len() >= CRASH_LOOP.0 => {
                self.quarantine(&[slot], job, format!("{name} crashed {} times in a minute", CRASH_LOOP.0));
            }
            _ => {}
        }
    }

    /// A cluster's last trainers are spared: a job had better fail with its cause than wait for them.
    pub(super) fn quarantine(&mut self, slots: &[Slot], job: JobKey, reason: String) {
        if !self.trainers.keys().any(|slot| !slots.contains(slot) && self.is_usable(*slot)) {
            return;
        }
        for slot in slots {
            let quarantine = Quarantine { until: self.now + QUARANTINE_SECONDS, reason: reason.clone(), job };
            self.trainers.entry(*slot).and_modify(|trainer| trainer.quarantine = Some(quarantine));
        }
        self.announce(Some(job), format!("in quarantine for {QUARANTINE_SECONDS} s: {reason}"));
    }

    pub(super) fn lift_quarantines(&mut self, is_over: impl Fn(&Quarantine) -> bool) {
        for trainer in self.trainers.values_mut() {
            trainer.quarantine.take_if(|quarantine| is_over(quarantine));
        }
    }
}

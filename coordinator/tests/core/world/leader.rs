//! The driver's part: it feeds the core, carries its effects out, and may die between any two of them.

use std::collections::VecDeque;

use patois_coordinator::core::{Core, Effect, Event, Stored};
use rand::Rng;

use super::{Given, PLANNER, World};

/// A job tries a disk that is still full after so long.
const TRY_AGAIN_SECONDS: f64 = 30.0;

impl World {
    /// Without a leader, nobody hears it.
    pub fn send(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front().filter(|_| self.election.is_none()) {
            if !matches!(event, Event::Tick) {
                self.trace(format_args!("{event:?}"));
            }
            self.invariants.hear(&event);
            let effects = match event.is_from_worker() && self.random.random_bool(self.backlog) {
                true => self.core.note(self.now, event),
                false => self.core.handle(self.now, event),
            };
            self.invariants.foresee(&effects);
            for effect in effects {
                if self.fuse == Some(0) {
                    return self.kill_leader(1.0);
                }
                self.fuse = self.fuse.map(|fuse| fuse - 1);
                self.trace(format_args!("    {effect:?}"));
                self.invariants.check(&effect, &self.disk, &self.core);
                events.extend(self.carry_out(effect));
            }
        }
    }

    pub fn trace(&self, line: std::fmt::Arguments) {
        if self.traces {
            println!("{:6.1} {line}", self.now);
        }
    }

    /// Some of the orders that are on their way still arrive.
    pub fn kill_leader(&mut self, outage: f64) {
        self.trace(format_args!("the leader dies"));
        (self.fuse, self.election) = (None, Some(self.now + outage));
        self.awaiting_room.clear();
        (0..self.machines.len()).for_each(|machine| self.disconnect(machine, 0.0));
        self.sessions.clear();
    }

    pub fn has_leader(&self) -> bool {
        self.election.is_none()
    }

    pub(super) fn lead(&mut self) {
        let (now, is_full) = (self.now, self.disk.is_full);
        if self.election.take_if(|time| *time <= now).is_some() {
            let stored =
                Stored { jobs: self.disk.jobs.values().cloned().collect(), drained: self.disk.drained.clone() };
            self.core = Core::new(PLANNER, stored, now);
            self.invariants.change_leader(&self.disk);
        }
        self.send(Event::Tick);
        let may_try = |(_, since): &mut (String, f64)| !is_full || now > *since + TRY_AGAIN_SECONDS;
        for (job, _) in Vec::from_iter(self.awaiting_room.extract_if(.., may_try)) {
            self.send(Event::Room { job });
        }
    }

    fn carry_out(&mut self, effect: Effect) -> Option<Event> {
        if let Effect::Run { job, stage, role, .. } = &effect {
            self.history.push(Given { job: job.clone(), stage: stage.name.clone(), role: role.clone() });
        }
        let disk = &mut self.disk;
        match effect {
            Effect::SaveJob(record) => drop(disk.jobs.insert(record.status.id.clone(), *record)),
            Effect::DeleteJob { job } => drop(disk.jobs.remove(&job)),
            Effect::SaveDrained(names) => disk.drained = names,
            Effect::Survey { job, stage } => {
                return Some(Event::Surveyed { job, survey: Box::new(Ok(disk.survey(&stage))) });
            }
            Effect::Claim { stage, record, .. } => drop(disk.records.insert(stage.key, record)),
            Effect::Commit { stage, record, .. } => disk.commit(stage.key, record),
            Effect::KeepTask { stage, index, task, .. } => {
                disk.tasks.entry(stage.key).or_default().insert(index, task);
            }
            Effect::Finish { finished, .. } => {
                disk.tasks.remove(&finished.stage.key);
                disk.finished.push(finished);
            }
            Effect::Discard { stage, .. } => disk.finished.retain(|finished| finished.stage != stage),
            Effect::AwaitRoom { job } => self.awaiting_room.push((job, self.now)),
            Effect::Run { slot, .. } | Effect::Order { slot, .. } => self.post(slot.worker, effect),
            Effect::Probe { worker, .. } | Effect::Release { worker } => self.post(worker, effect),
            Effect::Log { line, .. } | Effect::Announce { line } => self.log.push(line),
            Effect::Progressed { .. } | Effect::Sampled { .. } | Effect::Restarted { .. } => {}
        }
        None
    }
}

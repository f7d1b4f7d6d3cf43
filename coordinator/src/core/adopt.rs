//! Taking over work that began under another leader, or in a worker's earlier session.

use patois_job::Mode;
use patois_proto::State;
use patois_proto::cluster::Running;
use patois_proto::trainer::Role;

use super::gang::Gang;
use super::{Core, Duty, JobKey, JobRecord, Order, Part, Slot};

/// Enough for workers that saw the old leader's connection close.
const QUIET_SECONDS: f64 = 1.5;
/// With the election before it, enough for those that must wait for their pings to go unanswered.
const REJOIN_SECONDS: f64 = 10.0;

impl Core {
    pub(super) fn take_up(&mut self, record: JobRecord) {
        let (state, now) = (record.status.state, self.now);
        let job = self.add(record);
        if !state.has_ended() {
            self.quiet_until = now + QUIET_SECONDS;
        }
        if state == State::Running {
            self.job(job).expected_until = now + REJOIN_SECONDS;
        }
    }

    /// While some members have yet to come back, the cluster seems smaller than it is.
    pub(super) fn awaits_members(&self) -> bool {
        self.jobs.values().any(|job| match job.gang() {
            Some(gang) => !gang.missing.is_empty(),
            None => self.now < job.expected_until && job.slots.is_empty() && job.opened().is_some(),
        })
    }

    /// What is out of date is killed, so it can commit nothing and donate nothing.
    pub(super) fn adopt(&mut self, slot: Slot, running: Running) {
        let (ticket, key) = (running.ticket, running.key.clone());
        self.tickets = self.tickets.max(ticket);
        match self.unfinished(&running.job).and_then(|job| Some((job, self.vacancy(job, slot, running)?))) {
            Some((job, part)) => {
                self.occupy(job, slot, ticket, part);
                // It was given up, but may hold the best state.
                if self.jobs[&job].gang().is_some_and(|gang| gang.abandoned) {
                    self.order(slot, Order::Abandon);
                }
            }
            None => {
                self.set_duty(slot, Some(Duty { ticket, job: None, key, part: Part::Task(0) }));
                self.order(slot, Order::Kill);
                self.announce(None, format!("{} was on work that is out of date, and is stopped", self.name_of(slot)));
            }
        }
    }

    /// The part that this work plays, if the job still lacks it.
    fn vacancy(&mut self, job: JobKey, slot: Slot, running: Running) -> Option<Part> {
        let open = self.jobs[&job]
            .opened()
            .filter(|open| (&open.stage.key, open.stage.mode) == (&running.key, running.mode))?;
        match (running.role, running.mode) {
            (Role::Task { index }, _) => {
                let taken = self.parts_of(job).iter().any(|(_, part)| *part == Part::Task(index));
                (!taken && !open.outputs.contains_key(&index)).then_some(Part::Task(index))
            }
            (Role::Member(member), Mode::Gang { steps }) => {
                let (rank, generation) = (member.rank, member.generation);
                if generation != open.record.generation || generation < open.record.oldest {
                    return None;
                }
                if open.gang.is_none() {
                    let line = format!("{}: adopted generation {generation} of size {}", open.stage.name, member.world);
                    let (kind, missing_until) = (self.trainers[&slot].kind, self.now + REJOIN_SECONDS);
                    self.job(job).record.status.workers = member.world;
                    let (open, missing) = (self.job(job).open(), (0..member.world).collect());
                    (open.splits, open.rolled_back) = (member.splits, member.rolled_back);
                    // If a lost session was held against the job, it was no fault after all.
                    open.faults.entry(0).and_modify(|faults| *faults = faults.saturating_sub(1));
                    open.gang = Some(Gang { missing, missing_until, ..Gang::new(steps, kind, member) });
                    self.announce(Some(job), line);
                }
                let gang = self.gang(job);
                gang.stopping = false;
                gang.missing.remove(&rank);
                Some(Part::Member(rank))
            }
            _ => None,
        }
    }
}

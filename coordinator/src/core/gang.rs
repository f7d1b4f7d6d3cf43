//! One generation of a gang, from its forming until its last member has gone.

use std::collections::{BTreeMap, BTreeSet};

use patois_proto::cluster::DeviceKind;
use patois_proto::trainer::{Checkpoint, Condition, Fault, Held, Member, Progress, Report, Role};

use super::faults::Failure;
use super::job::last_step;
use super::links::Probe;
use super::{Committed, Core, Effect, JobKey, Order, Part, Slot};

pub struct Gang {
    pub steps: u64,
    pub kind: DeviceKind,
    /// What its members are told, but for their ranks.
    pub terms: Member,
    /// Ranks of an adopted gang that have not come back, and how long they are awaited.
    pub missing: BTreeSet<u32>,
    pub missing_until: f64,
    pub stepped: bool,
    pub stopping: bool,
    pub abandoned: bool,
    pub failures: Vec<Failure>,
    pub probe: Option<Probe>,
    /// Its links were tried after it broke.
    pub probed: bool,
    /// Each member's own time for a step.
    pub paces: BTreeMap<Slot, f64>,
}

impl Gang {
    pub fn new(steps: u64, kind: DeviceKind, terms: Member) -> Self {
        let (missing, missing_until, stepped, stopping, abandoned, failures, probe, probed, paces) = Default::default();
        Self {
            steps,
            kind,
            terms,
            missing,
            missing_until,
            stepped,
            stopping,
            abandoned,
            failures,
            probe,
            probed,
            paces,
        }
    }
}

impl Core {
    pub(super) fn gang(&mut self, job: JobKey) -> &mut Gang {
        self.job(job).open().gang.as_mut().expect("a member's job has a gang")
    }

    /// `donated` is what the first of `slots` holds.
    pub(super) fn form_gang(
        &mut self,
        job: JobKey,
        steps: u64,
        slots: &[Slot],
        donated: Option<Held>,
        only_saves: bool,
    ) {
        let (id, world, kind) = (self.jobs[&job].id().to_owned(), slots.len() as u32, self.trainers[&slots[0]].kind);
        let open = self.job(job).open();
        open.record.generation += 1;
        let (stage, generation) = (open.stage.clone(), open.record.generation);
        open.record.oldest = donated.as_ref().map_or(generation, |held| held.generation);
        let resume = Vec::from_iter(open.record.resumable(steps).into_iter().map(|entry| entry.checkpoint.clone()));
        let source = match (&donated, resume.is_empty()) {
            (Some(_), _) => "memory",
            (None, false) => "a checkpoint",
            (None, true) => "the start",
        };
        let (rank, rendezvous, splits, rolled_back) = (0, None, open.splits, open.rolled_back);
        let terms = Member { generation, rank, world, rendezvous, donated, resume, only_saves, splits, rolled_back };
        let step = terms.first_step();
        (open.gang, open.short_since) = (Some(Gang::new(steps, kind, terms.clone())), None);
        let line = match only_saves {
            true => format!("generation {generation} saves step {step}, and the job waits"),
            false => format!("generation {generation} of size {world} starts at step {step} of {steps}, from {source}"),
        };
        let (line, record) = (format!("{}: {line}", stage.name), open.record.clone());
        self.effects.push(Effect::Claim { job: id, stage, record });
        self.job(job).expected_until = 0.0;
        let status = &mut self.job(job).record.status;
        (status.step, status.workers, status.progress) = (step, world, None);
        for (rank, &slot) in (0..).zip(slots) {
            self.tickets += 1;
            self.occupy(job, slot, self.tickets, if rank == 0 { Part::Member(0) } else { Part::Reserved(rank) });
        }
        self.announce(Some(job), line);
        self.run(job, slots[0], Role::Member(terms));
    }

    pub(super) fn listening(&mut self, job: JobKey, address: String) {
        for (slot, part) in self.parts_of(job) {
            let Part::Reserved(rank) = part else { continue };
            let member = Member { rank, rendezvous: Some(address.clone()), ..self.gang(job).terms.clone() };
            self.set_part(slot, Part::Member(rank));
            self.run(job, slot, Role::Member(member));
        }
    }

    pub(super) fn progress(&mut self, job: JobKey, now: Progress) {
        self.gang(job).stepped = true;
        let record = &mut self.job(job).open().record;
        record.oldest = record.oldest.max(record.generation);
        let status = &mut self.job(job).record.status;
        (status.step, status.progress) = (now.step, Some(now));
    }

    pub(super) fn saved(&mut self, job: JobKey, checkpoint: Checkpoint) {
        let (id, steps, now) = (self.jobs[&job].id().to_owned(), self.gang(job).steps, self.now);
        let open = self.job(job).open();
        let Checkpoint { step, generation, .. } = checkpoint;
        let folder = open.stage.folder().join(format!("checkpoints/{step}-g{generation}"));
        if generation != open.record.generation || checkpoint.folder != folder {
            return self
                .log(job, format!("refused the checkpoint {}, as its gang has gone", checkpoint.folder.display()));
        }
        open.faults.clear();
        open.record.commit(Committed { checkpoint, seconds: open.watch.read(now) }, steps);
        let (stage, record) = (open.stage.clone(), open.record.clone());
        self.effects.push(Effect::Commit { job: id, stage, record });
    }

    fn order_members(&mut self, job: JobKey, order: Order) {
        for (slot, part) in self.parts_of(job) {
            if matches!(part, Part::Member(_)) {
                self.order(slot, order);
            }
        }
    }

    /// Members that are told to run later hear of it from the others.
    pub(super) fn stop_gang(&mut self, job: JobKey, why: &str) {
        let gang = self.gang(job);
        if !gang.abandoned && !std::mem::replace(&mut gang.stopping, true) {
            let generation = gang.terms.generation;
            self.log(job, format!("generation {generation} stops, {why}"));
            self.order_members(job, Order::Stop);
        }
    }

    /// The group can make no further step, so nobody is to wait for it.
    pub(super) fn abandon(&mut self, job: JobKey) {
        let gang = self.gang(job);
        gang.missing.clear();
        if !std::mem::replace(&mut gang.abandoned, true) {
            self.order_members(job, Order::Abandon);
            for (slot, part) in self.parts_of(job) {
                if let Part::Reserved(rank) = part {
                    self.set_part(slot, Part::Left(rank));
                }
            }
        }
    }

    /// A member may have left without a fault, on an order from before its gang was adopted.
    pub(super) fn stalled(&mut self, job: JobKey) {
        let present = self.parts_of(job).iter().filter(|(_, part)| !matches!(part, Part::Left(_))).count();
        let gang = self.gang(job);
        if present + gang.missing.len() < gang.terms.world as usize { self.abandon(job) } else { self.probe(job) }
    }

    pub(super) fn member_closed(&mut self, job: JobKey, slot: Slot, rank: u32, report: Report) {
        self.set_part(slot, Part::Left(rank));
        match report {
            Report::Done { output } if rank == 0 => drop(self.job(job).open().outputs.insert(0, output)),
            Report::Failed { cause, fault } => {
                let cause = format!("rank {rank} ({}): {cause}", self.name_of(slot));
                self.gang(job).failures.push(Failure { fault, cause });
                self.abandon(job);
            }
            // Its worker first fetches the stage's files, and the gang goes on without it meanwhile.
            Report::Stopped if self.trainers[&slot].condition == Condition::Starting => {
                self.gang(job).stopping = true;
                self.abandon(job);
            }
            _ if self.parts_of(job).iter().any(|(_, part)| matches!(part, Part::Reserved(_))) => self.abandon(job),
            _ => {}
        }
    }

    pub(super) fn review_gangs(&mut self) {
        for job in Vec::from_iter(self.jobs.iter().filter(|(_, job)| job.gang().is_some()).map(|(key, _)| *key)) {
            self.review(job);
        }
    }

    /// The next generation starts only when every member of this one has gone.
    fn review(&mut self, job: JobKey) {
        let now = self.now;
        let gang = self.gang(job);
        if let Some(rank) = gang.missing.first().filter(|_| now >= gang.missing_until) {
            let cause = format!("rank {rank} did not come back to the coordinator");
            gang.failures.push(Failure { fault: Fault::Lost, cause });
            self.abandon(job);
        }
        self.review_links(job);
        let has_left = |slot: &Slot| self.duty(*slot).is_some_and(|duty| matches!(duty.part, Part::Left(_)));
        if !self.jobs[&job].slots.iter().all(has_left) || !self.gang(job).missing.is_empty() {
            return;
        }
        let gang = self.gang(job);
        let is_group = |failure: &Failure| failure.fault == Fault::Group;
        if gang.stopping || !gang.failures.iter().all(is_group) {
            gang.failures.retain(|failure| !is_group(failure));
        } else if !gang.failures.is_empty() {
            // Nobody has owned up, so a link may be down, and a new group would break on it too.
            if !std::mem::replace(&mut gang.probed, true) {
                self.probe(job);
            }
            if self.gang(job).probe.is_some() {
                return;
            }
        }
        self.disband(job);
    }

    fn disband(&mut self, job: JobKey) {
        let (now, members) = (self.now, Vec::from_iter(self.jobs[&job].slots.iter().copied()));
        members.iter().for_each(|&slot| self.set_duty(slot, None));
        self.job(job).record.status.straggler.clear();
        let open = self.job(job).open();
        let Some(gang) = open.gang.take() else { return };
        open.watch.stop(now);
        if !open.outputs.is_empty() {
            let last_step = last_step(open.outputs.values());
            self.job(job).record.status.step = last_step.unwrap_or(gang.steps);
            return self.finish(job);
        }
        let name = open.stage.name.clone();
        if let Some(Failure { fault, cause }) = gang.failures.into_iter().min_by(|a, b| a.fault.cmp(&b.fault)) {
            let harmless = gang.stepped && self.best_holder(job, &members).is_some();
            self.fault(job, 0, Failure { fault, cause: format!("{name}, {cause}") }, harmless);
        }
    }
}

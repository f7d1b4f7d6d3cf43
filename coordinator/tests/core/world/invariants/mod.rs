//! Judges each effect by what the leader has heard and by what is on disk.

mod heard;
mod lineage;

use std::collections::{BTreeMap, BTreeSet};

use patois_coordinator::core::{Core, Effect, Order, Slot, StageRecord, WorkerId};
use patois_job::{Finished, Mode, Stage};
use patois_proto::State;
use patois_proto::cluster::{Node, Running};
use patois_proto::trainer::{Checkpoint, Held, Member, Role};
use serde_json::json;

use super::disk::Disk;
use heard::Heard;
use lineage::Lineage;

#[derive(Default)]
pub struct Invariants {
    workers: BTreeMap<WorkerId, Node>,
    leaving: BTreeSet<WorkerId>,
    trainers: BTreeMap<Slot, Heard>,
    /// By the stage's key.
    lineages: BTreeMap<String, Lineage>,
    /// The checkpoint in the latest event, if a rank 0 that is still wanted told of it.
    just_saved: Option<Checkpoint>,
}

impl Invariants {
    pub fn check(&mut self, effect: &Effect, disk: &Disk, core: &Core) {
        match effect {
            Effect::Survey { stage, .. } => self.lineage(&stage.key).forget_progress(),
            Effect::Claim { job, stage, record } => self.check_claim(job, stage, record, disk),
            Effect::Commit { stage, record, .. } => self.check_commit(stage, record, disk),
            Effect::KeepTask { stage, index, .. } => {
                assert!(disk.tasks.get(&stage.key).is_none_or(|done| !done.contains_key(index)), "a task counts twice");
            }
            Effect::Finish { finished, .. } => self.check_finish(finished, disk),
            Effect::Run { job, slot, ticket, stage, role, .. } => {
                let (job, key, role) = (job.clone(), stage.key.clone(), role.clone());
                assert!(disk.finished(stage).is_none(), "a finished stage runs again");
                self.check_run(*slot, Running { ticket: *ticket, job, key, mode: stage.mode, role }, disk, core);
            }
            Effect::Order { slot, ticket, order } => self.check_order(*slot, *ticket, *order),
            Effect::Release { worker } => self.check_release(*worker, disk, core),
            _ => {}
        }
    }

    fn check_claim(&mut self, job: &str, stage: &Stage, record: &StageRecord, disk: &Disk) {
        assert_eq!(record.generation, disk.generation(&stage.key) + 1, "a generation was reused or skipped");
        assert!(self.duties_of(&stage.key).next().is_none(), "two generations run at once");
        let lineage = self.lineage(&stage.key);
        (lineage.job, lineage.generation) = (job.into(), record.generation);
    }

    fn check_commit(&mut self, stage: &Stage, record: &StageRecord, disk: &Disk) {
        let (before, newest) = (&disk.records[&stage.key], &record.checkpoints.last().unwrap().checkpoint);
        assert_eq!(Some(newest), self.just_saved.as_ref(), "a stale member committed");
        assert_eq!([newest.generation, record.generation], [before.generation; 2], "a stale generation committed");
        let is_kept = |end: &Checkpoint| record.checkpoints.iter().any(|entry| entry.checkpoint == *end);
        let mut ends = before.checkpoints.iter().map(|entry| &entry.checkpoint).filter(|checkpoint| checkpoint.last);
        assert!(ends.all(is_kept), "a stage's last checkpoint was dropped");
        self.lineage(&stage.key).supersede_before(newest.generation);
    }

    fn check_finish(&self, Finished { stage, outputs, .. }: &Finished, disk: &Disk) {
        assert!(disk.finished(stage).is_none(), "a stage finished twice");
        // A member other than rank 0 writes nothing, so it may be late.
        let writes = |(heard, _): (&Heard, _)| heard.member().is_none_or(|(_, member)| member.rank == 0);
        assert!(!self.duties_of(&stage.key).any(writes), "a stage finished while it ran");
        let expected = match stage.mode {
            Mode::Map { tasks } => Vec::from_iter((0..tasks).map(|index| json!(index))),
            Mode::Gang { steps } => vec![json!(steps)],
            Mode::Publish => panic!("a published run is kept for reuse"),
        };
        assert_eq!(*outputs, expected);
    }

    fn duties_of(&self, key: &str) -> impl Iterator<Item = (&Heard, &Running)> {
        self.trainers.values().filter_map(move |heard| Some((heard, heard.duty().filter(|duty| duty.key == key)?)))
    }

    fn check_run(&mut self, slot: Slot, run: Running, disk: &Disk, core: &Core) {
        let trainer = &self.trainers[&slot];
        assert!(trainer.running.is_none(), "a trainer has two duties");
        for (other, duty) in self.duties_of(&run.key) {
            assert_eq!(duty.job, run.job, "two jobs run one stage");
            assert_ne!(duty.role, run.role, "one part runs twice");
            assert!(other.member().is_none() || other.kind == trainer.kind, "a gang mixes kinds of device");
        }
        let starts_work = match &run.role {
            Role::Task { .. } => {
                assert!(!self.has_last_copy(slot, |other| other == slot, disk), "a task overwrites unsaved state");
                true
            }
            Role::Member(member) => {
                self.check_member(slot, &run, member, disk);
                member.rank == 0 && !member.only_saves
            }
        };
        if starts_work {
            let Node { name, host, .. } = &self.workers[&slot.worker];
            let must_rest =
                self.leaving.contains(&slot.worker) || [name, host].iter().any(|n| disk.drained.contains(*n));
            assert!(!must_rest, "a worker that is leaving or drained gets work");
            assert_eq!(core.status(&run.job).unwrap().state, State::Running, "a job works while it should not");
        }
        self.trainers.get_mut(&slot).unwrap().running = Some(run);
    }

    fn check_member(&mut self, slot: Slot, run: &Running, member: &Member, disk: &Disk) {
        assert_eq!(member.generation, disk.generation(&run.key), "a generation is announced and not stored");
        assert_eq!(member.rendezvous, (member.rank > 0).then(|| format!("g{}", member.generation)));
        let job = &disk.jobs[&run.job].submission.job;
        let sizes =
            if member.only_saves { 1..=1 } else { job.min_workers.unwrap_or(1)..=job.workers.unwrap_or(u32::MAX) };
        assert!(sizes.contains(&member.world) && member.rank < member.world, "a gang's size is out of bounds");
        if member.rank > 0 {
            assert_eq!(member.generation, self.lineages[&run.key].announced, "rank 0 was not first");
            let lineage = self.lineage(&run.key);
            lineage.reserves = false;
            return assert!(!lineage.untouchable.contains(&slot), "a gang overwrites unsaved state");
        }

        let committed = disk.committed_steps(&run.key).into_iter().filter(|&step| Some(step) <= job.steps);
        assert_eq!(member.resume.first().map(|saved| saved.step), committed.max(), "it skips a checkpoint");
        assert!(member.resume.iter().all(|saved| disk.whole(&run.key).contains(saved)), "a checkpoint is missing");
        if let Some(donated) = &member.donated {
            assert_eq!(Some(donated), self.trainers[&slot].held(), "the donor does not hold that state");
            assert_eq!((&donated.key, Mode::Gang { steps: donated.steps }), (&run.key, run.mode));
        }
        // No effect names the trainers that another gang has reserved.
        let others = self.lineages.iter().filter(|(key, other)| **key != run.key && other.reserves);
        let is_free = |slot: &&Slot| others.clone().all(|(_, other)| other.untouchable.contains(slot));
        for (held, step) in self.trainers.keys().filter(is_free).filter_map(|&holder| self.unsaved(holder, disk)) {
            let goes_on = Some(held.steps) == job.steps && member.first_step() + 1 >= step;
            assert!(held.key != run.key || goes_on, "steps are lost that a trainer holds: {held:?}");
        }
        let is_of_another = |slot: &Slot| self.trainers[slot].held().is_some_and(|held| held.key != run.key);
        let is_last = |&slot: &Slot| self.has_last_copy(slot, |other| other == slot, disk);
        let untouchable = BTreeSet::from_iter(self.trainers.keys().copied().filter(is_of_another).filter(is_last));
        assert!(!untouchable.contains(&slot), "a gang overwrites unsaved state");
        let lineage = self.lineage(&run.key);
        lineage.untouchable = untouchable;
        lineage.announce(member);
    }

    /// An idle trainer's state and its worth in steps, if it is wanted and over a step ahead of storage.
    fn unsaved(&self, slot: Slot, disk: &Disk) -> Option<(&Held, u64)> {
        let held = self.trainers[&slot].held()?;
        let saved = disk.whole(&held.key).iter().map(|saved| saved.step).filter(|&step| step <= held.steps).max();
        let step = self.lineages[&held.key].worth(held)?;
        (step > saved.unwrap_or(0) + 1).then_some((held, step))
    }

    fn has_last_copy(&self, slot: Slot, goes_too: impl Fn(Slot) -> bool, disk: &Disk) -> bool {
        let Some((held, step)) = self.unsaved(slot, disk) else { return false };
        let has_copy = |other: &Heard| {
            let worth =
                other.held().filter(|copy| copy.key == held.key).and_then(|copy| self.lineages[&held.key].worth(copy));
            worth.is_some_and(|worth| worth + 1 >= step)
                || other.member().is_some_and(|(key, member)| key == held.key && member.rank == 0)
        };
        !self.trainers.iter().any(|(&other, heard)| !goes_too(other) && has_copy(heard))
    }

    /// It may be for a trainer that has just closed, or been lost.
    fn check_order(&mut self, slot: Slot, ticket: u64, order: Order) {
        let Some(trainer) = self.trainers.get_mut(&slot).filter(|trainer| trainer.running.is_some()) else { return };
        assert_eq!(trainer.running.as_ref().unwrap().ticket, ticket, "an order is for another assignment");
        if let Some((key, member)) = trainer.member().filter(|_| order == Order::Kill) {
            let lineage = &self.lineages[key];
            let is_current = member.generation == lineage.generation && lineage.wants(member.generation);
            assert!(!is_current, "a member of the current generation is killed");
        }
        trainer.killed |= order == Order::Kill;
    }

    fn check_release(&mut self, worker: WorkerId, disk: &Disk, core: &Core) {
        for (&slot, trainer) in self.trainers.iter().filter(|(slot, _)| slot.worker == worker) {
            assert!(self.leaving.contains(&worker) && trainer.running.is_none(), "a worker is released too early");
            if self.has_last_copy(slot, |other| other.worker == worker, disk) {
                let status = core.status(&self.lineages[&trainer.held().unwrap().key].job).unwrap();
                assert!(status.reason.contains("disk is full"), "a worker is released with unsaved state");
            }
        }
        self.forget(worker);
    }
}

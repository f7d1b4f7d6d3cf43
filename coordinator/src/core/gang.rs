//! One generation of a gang, from its forming until its last member has gone.

use patois_proto::trainer::{Checkpoint, Member, Progress, Report, Role};

use super::{Committed, Core, Duty, Effect, Part, Slot};

/// When a member dies, its peers fail too, and all in the same words.
const MOST_CAUSES: usize = 3;

pub struct Gang {
    steps: u64,
    /// What rank 0 was told.
    first: Member,
    /// Members that have been told to run and have not said `Done`.
    unfinished: u32,
    /// It is being killed, so it takes no more members.
    doomed: bool,
    causes: Vec<String>,
}

impl Core {
    fn gang(&mut self, job: usize) -> &mut Gang {
        self.jobs[job].open().gang.as_mut().expect("a member's job has a gang")
    }

    pub(super) fn form_gang(&mut self, job: usize, slots: &[Slot], steps: u64) {
        let (id, world) = (self.jobs[job].id().to_owned(), slots.len() as u32);
        let open = self.jobs[job].open();
        open.record.generation += 1;
        let (stage, generation) = (open.stage.clone(), open.record.generation);
        let resume: Vec<_> = open.record.resumable(steps).into_iter().map(|entry| entry.checkpoint.clone()).collect();
        let step = resume.first().map_or(0, |checkpoint| checkpoint.step);
        let first = Member { generation, rank: 0, world, rendezvous: None, resume };
        open.gang = Some(Gang { steps, first: first.clone(), unfinished: 1, doomed: false, causes: Vec::new() });
        let line = format!("{}: generation {generation} of size {world} starts at step {step} of {steps}", stage.name);
        self.effects.push(Effect::Claim { job: id, stage, record: open.record.clone() });
        let status = &mut self.jobs[job].record.status;
        (status.step, status.workers, status.progress) = (step, world, None);
        for (rank, &slot) in (0..).zip(slots) {
            self.occupy(job, slot, if rank == 0 { Part::Member(0) } else { Part::Reserved(rank) });
        }
        self.log(job, line);
        self.run(job, slots[0], Role::Member(first));
    }

    pub(super) fn listening(&mut self, job: usize, address: String) {
        for (slot, duty) in self.duties_of(job) {
            let Part::Reserved(rank) = duty.part else { continue };
            let gang = self.gang(job);
            gang.unfinished += 1;
            let member = Member { rank, rendezvous: Some(address.clone()), ..gang.first.clone() };
            self.set_duty(slot, Some(Duty { part: Part::Member(rank), ..duty }));
            self.run(job, slot, Role::Member(member));
        }
    }

    pub(super) fn progress(&mut self, job: usize, now: Progress) {
        let status = &mut self.jobs[job].record.status;
        let start = Progress { step: std::mem::replace(&mut status.step, now.step), ..Progress::default() };
        let before = status.progress.replace(now.clone()).unwrap_or(start);
        self.effects.push(Effect::Progressed { job: status.id.clone(), before, now });
    }

    pub(super) fn saved(&mut self, job: usize, checkpoint: Checkpoint) {
        let (id, steps) = (self.jobs[job].id().to_owned(), self.gang(job).steps);
        let open = self.jobs[job].open();
        let Checkpoint { step, generation, .. } = checkpoint;
        let folder = open.stage.folder().join(format!("checkpoints/{step}-g{generation}"));
        if generation != open.record.generation || checkpoint.folder != folder {
            let line = format!(
                "refused the checkpoint {}, which is not one of generation {} of this stage",
                checkpoint.folder.display(),
                open.record.generation
            );
            return self.log(job, line);
        }
        open.faults.clear();
        open.record.commit(Committed { checkpoint, seconds: open.watch.read(self.now) }, steps);
        self.effects.push(Effect::Commit { job: id, stage: open.stage.clone(), record: open.record.clone() });
    }

    /// A whole gang saves and leaves. One that is still forming has nothing to save.
    pub(super) fn stop_gang(&mut self, job: usize) {
        let duties = self.duties_of(job);
        if duties.iter().any(|(_, duty)| matches!(duty.part, Part::Reserved(_))) {
            return self.doom(job);
        }
        self.effects.extend(duties.into_iter().map(|(slot, duty)| Effect::Stop { slot, ticket: duty.ticket }));
    }

    fn doom(&mut self, job: usize) {
        if !std::mem::replace(&mut self.gang(job).doomed, true) {
            self.kill(job);
        }
    }

    /// The next generation starts only when every member of this one has gone, so two never write at once.
    pub(super) fn member_closed(&mut self, job: usize, rank: u32, report: Report) {
        match report {
            Report::Done { output } => {
                self.gang(job).unfinished -= 1;
                if rank == 0 {
                    self.jobs[job].open().outputs.insert(0, output);
                }
            }
            Report::Failed { cause, .. } => {
                let gang = self.gang(job);
                if gang.causes.len() < MOST_CAUSES {
                    gang.causes.push(format!("rank {rank}: {cause}"));
                }
                self.doom(job);
            }
            _ => {}
        }
        if self.duties_of(job).iter().any(|(_, duty)| matches!(duty.part, Part::Reserved(_))) {
            self.doom(job);
        }
        if self.duties(self.jobs[job].id()).next().is_some() {
            return;
        }
        let open = self.jobs[job].open();
        let Some(gang) = open.gang.take() else { return };
        if gang.unfinished == 0 {
            self.jobs[job].record.status.step = gang.steps;
            return self.finish(job);
        }
        open.outputs.clear();
        open.watch.stop(self.now);
        let name = open.stage.name.clone();
        if gang.causes.is_empty() {
            let step = open.record.resumable(gang.steps).first().map_or(0, |entry| entry.checkpoint.step);
            self.log(job, format!("{name}: stopped, and will carry on from step {step}"));
        } else {
            self.fault(job, 0, format!("{name}, {}", gang.causes.join("; ")));
        }
    }
}

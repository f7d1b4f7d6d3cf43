//! What trainers say, and what becomes of the duties of a worker that goes.

use patois_proto::State;
use patois_proto::trainer::Report;

use super::job::task_count;
use super::{Core, Duty, Effect, KeptTask, Part, RESTART_BUDGET, Slot, WorkerId};

impl Core {
    pub(super) fn report(&mut self, slot: Slot, ticket: u64, report: Report) {
        let duty = self.trainers.get(&slot).and_then(|trainer| trainer.duty.clone());
        let Some(duty) = duty.filter(|duty| duty.ticket == ticket) else { return };
        if report.closes() {
            return self.close(slot, duty, report);
        }
        let Some(job) = self.owner(&duty) else { return };
        match (report, duty.part) {
            (Report::Log { line }, _) => self.log(job, line),
            (Report::Listening { address }, Part::Member(0)) => self.listening(job, address),
            (Report::Progress(progress), Part::Member(0)) => self.progress(job, progress),
            (Report::Saved(checkpoint), Part::Member(0)) => self.saved(job, checkpoint),
            _ => {}
        }
    }

    fn owner(&self, duty: &Duty) -> Option<usize> {
        self.find(duty.job.as_deref()?)
    }

    fn close(&mut self, slot: Slot, duty: Duty, report: Report) {
        self.set_duty(slot, None);
        let Some(job) = self.owner(&duty) else { return };
        match (report, duty.part) {
            (Report::Failed { cause, retry: false }, _) => self.end(job, State::Failed, cause),
            (report, Part::Task(index)) => self.task_closed(job, index, report),
            (report, Part::Member(rank) | Part::Reserved(rank)) => self.member_closed(job, rank, report),
        }
    }

    fn task_closed(&mut self, job: usize, index: u32, report: Report) {
        let id = self.jobs[job].id().to_owned();
        let idle = self.duties(&id).next().is_none();
        let open = self.jobs[job].open();
        if idle {
            open.watch.stop(self.now);
        }
        match report {
            Report::Done { output } => {
                open.outputs.insert(index, output.clone());
                let (stage, done) = (open.stage.clone(), open.outputs.len() as u32);
                let task = KeptTask { output, seconds: open.watch.read(self.now) };
                self.jobs[job].record.status.tasks_done = done;
                if done == task_count(stage.mode) {
                    self.finish(job);
                } else {
                    self.effects.push(Effect::KeepTask { job: id, stage, index, task });
                }
            }
            Report::Failed { cause, .. } => {
                let cause = format!("{}, task {index}: {cause}", open.stage.name);
                self.fault(job, index, cause);
            }
            _ => {}
        }
    }

    /// Leaves the work to be scheduled again, unless its budget is spent.
    pub(super) fn fault(&mut self, job: usize, index: u32, cause: String) {
        let faults = self.jobs[job].open().faults.entry(index).or_default();
        *faults += 1;
        let faults = *faults;
        if faults > RESTART_BUDGET {
            return self.end(job, State::Failed, format!("gave up after {RESTART_BUDGET} restarts in a row: {cause}"));
        }
        self.jobs[job].record.status.restarts += 1;
        self.effects.push(Effect::Restarted { job: self.jobs[job].id().into() });
        self.log(job, format!("restart {faults} of {RESTART_BUDGET}: {cause}"));
    }

    fn slots_of(&self, worker: WorkerId) -> Vec<Slot> {
        self.trainers.keys().copied().filter(|slot| slot.worker == worker).collect()
    }

    pub(super) fn leaving(&mut self, worker: WorkerId) {
        let Some(leaver) = self.workers.get_mut(&worker) else { return };
        leaver.leaving = true;
        let mut stopped = Vec::new();
        for slot in self.slots_of(worker) {
            let Some(duty) = self.trainers[&slot].duty.clone() else { continue };
            match (self.owner(&duty), duty.part) {
                (_, Part::Task(_)) => self.effects.push(Effect::Kill { slot, ticket: duty.ticket }),
                (Some(job), _) if !stopped.contains(&job) => {
                    stopped.push(job);
                    self.stop_gang(job);
                }
                _ => {}
            }
        }
    }

    pub(super) fn lost(&mut self, worker: WorkerId) {
        let Some(gone) = self.workers.get(&worker) else { return };
        let cause = format!("the worker {} was lost", gone.name);
        for slot in self.slots_of(worker) {
            if let Some(duty) = self.trainers[&slot].duty.clone() {
                self.close(slot, duty, Report::Failed { cause: cause.clone(), retry: true });
            }
        }
        self.forget(worker);
    }

    pub(super) fn release_leavers(&mut self) {
        let idle = |worker: &WorkerId| self.all_duties().all(|(slot, _)| slot.worker != *worker);
        let leavers = self.workers.iter().filter(|(_, worker)| worker.leaving).map(|(id, _)| *id);
        for worker in leavers.filter(idle).collect::<Vec<_>>() {
            self.forget(worker);
            self.effects.push(Effect::Release { worker });
        }
    }

    fn forget(&mut self, worker: WorkerId) {
        self.workers.remove(&worker);
        self.trainers.retain(|slot, _| slot.worker != worker);
    }
}

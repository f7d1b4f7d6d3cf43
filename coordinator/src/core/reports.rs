//! What trainers say.

use patois_proto::Status;
use patois_proto::trainer::{Fault, Report, Validation};

use super::faults::Failure;
use super::job::task_count;
use super::{Core, Duty, Effect, JobKey, KeptTask, Part, Slot};

impl Core {
    pub(super) fn report(&mut self, slot: Slot, ticket: u64, report: Report) {
        if let Report::Condition(condition) = report {
            self.trainers.entry(slot).and_modify(|trainer| trainer.condition = condition);
            return;
        }
        let Some(&Duty { job, part, .. }) = self.duty(slot).filter(|duty| duty.ticket == ticket) else { return };
        if let (Report::Failed { fault, cause }, Some(job)) = (&report, job) {
            self.blame(slot, job, fault, cause);
        }
        if report.closes() {
            return self.close(slot, report);
        }
        let Some(job) = job else { return };
        match (report, part) {
            (Report::Log { line }, _) => self.log(job, line),
            (Report::Listening { address }, Part::Member(0)) => self.listening(job, address),
            (Report::Saved(checkpoint), Part::Member(0)) => self.saved(job, checkpoint),
            (Report::Stalled, Part::Member(_)) => self.stalled(job),
            (Report::Progress(progress), Part::Member(rank)) => {
                self.gang(job).paces.extend((progress.own_seconds > 0.0).then_some((slot, progress.own_seconds)));
                if rank == 0 {
                    self.progress(job, progress.clone());
                    self.find_straggler(job);
                }
                let Status { id, stage, .. } = &self.jobs[&job].record.status;
                let (job, stage) = (id.clone(), stage.clone());
                self.effects.push(Effect::Progressed { job, stage, slot, ticket, rank, progress });
            }
            (Report::Sampled(validations), Part::Member(0)) => {
                if validations.iter().any(Validation::is_of_fixed_text) {
                    self.job(job).record.status.alarm = Validation::alarm(&validations);
                }
                self.effects.push(Effect::Sampled { job: self.jobs[&job].id().into(), validations });
            }
            _ => {}
        }
    }

    pub(super) fn close(&mut self, slot: Slot, report: Report) {
        match self.duty(slot).map(|duty| (duty.job, duty.part)) {
            None | Some((_, Part::Left(_))) => {}
            Some((None, _)) => self.set_duty(slot, None),
            Some((Some(job), Part::Task(index))) => self.task_closed(job, slot, index, report),
            Some((Some(job), Part::Member(rank) | Part::Reserved(rank))) => self.member_closed(job, slot, rank, report),
        }
    }

    fn task_closed(&mut self, job: JobKey, slot: Slot, index: u32, report: Report) {
        self.set_duty(slot, None);
        let (now, name, own) = (self.now, self.name_of(slot), self.job(job));
        let (id, idle, open) = (own.id().to_owned(), own.slots.is_empty(), own.open());
        if idle {
            open.watch.stop(now);
        }
        match report {
            Report::Done { output } => {
                open.outputs.insert(index, output.clone());
                let (stage, done) = (open.stage.clone(), open.outputs.len() as u32);
                let task = KeptTask { output, seconds: open.watch.read(now) };
                own.record.status.tasks_done = done;
                if done == task_count(stage.mode) {
                    self.finish(job);
                } else {
                    self.effects.push(Effect::KeepTask { job: id, stage, index, task });
                }
            }
            Report::Failed { cause, fault } => {
                let cause = match fault {
                    Fault::Hopeless => cause,
                    _ => format!("{}, task {index} ({name}): {cause}", open.stage.name),
                };
                self.fault(job, index, Failure { fault, cause }, false);
            }
            _ => {}
        }
    }
}

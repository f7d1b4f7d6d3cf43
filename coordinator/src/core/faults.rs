//! What follows from a failure of a gang or a task.

use std::path::Path;

use patois_job::Mode;
use patois_proto::State;
use patois_proto::trainer::Fault;

use super::{Core, Effect, JobKey};

/// How often in a row a task, or a gang that commits no checkpoint, is started again before its job fails.
pub const RESTART_BUDGET: u32 = 5;
const MOST_SPLITS: u32 = 8;

pub struct Failure {
    pub fault: Fault,
    pub cause: String,
}

impl Core {
    /// Leaves the work to be scheduled again, or ends the job. A gang counts as task 0. A fault is `harmless` if the
    /// gang had made steps and a survivor holds them.
    pub(super) fn fault(&mut self, job: JobKey, task: u32, Failure { fault, cause }: Failure, harmless: bool) {
        let (name, open) = (fault.name(), self.job(job).open());
        match (fault, open.stage.mode) {
            (Fault::Hopeless, _) => self.end(job, State::Failed, cause),
            (Fault::Damaged(path), _) => self.damaged(job, name, &path, cause),
            (Fault::DiskFull, _) => self.disk_full(job, cause),
            (Fault::Diverged(step), Mode::Gang { steps }) if !open.rolled_back => {
                open.rolled_back = true;
                open.record.roll_back(step, steps);
                self.restart(job, name, format!("rolling back to before step {step}: {cause}"));
            }
            (Fault::Diverged(_), _) => self.end(job, State::Failed, format!("{cause}; it had been rolled back once")),
            (Fault::Memory, Mode::Gang { .. }) if open.splits < MOST_SPLITS => {
                open.splits += 1;
                let parts = 1 << open.splits;
                self.restart(job, name, format!("out of memory, so each pass is now split in {parts}: {cause}"));
            }
            (Fault::Memory, Mode::Gang { .. }) => {
                let reason = format!("out of memory however the batch is split; choose a smaller model: {cause}");
                self.end(job, State::Failed, reason);
            }
            (Fault::Hang | Fault::Crash | Fault::Lost | Fault::Group, _) if harmless => {
                self.restart(job, name, format!("restart: {cause}"))
            }
            _ => {
                let faults = open.faults.entry(task).or_default();
                *faults += 1;
                match *faults {
                    faults @ ..=RESTART_BUDGET => {
                        self.restart(job, name, format!("restart {faults} of {RESTART_BUDGET}: {cause}"))
                    }
                    _ => self.give_up(job, cause),
                }
            }
        }
    }

    fn restart(&mut self, job: JobKey, fault: &'static str, line: String) {
        self.job(job).record.status.restarts += 1;
        self.save(job);
        self.effects.push(Effect::Restarted { job: self.jobs[&job].id().into(), fault });
        self.announce(Some(job), line);
    }

    /// The fault was the job's, then, and not its trainers'.
    fn give_up(&mut self, job: JobKey, cause: String) {
        self.lift_quarantines(|quarantine| quarantine.job == job);
        self.end(job, State::Failed, format!("gave up after {RESTART_BUDGET} restarts in a row: {cause}"));
    }

    fn damaged(&mut self, job: JobKey, name: &'static str, path: &Path, cause: String) {
        let own = self.job(job);
        let holds = |folder: &Path| path.ancestors().any(|above| above.ends_with(folder));
        let Some(place) = own.finished.iter().position(|finished| holds(&finished.stage.folder())) else {
            return self.end(job, State::Failed, cause);
        };
        own.rebuilds += u32::from(own.damaged.is_none());
        if own.rebuilds > RESTART_BUDGET {
            return self.give_up(job, cause);
        }
        own.damaged = Some(own.damaged.unwrap_or(place).min(place));
        let line = format!("{cause}; so {} runs again", own.finished[place].stage.name);
        self.restart(job, name, line);
    }

    fn disk_full(&mut self, job: JobKey, cause: String) {
        let reason = format!("the disk is full, and the job goes on when there is room: {cause}");
        if self.job(job).full.replace(reason.clone()).is_none() {
            self.effects.push(Effect::AwaitRoom { job: self.jobs[&job].id().into() });
            self.announce(Some(job), format!("paused: {reason}"));
        }
    }

    pub(super) fn room(&mut self, id: &str) {
        if let Some(job) = self.unfinished(id).filter(|&job| self.job(job).full.take().is_some()) {
            self.log(job, "trying the disk again".into());
        }
    }
}

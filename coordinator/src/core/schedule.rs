//! Who gets which trainers: first come, first served.

use std::collections::BTreeSet;

use patois_job::Mode;
use patois_proto::State;
use patois_proto::rpc::DeviceKind;
use patois_proto::trainer::Role;

use super::job::{Phase, task_count};
use super::{Core, Duty, Effect, Part, Slot};

/// Why a job cannot start anything now.
struct Wait {
    reason: String,
    /// Trainers that come free are kept for it, or later jobs would starve it.
    holds_queue: bool,
}

impl Core {
    pub(super) fn schedule(&mut self) {
        // A survey takes an instant, in which later jobs must not take the trainers of the job that asked.
        if self.jobs.iter().any(|job| matches!(job.phase, Phase::Surveying(_))) {
            return;
        }
        let mut ahead = None;
        for job in 0..self.jobs.len() {
            if matches!(self.jobs[job].phase, Phase::Between) {
                self.plan(job);
            }
            let id = self.jobs[job].id().to_owned();
            let wait = match &self.jobs[job].phase {
                Phase::Planned(stage) if self.all_duties().any(|(_, duty)| duty.key == stage.key) => {
                    Some(Wait { reason: format!("another job is running the same {}", stage.name), holds_queue: false })
                }
                Phase::Planned(stage) => {
                    self.effects.push(Effect::Survey { job: id, stage: stage.clone() });
                    self.jobs[job].phase = Phase::Surveying(stage.clone());
                    return;
                }
                Phase::Open(open) if open.gang.is_some() => None,
                Phase::Open(_) => self.place(job, ahead.as_deref()).err(),
                _ => continue,
            };
            let wait = wait.filter(|_| self.duties(&id).next().is_none());
            if wait.as_ref().is_some_and(|wait| wait.holds_queue) {
                ahead.get_or_insert(id);
            }
            self.jobs[job].record.status.reason = wait.map(|wait| wait.reason).unwrap_or_default();
        }
    }

    fn place(&mut self, job: usize, ahead: Option<&str>) -> Result<(), Wait> {
        let wait = |reason: String| Err(Wait { reason, holds_queue: false });
        if !self.settled {
            return wait("the coordinator has just started, and waits for workers to reconnect".into());
        }
        if self.usable().next().is_none() {
            return wait("no worker is connected; start one with `patois worker`".into());
        }
        if let Some(earlier) = ahead {
            return wait(format!("job {earlier} came first, and waits for trainers"));
        }
        match self.jobs[job].open().stage.mode {
            Mode::Gang { steps } => {
                let slots = self.choose_gang(self.jobs[job].record.submission.job.workers)?;
                self.form_gang(job, &slots, steps);
                Ok(())
            }
            mode => self.deal_tasks(job, task_count(mode)),
        }
    }

    fn usable(&self) -> impl Iterator<Item = (Slot, DeviceKind, Option<&Duty>)> {
        let staying = self.trainers.iter().filter(|(slot, _)| !self.workers[&slot.worker].leaving);
        staying.map(|(slot, trainer)| (*slot, trainer.kind, trainer.duty.as_ref()))
    }

    fn free(&self, kind: DeviceKind) -> Vec<Slot> {
        self.usable().filter(|(_, of, duty)| *of == kind && duty.is_none()).map(|(slot, ..)| slot).collect()
    }

    fn deal_tasks(&mut self, job: usize, tasks: u32) -> Result<(), Wait> {
        // GPUs first, as for gangs: a task that measures the hardware must meet the kind that will train.
        let free = [self.free(DeviceKind::Cuda), self.free(DeviceKind::Cpu)].concat();
        if free.is_empty() {
            return Err(Wait { reason: "every trainer is busy".into(), holds_queue: true });
        }
        let running: BTreeSet<u32> = (self.duties(self.jobs[job].id()))
            .filter_map(|(_, duty)| if let Part::Task(index) = duty.part { Some(index) } else { None })
            .collect();
        let outputs = &self.jobs[job].open().outputs;
        let left = (0..tasks).filter(|index| !outputs.contains_key(index) && !running.contains(index));
        for (slot, index) in free.into_iter().zip(left).collect::<Vec<_>>() {
            self.occupy(job, slot, Part::Task(index));
            self.run(job, slot, Role::Task { index });
        }
        Ok(())
    }

    /// Trainers of one kind, GPUs for choice, with those of a node side by side.
    fn choose_gang(&self, size: Option<u32>) -> Result<Vec<Slot>, Wait> {
        let wait = |reason: String, holds_queue| Err(Wait { reason, holds_queue });
        // A gang keeps its size, so one that takes all it can get lets brief duties end first.
        let brief = |duty: &Duty| duty.job.is_none() || matches!(duty.part, Part::Task(_));
        if size.is_none() && self.usable().any(|(.., duty)| duty.is_some_and(brief)) {
            return wait("it waits for other jobs' tasks to end, to train on every free trainer".into(), true);
        }
        let least = size.unwrap_or(1).max(1) as usize;
        let (mut most_free, mut most_present) = (0, 0);
        for kind in [DeviceKind::Cuda, DeviceKind::Cpu] {
            let mut free = self.free(kind);
            if free.len() >= least {
                free.truncate(if size.is_some() { least } else { usize::MAX });
                return Ok(free);
            }
            most_free = most_free.max(free.len());
            most_present = most_present.max(self.usable().filter(|(_, of, _)| *of == kind).count());
        }
        if most_present < least {
            let reason = format!("it needs {least} trainers of one kind, and the cluster has {most_present}");
            return wait(format!("{reason}; start more workers, or lower `workers`"), false);
        }
        wait(format!("too few trainers are free: it needs {least}, and has {most_free}"), true)
    }

    pub(super) fn occupy(&mut self, job: usize, slot: Slot, part: Part) {
        let id = self.jobs[job].id().to_owned();
        let open = self.jobs[job].open();
        open.watch.start(self.now);
        let key = open.stage.key.clone();
        // What other jobs have seen of this stage is about to go out of date.
        for other in self.jobs.iter_mut().filter(|other| other.id() != id) {
            if let Phase::Open(open) = &other.phase
                && open.stage.key == key
            {
                other.phase = Phase::Planned(open.stage.clone());
            }
        }
        self.tickets += 1;
        self.set_duty(slot, Some(Duty { ticket: self.tickets, job: Some(id), key, part }));
        if std::mem::replace(&mut self.jobs[job].record.status.state, State::Running) != State::Running {
            self.save(job);
        }
    }

    /// Announces the duty that the trainer has been given.
    pub(super) fn run(&mut self, job: usize, slot: Slot, role: Role) {
        let Some(ticket) = self.trainers[&slot].duty.as_ref().map(|duty| duty.ticket) else { return };
        let job = &mut self.jobs[job];
        let (stage, checkpoint_steps) = (job.open().stage.clone(), job.record.submission.job.train.checkpoint_steps);
        self.effects.push(Effect::Run { job: job.id().into(), slot, ticket, stage, role, checkpoint_steps });
    }
}

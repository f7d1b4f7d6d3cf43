//! Jobs as their users handle them: they arrive, pause, resume and end.

use std::cmp::Reverse;

use patois_job::Submission;
use patois_proto::{State, Status};

use super::job::{Job, Phase};
use super::{Core, Duty, Effect, JobKey, JobRecord, Order, Part};

impl Core {
    /// The unfinished jobs, in order of service.
    pub(super) fn queue(&self) -> Vec<JobKey> {
        let unfinished = self.jobs.iter().filter(|(_, job)| !job.record.status.state.has_ended());
        let place = |(key, job): (&JobKey, &Job)| (Reverse(job.record.status.priority), job.record.order, *key);
        let mut queue = Vec::from_iter(unfinished.map(place));
        queue.sort();
        queue.into_iter().map(|(.., key)| key).collect()
    }

    pub(super) fn add(&mut self, record: JobRecord) -> JobKey {
        let fresh = self.jobs.last_key_value().map_or(0, |(key, _)| key + 1);
        let key = *self.keys.entry(record.status.id.clone()).or_insert(fresh);
        self.jobs.insert(key, Job::new(record));
        key
    }

    fn next_order(&self) -> u64 {
        self.jobs.values().map(|job| job.record.order + 1).max().unwrap_or(0)
    }

    pub(super) fn submit(&mut self, id: String, submission: Submission) {
        let line = match self.keys.get(&id).map(|job| self.jobs[job].record.status.state) {
            None => "submitted",
            Some(State::Failed | State::Cancelled) => "submitted again",
            Some(_) => return,
        };
        let (stages, priority) = ((self.planner.outline)(&submission.job).len() as u32, submission.job.priority);
        let languages = submission.job.languages_by_direction();
        let status = Status { id, languages, stages, priority, ..Status::default() };
        let job = self.add(JobRecord { order: self.next_order(), ended: None, submission, status });
        self.save(job);
        self.announce(Some(job), line.into());
    }

    pub(super) fn set_state(&mut self, job: JobKey, state: State) -> bool {
        let changed = std::mem::replace(&mut self.job(job).record.status.state, state) != state;
        if changed {
            self.save(job);
        }
        changed
    }

    pub(super) fn pause(&mut self, id: &str) {
        if let Some(job) = self.unfinished(id).filter(|&job| self.set_state(job, State::Paused)) {
            self.announce(Some(job), "paused on request".into());
        }
    }

    pub(super) fn resume(&mut self, id: &str) {
        self.room(id);
        let Some(job) = self.unfinished(id) else { return };
        if self.jobs[&job].record.status.state == State::Paused {
            self.job(job).record.order = self.next_order();
            self.set_state(job, State::Queued);
            self.announce(Some(job), "resumed on request".into());
        }
    }

    pub(super) fn cancel(&mut self, id: &str) {
        if let Some(job) = self.unfinished(id) {
            self.end(job, State::Cancelled, "cancelled on request".into());
        }
    }

    pub(super) fn broken(&mut self, id: &str, cause: String) {
        if let Some(job) = self.unfinished(id) {
            self.end(job, State::Failed, cause);
        }
    }

    pub(super) fn forget_job(&mut self, id: &str) {
        if self.unfinished(id).is_none()
            && let Some(job) = self.keys.remove(id)
        {
            self.jobs.remove(&job);
            self.effects.push(Effect::DeleteJob { job: id.into() });
        }
    }

    pub(super) fn end(&mut self, job: JobKey, state: State, reason: String) {
        for (slot, part) in self.parts_of(job) {
            let running = self.duty(slot).filter(|_| matches!(part, Part::Task(_) | Part::Member(_)));
            self.set_duty(slot, running.map(|duty| Duty { job: None, ..duty.clone() }));
            self.order(slot, Order::Kill);
        }
        self.announce(Some(job), if state == State::Failed { format!("failed: {reason}") } else { state.to_string() });
        let now = self.now;
        let Job { record, phase, finished, .. } = self.job(job);
        (*phase, *finished, record.ended) = (Phase::Ended, Vec::new(), Some(now));
        (record.status.state, record.status.reason, record.status.straggler) = (state, reason, String::new());
        record.status.workers *= u32::from(state == State::Done);
        self.save(job);
    }
}

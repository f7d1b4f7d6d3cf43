//! What the core tells of itself.

use std::collections::BTreeSet;

use patois_proto::cluster::{WorkerState, WorkerStatus};
use patois_proto::{PAUSING, State, Status};

use super::job::Job;
use super::schedule::Wait;
use super::workers::Worker;
use super::{Core, JobRecord, WorkerId};

impl Job {
    pub(super) fn state(&self) -> State {
        let state = self.record.status.state;
        // Its gang is still saving, or may be at work unknown to a new leader.
        let is_busy = !self.slots.is_empty() || self.gang().is_some() || self.wait == Some(Wait::Reconnecting);
        match state {
            _ if self.full.is_some() && !state.has_ended() => State::Paused,
            State::Paused if is_busy => State::Running,
            state => state,
        }
    }

    fn status(&self) -> Status {
        let stored = self.record.status.clone();
        if stored.state.has_ended() {
            return stored;
        }
        let reason = match (stored.state, &self.full) {
            (_, Some(full)) => full.clone(),
            (State::Paused, _) if self.state() == State::Running => PAUSING.into(),
            (State::Paused, _) => format!("paused on request; `patois resume {}` goes on", stored.id),
            _ => self.wait.map(|wait| wait.to_string()).unwrap_or_default(),
        };
        Status { state: self.state(), reason, workers: self.slots.len() as u32, ..stored }
    }
}

impl Core {
    /// In order of arrival.
    pub fn statuses(&self) -> impl Iterator<Item = Status> {
        let mut jobs = Vec::from_iter(self.jobs.values());
        jobs.sort_by_key(|job| job.record.order);
        jobs.into_iter().map(Job::status)
    }

    pub fn status(&self, id: &str) -> Option<Status> {
        self.keys.get(id).map(|job| self.jobs[job].status())
    }

    pub fn states(&self) -> impl Iterator<Item = State> {
        self.jobs.values().map(Job::state)
    }

    pub fn records(&self) -> impl Iterator<Item = &JobRecord> {
        self.jobs.values().map(|job| &job.record)
    }

    /// Busy and idle.
    pub fn trainers(&self) -> (usize, usize) {
        let busy = self.trainers.values().filter(|trainer| trainer.duty.is_some()).count();
        (busy, self.trainers.len() - busy)
    }

    /// In order of arrival, and then the drained names that none of them has.
    pub fn workers(&self) -> Vec<WorkerStatus> {
        let absent = self.drained.iter().filter(|name| !self.workers.values().any(|worker| worker.is_called(name)));
        let absent = absent.map(|name| {
            let (host, reason, trainers, busy, jobs) = Default::default();
            WorkerStatus { name: name.clone(), host, state: WorkerState::Absent, reason, trainers, busy, jobs }
        });
        self.workers.iter().map(|(id, worker)| self.worker_status(*id, worker)).chain(absent).collect()
    }

    fn worker_status(&self, id: WorkerId, worker: &Worker) -> WorkerStatus {
        let trainers = Vec::from_iter(self.trainers_of(id).map(|(_, trainer)| trainer));
        let duties = Vec::from_iter(trainers.iter().filter_map(|trainer| trainer.duty.as_ref()));
        let jobs = BTreeSet::from_iter(duties.iter().filter_map(|duty| Some(self.jobs[&duty.job?].id().to_owned())));
        let quarantine = trainers.iter().find_map(|trainer| trainer.quarantine.as_ref());
        WorkerStatus {
            name: worker.node.name.clone(),
            host: worker.node.host.clone(),
            state: match (worker.leaving, worker.drained, quarantine) {
                (true, ..) => WorkerState::Leaving,
                (_, true, _) if duties.is_empty() => WorkerState::Drained,
                (_, true, _) => WorkerState::Draining,
                (.., Some(_)) => WorkerState::Quarantined,
                (.., None) => WorkerState::Ready,
            },
            reason: quarantine.map(|quarantine| quarantine.reason.clone()).unwrap_or_default(),
            trainers: trainers.len() as u32,
            busy: duties.len() as u32,
            jobs: jobs.into_iter().collect(),
        }
    }
}

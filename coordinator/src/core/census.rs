//! What every trainer and every unfinished job is at, for the metrics.

use std::collections::HashMap;

use patois_job::Mode;
use patois_proto::State;
use patois_proto::trainer::Condition;

use super::job::Job;
use super::schedule::Wait;
use super::{Core, Part, Slot};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occupation<'a> {
    Idle,
    /// Starting, drained, leaving, in quarantine, or on work that no job wants.
    Unavailable,
    /// Any work but training.
    Task {
        job: &'a str,
    },
    Member {
        job: &'a str,
        ticket: u64,
    },
    /// In a gang that it has yet to join or has left, or that is `broken`.
    Between {
        job: &'a str,
        broken: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub state: State,
    /// Counted from 1.
    pub stage: u32,
    pub step: u64,
    pub steps: u64,
    /// Steps are due from it.
    pub trains: bool,
    pub trainers: usize,
    /// How many more the cluster needs before it can run the job at all.
    pub missing_trainers: usize,
    pub straggler: String,
}

impl Job {
    fn is_at_training(&self) -> bool {
        self.opened().is_some_and(|open| matches!(open.stage.mode, Mode::Gang { steps: 1.. }))
    }

    fn standing(&self) -> Standing {
        let status = &self.record.status;
        Standing {
            state: self.state(),
            stage: status.stage_number,
            step: status.step,
            steps: status.steps,
            trains: status.state == State::Running && self.is_at_training(),
            trainers: self.slots.len(),
            missing_trainers: match self.wait.filter(|_| !self.is_held()) {
                Some(Wait::NoWorker) => self.sizes().0,
                Some(Wait::TooFew { least, usable }) => least.saturating_sub(usable),
                _ => 0,
            },
            straggler: status.straggler.clone(),
        }
    }
}

impl Core {
    /// By the job's id.
    pub fn standings(&self) -> impl Iterator<Item = (&str, Standing)> {
        self.jobs.values().filter(|job| !job.state().has_ended()).map(|job| (job.id(), job.standing()))
    }

    pub fn occupations(&self) -> impl Iterator<Item = (Slot, Occupation<'_>)> {
        // A trainer that keeps a job's state until the rest of its gang is ready is not idle.
        let gathering = self.jobs.values().filter(|job| job.wait == Some(Wait::NotFree));
        let gathering =
            HashMap::<_, _>::from_iter(gathering.filter_map(|job| Some((&job.opened()?.stage.key, job.id()))));
        self.trainers.keys().map(move |&slot| match self.held_by(slot).and_then(|held| gathering.get(&held.key)) {
            Some(job) => (slot, Occupation::Between { job, broken: false }),
            None => (slot, self.occupation(slot)),
        })
    }

    fn occupation(&self, slot: Slot) -> Occupation<'_> {
        let Some(duty) = self.duty(slot) else {
            let is_ready = self.is_usable(slot) && self.trainers[&slot].condition != Condition::Starting;
            return if is_ready { Occupation::Idle } else { Occupation::Unavailable };
        };
        let Some(own) = duty.job.map(|job| &self.jobs[&job]) else { return Occupation::Unavailable };
        let (job, broken) = (own.id(), own.gang().is_some_and(|gang| gang.abandoned));
        match duty.part {
            _ if !own.is_at_training() => Occupation::Task { job },
            Part::Member(_) if !broken => Occupation::Member { job, ticket: duty.ticket },
            _ => Occupation::Between { job, broken },
        }
    }

    /// The name and the address of each worker that serves metrics.
    pub fn metrics_addresses(&self) -> impl Iterator<Item = (&str, &str)> {
        self.workers.values().filter_map(|worker| Some((worker.node.name.as_str(), worker.node.metrics.as_deref()?)))
    }
}

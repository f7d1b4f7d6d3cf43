//! The coordinator's decisions, as a state machine without I/O or a clock: events in, effects out.
//!
//! Its driver must carry the effects out in order, and drop the whole core if a write to the store fails. That is
//! what stores a generation before it is announced, and drops a checkpoint's record before its files.

mod gang;
mod job;
mod messages;
mod records;
mod reports;
mod schedule;

use std::collections::BTreeMap;

use patois_job::{Finished, Stage, Submission};
use patois_proto::rpc::DeviceKind;
use patois_proto::{State, Status};

use job::{Job, Phase};
pub use messages::{Effect, Event, Slot, Survey, WorkerId};
pub use records::{Committed, JobRecord, KeptTask, StageRecord};

/// How often in a row a task, or a gang that commits no checkpoint, is started again before its job fails.
pub const RESTART_BUDGET: u32 = 5;

/// The job's own logic. Both functions are pure, so a new leader finds a job's place by planning it again.
#[derive(Clone, Copy)]
pub struct Planner {
    pub next_stage: fn(&Submission, &[Finished]) -> anyhow::Result<Option<Stage>>,
    pub outline: fn(&patois_job::Job) -> Vec<&'static str>,
}

impl Planner {
    pub const RECIPES: Self = Self { next_stage: patois_job::next_stage, outline: patois_job::outline };
    /// Jobs end once their text is encoded.
    pub const PREPARATION: Self =
        Self { next_stage: patois_job::next_preparation_stage, outline: patois_job::preparation_outline };
}

pub struct Core {
    planner: Planner,
    /// In order of arrival, which is the order of service.
    jobs: Vec<Job>,
    workers: BTreeMap<WorkerId, Worker>,
    trainers: BTreeMap<Slot, Trainer>,
    tickets: u64,
    settled: bool,
    /// The time of the event in hand, in seconds from any origin.
    now: f64,
    effects: Vec<Effect>,
}

struct Worker {
    name: String,
    leaving: bool,
}

struct Trainer {
    kind: DeviceKind,
    duty: Option<Duty>,
}

/// Holds a trainer, and its stage's key, until the closing report comes or the worker is lost.
#[derive(Clone)]
struct Duty {
    ticket: u64,
    /// `None` once the job has ended.
    job: Option<String>,
    key: String,
    part: Part,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Task(u32),
    Member(u32),
    /// Kept for a gang whose rank 0 is not listening yet. Its worker has heard nothing.
    Reserved(u32),
}

impl Core {
    /// Takes up the stored jobs. Nothing starts before [`Event::Settled`].
    pub fn new(planner: Planner, mut records: Vec<JobRecord>) -> Self {
        records.sort_by_key(|record| record.order);
        Self {
            planner,
            jobs: records.into_iter().map(Job::new).collect(),
            workers: BTreeMap::new(),
            trainers: BTreeMap::new(),
            tickets: 0,
            settled: false,
            now: 0.0,
            effects: Vec::new(),
        }
    }

    pub fn handle(&mut self, now: f64, event: Event) -> Vec<Effect> {
        self.now = now;
        match event {
            Event::Settled => self.settled = true,
            Event::Submit { id, submission } => self.submit(id, *submission),
            Event::Cancel { id } => self.end_by_id(&id, State::Cancelled, "cancelled on request".into()),
            Event::Broken { job, cause } => self.end_by_id(&job, State::Failed, cause),
            Event::Surveyed { job, survey } => self.surveyed(&job, *survey),
            Event::Joined { worker, name, devices } => {
                self.workers.insert(worker, Worker { name, leaving: false });
                for (index, kind) in (0..).zip(devices) {
                    self.trainers.insert(Slot { worker, index }, Trainer { kind, duty: None });
                }
            }
            Event::Leaving { worker } => self.leaving(worker),
            Event::Lost { worker } => self.lost(worker),
            Event::Report { slot, ticket, report } => self.report(slot, ticket, report),
        }
        self.release_leavers();
        self.schedule();
        std::mem::take(&mut self.effects)
    }

    pub fn statuses(&self) -> impl Iterator<Item = Status> {
        self.jobs.iter().map(|job| self.status_of(job))
    }

    pub fn status(&self, id: &str) -> Option<Status> {
        self.find(id).map(|job| self.status_of(&self.jobs[job]))
    }

    pub fn states(&self) -> impl Iterator<Item = State> {
        self.jobs.iter().map(|job| job.record.status.state)
    }

    pub fn workers(&self) -> usize {
        self.workers.len()
    }

    /// Busy and idle.
    pub fn trainers(&self) -> (usize, usize) {
        let busy = self.trainers.values().filter(|trainer| trainer.duty.is_some()).count();
        (busy, self.trainers.len() - busy)
    }

    fn status_of(&self, job: &Job) -> Status {
        let mut status = job.record.status.clone();
        if !status.state.has_ended() {
            status.workers = self.duties(&status.id).count() as u32;
        }
        status
    }

    fn find(&self, id: &str) -> Option<usize> {
        self.jobs.iter().position(|job| job.id() == id)
    }

    fn all_duties(&self) -> impl Iterator<Item = (Slot, &Duty)> {
        self.trainers.iter().filter_map(|(slot, trainer)| Some((*slot, trainer.duty.as_ref()?)))
    }

    fn duties(&self, id: &str) -> impl Iterator<Item = (Slot, &Duty)> {
        self.all_duties().filter(move |(_, duty)| duty.job.as_deref() == Some(id))
    }

    /// A copy, for callers that go on to change the core.
    fn duties_of(&self, job: usize) -> Vec<(Slot, Duty)> {
        self.duties(self.jobs[job].id()).map(|(slot, duty)| (slot, duty.clone())).collect()
    }

    fn set_duty(&mut self, slot: Slot, duty: Option<Duty>) {
        if let Some(trainer) = self.trainers.get_mut(&slot) {
            trainer.duty = duty;
        }
    }

    fn log(&mut self, job: usize, line: String) {
        self.effects.push(Effect::Log { job: self.jobs[job].id().into(), line });
    }

    fn save(&mut self, job: usize) {
        self.effects.push(Effect::SaveJob(Box::new(self.jobs[job].record.clone())));
    }

    fn submit(&mut self, id: String, submission: Submission) {
        let order = self.jobs.last().map_or(0, |job| job.record.order + 1);
        let mut line = "submitted";
        if let Some(known) = self.find(&id) {
            if !matches!(self.jobs[known].record.status.state, State::Failed | State::Cancelled) {
                return;
            }
            self.jobs.remove(known);
            line = "submitted again";
        }
        let stages = (self.planner.outline)(&submission.job).len() as u32;
        self.jobs.push(Job::new(JobRecord { order, submission, status: Status { id, stages, ..Status::default() } }));
        let job = self.jobs.len() - 1;
        self.save(job);
        self.log(job, line.into());
    }

    fn end_by_id(&mut self, id: &str, state: State, reason: String) {
        if let Some(job) = self.find(id).filter(|&job| !self.jobs[job].record.status.state.has_ended()) {
            self.end(job, state, reason);
        }
    }

    fn end(&mut self, job: usize, state: State, reason: String) {
        self.kill(job);
        for (slot, duty) in self.duties_of(job) {
            self.set_duty(slot, Some(Duty { job: None, ..duty }));
        }
        self.log(job, if state == State::Failed { format!("failed: {reason}") } else { state.to_string() });
        let ended = &mut self.jobs[job];
        (ended.phase, ended.finished) = (Phase::Ended, Vec::new());
        (ended.record.status.state, ended.record.status.reason) = (state, reason);
        self.save(job);
    }

    fn kill(&mut self, job: usize) {
        for (slot, duty) in self.duties_of(job) {
            match duty.part {
                Part::Reserved(_) => self.set_duty(slot, None),
                _ => self.effects.push(Effect::Kill { slot, ticket: duty.ticket }),
            }
        }
    }
}

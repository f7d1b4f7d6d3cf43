//! The coordinator's decisions, as a state machine without I/O or a clock: events in, effects out.
//!
//! Its driver must carry the effects out in order, and drop the whole core if a write to the store fails. That is
//! what stores a generation before it is announced, and drops a checkpoint's record before its files.

mod adopt;
mod census;
mod faults;
mod gang;
mod holders;
mod job;
mod links;
mod messages;
mod pool;
mod queue;
mod records;
mod reports;
mod schedule;
mod stragglers;
mod views;
mod workers;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use patois_job::{Finished, Stage, Submission};

pub use census::{Occupation, Standing};
pub use faults::RESTART_BUDGET;
use job::Job;
pub use messages::{Effect, Event, Order, Slot, Survey, WorkerId};
pub use records::{Committed, DRAINED_KEY, JobRecord, KeptTask, StageRecord, Stored};
use workers::{Trainer, Worker};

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

/// A job's key within this core.
type JobKey = usize;

pub struct Core {
    planner: Planner,
    jobs: BTreeMap<JobKey, Job>,
    keys: HashMap<String, JobKey>,
    workers: BTreeMap<WorkerId, Worker>,
    trainers: BTreeMap<Slot, Trainer>,
    /// Names of workers and hosts.
    drained: BTreeSet<String>,
    /// The latest given out, for assignments and probes alike.
    tickets: u64,
    /// Asked for and not yet answered.
    surveys: usize,
    /// Something has changed since the last round of scheduling.
    is_unscheduled: bool,
    /// Nothing starts before this, so that the previous leader's workers can come back first.
    quiet_until: f64,
    /// The time of the event in hand, in seconds from any origin.
    now: f64,
    effects: Vec<Effect>,
}

/// Holds a trainer, and its stage's key, until the closing report comes or the worker is lost.
#[derive(Clone)]
struct Duty {
    ticket: u64,
    /// `None` for work that no job wants any more.
    job: Option<JobKey>,
    key: String,
    part: Part,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Task(u32),
    Member(u32),
    /// Kept for a gang whose rank 0 is not listening yet. Its worker has heard nothing.
    Reserved(u32),
    /// Has closed, and is kept until its whole gang has, since it may hold the best state.
    Left(u32),
}

impl Core {
    /// Takes up what an earlier leader stored. The first event must be [`Event::Tick`].
    pub fn new(planner: Planner, stored: Stored, now: f64) -> Self {
        let mut core = Self {
            planner,
            jobs: BTreeMap::new(),
            keys: HashMap::new(),
            workers: BTreeMap::new(),
            trainers: BTreeMap::new(),
            drained: stored.drained,
            tickets: 0,
            surveys: 0,
            is_unscheduled: false,
            quiet_until: now,
            now,
            effects: Vec::new(),
        };
        core.announce(None, "a coordinator has taken the lead".into());
        stored.jobs.into_iter().for_each(|record| core.take_up(record));
        core
    }

    pub fn handle(&mut self, now: f64, event: Event) -> Vec<Effect> {
        let mut effects = self.note(now, event);
        if std::mem::take(&mut self.is_unscheduled) {
            self.schedule();
        }
        effects.append(&mut self.effects);
        effects
    }

    /// Leaves scheduling, which looks at the whole cluster, to the next [`Core::handle`]. For a backlog of messages
    /// from workers.
    pub fn note(&mut self, now: f64, event: Event) -> Vec<Effect> {
        self.now = now;
        self.is_unscheduled |= !event.changes_no_decision();
        match event {
            Event::Tick => self.lift_quarantines(|quarantine| quarantine.until <= now),
            Event::Submit { id, submission } => self.submit(id, *submission),
            Event::Cancel { id } => self.cancel(&id),
            Event::Pause { id } => self.pause(&id),
            Event::Resume { id } => self.resume(&id),
            Event::Forget { id } => self.forget_job(&id),
            Event::Drain { node, drained } => self.drain(node, drained),
            Event::Broken { job, cause } => self.broken(&job, cause),
            Event::Room { job } => self.room(&job),
            Event::Surveyed { job, survey } => self.surveyed(&job, *survey),
            Event::Joined { worker, node } => self.joined(worker, node),
            Event::Leaving { worker } => self.leaving(worker),
            Event::Lost { worker } => self.lost(worker),
            Event::Probed { worker, round, unreachable } => self.probed(worker, round, &unreachable),
            Event::Report { slot, ticket, report } => self.report(slot, ticket, report),
        }
        std::mem::take(&mut self.effects)
    }

    fn job(&mut self, job: JobKey) -> &mut Job {
        self.jobs.get_mut(&job).expect("a job is forgotten only once nothing refers to it")
    }

    fn unfinished(&self, id: &str) -> Option<JobKey> {
        self.keys.get(id).copied().filter(|job| !self.jobs[job].record.status.state.has_ended())
    }

    fn duty(&self, slot: Slot) -> Option<&Duty> {
        self.trainers.get(&slot)?.duty.as_ref()
    }

    /// A copy, for callers that go on to change the core.
    fn parts_of(&self, job: JobKey) -> Vec<(Slot, Part)> {
        self.jobs[&job].slots.iter().filter_map(|&slot| Some((slot, self.duty(slot)?.part))).collect()
    }

    fn set_duty(&mut self, slot: Slot, duty: Option<Duty>) {
        let Some(trainer) = self.trainers.get_mut(&slot) else { return };
        let owner = duty.as_ref().and_then(|duty| duty.job);
        if let Some(job) = std::mem::replace(&mut trainer.duty, duty).and_then(|duty| duty.job) {
            self.job(job).slots.remove(&slot);
        }
        if let Some(job) = owner {
            self.job(job).slots.insert(slot);
        }
    }

    fn set_part(&mut self, slot: Slot, part: Part) {
        self.set_duty(slot, self.duty(slot).map(|duty| Duty { part, ..duty.clone() }));
    }

    fn order(&mut self, slot: Slot, order: Order) {
        self.effects.extend(self.duty(slot).map(|duty| Effect::Order { slot, ticket: duty.ticket, order }));
    }

    fn log(&mut self, job: JobKey, line: String) {
        self.effects.push(Effect::Log { job: self.jobs[&job].id().into(), line });
    }

    /// For the cluster's events, and for the job's log if it is a job's.
    fn announce(&mut self, job: Option<JobKey>, line: String) {
        let Some(job) = job else { return self.effects.push(Effect::Announce { line }) };
        self.effects.push(Effect::Announce { line: format!("job {}: {line}", self.jobs[&job].id()) });
        self.log(job, line);
    }

    fn save(&mut self, job: JobKey) {
        self.effects.push(Effect::SaveJob(Box::new(self.jobs[&job].record.clone())));
    }
}

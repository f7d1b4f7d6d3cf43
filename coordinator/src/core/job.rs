//! A job's way from stage to stage.

use std::collections::{BTreeMap, BTreeSet};

use patois_job::{Finished, Mode, Stage};
use patois_proto::State;
use serde_json::Value;

use super::gang::Gang;
use super::schedule::Wait;
use super::{Core, Effect, JobKey, JobRecord, Slot, StageRecord, Survey};

pub struct Job {
    pub record: JobRecord,
    pub finished: Vec<Finished>,
    pub phase: Phase,
    /// The trainers that have a duty of its.
    pub slots: BTreeSet<Slot>,
    pub wait: Option<Wait>,
    /// A new leader gives the members of a running gang until then to come back.
    pub expected_until: f64,
    /// The error with which it found the disk full.
    pub full: Option<String>,
    /// The place among `finished` of a stage whose output is damaged.
    pub damaged: Option<usize>,
    /// How often a stage has run again for that reason.
    pub rebuilds: u32,
}

pub enum Phase {
    /// Its next stage is to be planned.
    Between,
    /// It may look at the stage's folder once no trainer works there.
    Planned(Stage),
    Surveying(Stage),
    Open(Box<Open>),
    Ended,
}

/// A stage that has work left.
pub struct Open {
    pub stage: Stage,
    pub record: StageRecord,
    /// By task; a gang has only rank 0's.
    pub outputs: BTreeMap<u32, Value>,
    /// Faults in a row, by task; a gang counts under 0.
    pub faults: BTreeMap<u32, u32>,
    pub gang: Option<Gang>,
    pub watch: Stopwatch,
    /// Since when it has been due more trainers than it has.
    pub short_since: Option<f64>,
    /// How often its passes are halved, to fit in memory.
    pub splits: u32,
    pub rolled_back: bool,
}

/// Runs while any trainer works on the stage.
pub struct Stopwatch {
    seconds: f64,
    since: Option<f64>,
}

impl Stopwatch {
    pub fn read(&self, now: f64) -> f64 {
        self.seconds + self.since.map_or(0.0, |since| now - since)
    }

    pub fn start(&mut self, now: f64) {
        self.since.get_or_insert(now);
    }

    pub fn stop(&mut self, now: f64) {
        (self.seconds, self.since) = (self.read(now), None);
    }
}

impl Job {
    pub fn new(record: JobRecord) -> Self {
        let phase = if record.status.state.has_ended() { Phase::Ended } else { Phase::Between };
        let (finished, slots, wait, expected_until, full, damaged, rebuilds) = Default::default();
        Self { record, finished, phase, slots, wait, expected_until, full, damaged, rebuilds }
    }

    /// The fewest and the most trainers.
    pub fn sizes(&self) -> (usize, usize) {
        let job = &self.record.submission.job;
        (job.min_workers.unwrap_or(1) as usize, job.workers.map_or(usize::MAX, |most| most as usize))
    }

    /// Whether it may start no work now.
    pub fn is_held(&self) -> bool {
        self.record.status.state == State::Paused || self.full.is_some() || self.damaged.is_some()
    }

    pub fn opened(&self) -> Option<&Open> {
        if let Phase::Open(open) = &self.phase { Some(open) } else { None }
    }

    pub fn gang(&self) -> Option<&Gang> {
        self.opened()?.gang.as_ref()
    }

    pub fn id(&self) -> &str {
        &self.record.status.id
    }

    /// A job with a duty, or one that is being placed, always has an open stage.
    pub fn open(&mut self) -> &mut Open {
        match &mut self.phase {
            Phase::Open(open) => open,
            _ => unreachable!("job {} has no open stage", self.record.status.id),
        }
    }
}

/// Of a gang that has finished, which it may have done early.
pub fn last_step<'a>(outputs: impl IntoIterator<Item = &'a Value>) -> Option<u64> {
    outputs.into_iter().next()?["step"].as_u64()
}

pub fn task_count(mode: Mode) -> u32 {
    match mode {
        Mode::Map { tasks } => tasks,
        Mode::Gang { .. } => 0,
        Mode::Publish => 1,
    }
}

impl Core {
    pub(super) fn plan(&mut self, job: JobKey) {
        let next_stage = self.planner.next_stage;
        let Job { record, finished, phase, .. } = self.job(job);
        match next_stage(&record.submission, finished) {
            Ok(Some(stage)) => {
                let status = &mut record.status;
                status.stage = stage.name.clone();
                status.stage_number = finished.len() as u32 + 1;
                status.stages = status.stages.max(status.stage_number);
                (status.tasks_done, status.tasks, status.progress) = (0, task_count(stage.mode), None);
                if let Mode::Gang { steps } = stage.mode {
                    (status.step, status.steps) = (0, steps);
                }
                *phase = Phase::Planned(stage);
            }
            Ok(None) => {
                // The outline may have named stages that the data made needless.
                record.status.stages = record.status.stage_number;
                self.end(job, State::Done, String::new());
            }
            Err(error) => self.end(job, State::Failed, format!("{error:#}")),
        }
    }

    pub(super) fn surveyed(&mut self, id: &str, survey: Result<Survey, String>) {
        self.surveys -= 1;
        let Some(job) = self.unfinished(id) else { return };
        let survey = match survey {
            Ok(survey) => survey,
            Err(cause) => return self.end(job, State::Failed, cause),
        };
        let Job { record, finished, phase, .. } = self.job(job);
        let Phase::Surveying(stage) = phase else { return };
        let (stage, status) = (stage.clone(), &mut record.status);
        if let Some(earlier) = survey.finished.filter(|_| stage.mode != Mode::Publish) {
            if let Mode::Gang { steps } = stage.mode {
                status.step = last_step(&earlier.outputs).unwrap_or(steps);
            }
            status.tasks_done = status.tasks;
            finished.push(earlier);
            *phase = Phase::Between;
            return self.log(job, format!("{}: already done, so it is reused", stage.name));
        }
        let (mut seconds, mut outputs) = (0.0, BTreeMap::new());
        match stage.mode {
            Mode::Gang { steps } => {
                if let Some(newest) = survey.record.resumable(steps).first() {
                    (status.step, seconds) = (newest.checkpoint.step, newest.seconds);
                }
            }
            Mode::Map { tasks } => {
                for (index, task) in survey.tasks.into_iter().filter(|(index, _)| *index < tasks) {
                    seconds = task.seconds.max(seconds);
                    outputs.insert(index, task.output);
                }
            }
            Mode::Publish => {}
        }
        status.tasks_done = outputs.len() as u32;
        let complete = stage.mode == Mode::Map { tasks: status.tasks_done };
        let (record, watch) = (survey.record, Stopwatch { seconds, since: None });
        let (faults, gang, short_since, splits, rolled_back) = Default::default();
        let open = Open { stage, record, outputs, faults, gang, watch, short_since, splits, rolled_back };
        *phase = Phase::Open(Box::new(open));
        if complete {
            self.finish(job);
        }
    }

    pub(super) fn finish(&mut self, job: JobKey) {
        let now = self.now;
        let open = self.job(job).open();
        let outputs = std::mem::take(&mut open.outputs).into_values().collect();
        let finished = Finished { stage: open.stage.clone(), outputs, seconds: open.watch.read(now) };
        if finished.stage.mode != Mode::Publish {
            self.effects.push(Effect::Finish { job: self.jobs[&job].id().into(), finished: finished.clone() });
        }
        self.log(job, format!("{}: done in {:.1} s", finished.stage.name, finished.seconds));
        let job = self.job(job);
        job.finished.push(finished);
        (job.phase, job.expected_until) = (Phase::Between, 0.0);
    }

    /// Goes back to the stage whose output is damaged. Those after it are reused.
    pub(super) fn rebuild(&mut self, job: JobKey, damaged: usize) {
        let Job { finished, phase, damaged: mark, .. } = self.job(job);
        let stage = finished.split_off(damaged).swap_remove(0).stage;
        (*phase, *mark) = (Phase::Between, None);
        self.effects.push(Effect::Discard { job: self.jobs[&job].id().into(), stage });
    }
}

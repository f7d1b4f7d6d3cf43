//! A job's way from stage to stage.

use std::collections::BTreeMap;

use patois_job::{Finished, Mode, Stage};
use patois_proto::State;
use serde_json::Value;

use super::gang::Gang;
use super::{Core, Effect, JobRecord, StageRecord, Survey};

pub struct Job {
    pub record: JobRecord,
    pub finished: Vec<Finished>,
    pub phase: Phase,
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
        Self { record, finished: Vec::new(), phase }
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

pub fn task_count(mode: Mode) -> u32 {
    match mode {
        Mode::Map { tasks } => tasks,
        Mode::Gang { .. } => 0,
        Mode::Publish => 1,
    }
}

impl Core {
    pub(super) fn plan(&mut self, job: usize) {
        let Job { record, finished, phase } = &mut self.jobs[job];
        match (self.planner.next_stage)(&record.submission, finished) {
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

    pub(super) fn surveyed(&mut self, id: &str, survey: Survey) {
        let Some(job) = self.find(id) else { return };
        let Job { record, finished, phase } = &mut self.jobs[job];
        let Phase::Surveying(stage) = phase else { return };
        let (stage, status) = (stage.clone(), &mut record.status);
        if let Some(earlier) = survey.finished.filter(|_| stage.mode != Mode::Publish) {
            (status.step, status.tasks_done) = (status.steps, status.tasks);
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
        let (watch, faults) = (Stopwatch { seconds, since: None }, BTreeMap::new());
        *phase = Phase::Open(Box::new(Open { stage, record: survey.record, outputs, faults, gang: None, watch }));
        if complete {
            self.finish(job);
        }
    }

    pub(super) fn finish(&mut self, job: usize) {
        let open = self.jobs[job].open();
        let outputs = std::mem::take(&mut open.outputs).into_values().collect();
        let finished = Finished { stage: open.stage.clone(), outputs, seconds: open.watch.read(self.now) };
        if finished.stage.mode != Mode::Publish {
            self.effects.push(Effect::Finish { job: self.jobs[job].id().into(), finished: finished.clone() });
        }
        self.log(job, format!("{}: done in {:.1} s", finished.stage.name, finished.seconds));
        self.jobs[job].finished.push(finished);
        self.jobs[job].phase = Phase::Between;
    }
}

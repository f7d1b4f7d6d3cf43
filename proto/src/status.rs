//! Where a job stands. Its JSON is what `patois status --json` prints.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::rpc::{JobState, JobStatus};
use crate::trainer::Progress;

/// The reason of a job that has been told to pause, and runs until its state is saved.
pub const PAUSING: &str = "it is saving its state, to pause";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Queued,
    Running,
    Paused,
    Done,
    Failed,
    Cancelled,
}

impl State {
    pub const ALL: [Self; 6] = [Self::Queued, Self::Running, Self::Paused, Self::Done, Self::Failed, Self::Cancelled];

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled)
    }

    fn names(self) -> (&'static str, JobState) {
        match self {
            Self::Queued => ("queued", JobState::Queued),
            Self::Running => ("running", JobState::Running),
            Self::Paused => ("paused", JobState::Paused),
            Self::Done => ("done", JobState::Done),
            Self::Failed => ("failed", JobState::Failed),
            Self::Cancelled => ("cancelled", JobState::Cancelled),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.names().0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub id: String,
    pub state: State,
    /// The first two are the direction that trains most.
    pub languages: Vec<String>,
    /// Why it waits, or why it failed; empty when all is well.
    pub reason: String,
    /// The name of the current stage, or of the one at which the job ended.
    pub stage: String,
    /// Counted from 1.
    pub stage_number: u32,
    pub stages: u32,
    pub tasks_done: u32,
    /// 0 in a training stage.
    pub tasks: u32,
    /// Of the latest training stage.
    pub step: u64,
    pub steps: u64,
    /// Trainers at work on it; once it is done, the size of its last gang.
    pub workers: u32,
    /// Gangs and tasks started again after a fault.
    pub restarts: u32,
    pub priority: i32,
    /// The trainer for which the rest of its gang keeps waiting, or empty.
    pub straggler: String,
    /// Says so if the latest validation found mostly copies or the wrong language; else empty.
    pub alarm: String,
    /// The current gang's latest report.
    pub progress: Option<Progress>,
}

impl From<Status> for JobStatus {
    fn from(status: Status) -> Self {
        Self {
            id: status.id,
            state: status.state.names().1.into(),
            languages: status.languages,
            reason: status.reason,
            stage: status.stage,
            stage_number: status.stage_number,
            stages: status.stages,
            tasks_done: status.tasks_done,
            tasks: status.tasks,
            step: status.step,
            steps: status.steps,
            workers: status.workers,
            restarts: status.restarts,
            priority: status.priority,
            straggler: status.straggler,
            alarm: status.alarm,
            progress_json: status.progress.and_then(|latest| serde_json::to_string(&latest).ok()).unwrap_or_default(),
        }
    }
}

impl From<JobStatus> for Status {
    fn from(status: JobStatus) -> Self {
        Self {
            state: State::ALL.into_iter().find(|state| state.names().1 == status.state()).unwrap_or_default(),
            id: status.id,
            languages: status.languages,
            reason: status.reason,
            stage: status.stage,
            stage_number: status.stage_number,
            stages: status.stages,
            tasks_done: status.tasks_done,
            tasks: status.tasks,
            step: status.step,
            steps: status.steps,
            workers: status.workers,
            restarts: status.restarts,
            priority: status.priority,
            straggler: status.straggler,
            alarm: status.alarm,
            progress: serde_json::from_str(&status.progress_json).ok(),
        }
    }
}

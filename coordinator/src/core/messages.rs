//! What the core hears, and what it asks for.

use std::collections::BTreeMap;

use patois_job::{Finished, Stage, Submission};
use patois_proto::rpc::DeviceKind;
use patois_proto::trainer::{Progress, Report, Role};

use super::{JobRecord, KeptTask, StageRecord};

/// Names one session, so a worker that comes back is a new one.
pub type WorkerId = u64;

/// One trainer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub worker: WorkerId,
    pub index: u32,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// The workers of the previous leader have had time to come back.
    Settled,
    Submit {
        id: String,
        submission: Box<Submission>,
    },
    Cancel {
        id: String,
    },
    Joined {
        worker: WorkerId,
        name: String,
        devices: Vec<DeviceKind>,
    },
    Leaving {
        worker: WorkerId,
    },
    Lost {
        worker: WorkerId,
    },
    Report {
        slot: Slot,
        ticket: u64,
        report: Report,
    },
    Surveyed {
        job: String,
        survey: Box<Survey>,
    },
    /// An effect of this job could not be carried out on storage.
    Broken {
        job: String,
        cause: String,
    },
}

/// What earlier work, by any job, has left of a stage.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub finished: Option<Finished>,
    pub record: StageRecord,
    pub tasks: BTreeMap<u32, KeptTask>,
}

#[derive(Clone, Debug)]
pub enum Effect {
    SaveJob(Box<JobRecord>),
    /// Answer with [`Event::Surveyed`] or [`Event::Broken`], ahead of any event from outside.
    Survey {
        job: String,
        stage: Stage,
    },
    /// Stores the record's new generation, also on storage, where it outlives the store.
    Claim {
        job: String,
        stage: Stage,
        record: StageRecord,
    },
    /// Stores the record, which has a new checkpoint at its end, and then removes older folders that it lacks.
    Commit {
        job: String,
        stage: Stage,
        record: StageRecord,
    },
    KeepTask {
        job: String,
        stage: Stage,
        index: u32,
        task: KeptTask,
    },
    Finish {
        job: String,
        finished: Finished,
    },
    Run {
        job: String,
        slot: Slot,
        ticket: u64,
        stage: Stage,
        role: Role,
        checkpoint_steps: Option<u64>,
    },
    Stop {
        slot: Slot,
        ticket: u64,
    },
    Kill {
        slot: Slot,
        ticket: u64,
    },
    /// Ends the session of a worker that is leaving and has nothing left to do.
    Release {
        worker: WorkerId,
    },
    /// A decision and its reason, or a trainer's own line.
    Log {
        job: String,
        line: String,
    },
    Progressed {
        job: String,
        before: Progress,
        now: Progress,
    },
    Restarted {
        job: String,
    },
}

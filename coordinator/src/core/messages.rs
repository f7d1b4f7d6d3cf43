//! What the core hears, and what it asks for.

use std::collections::{BTreeMap, BTreeSet};

use patois_job::{Finished, Stage, Submission};
use patois_proto::cluster::Node;
use patois_proto::trainer::{Progress, Report, Role, Validation};

use super::{JobRecord, KeptTask, StageRecord};

/// Names one session, so a worker that comes back is a new one.
pub type WorkerId = u64;

/// One trainer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot {
    pub worker: WorkerId,
    pub index: u32,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// A few times a second.
    Tick,
    Submit {
        id: String,
        submission: Box<Submission>,
    },
    Cancel {
        id: String,
    },
    Pause {
        id: String,
    },
    Resume {
        id: String,
    },
    /// Drops a job that has ended.
    Forget {
        id: String,
    },
    Drain {
        node: String,
        drained: bool,
    },
    Joined {
        worker: WorkerId,
        node: Node,
    },
    Probed {
        worker: WorkerId,
        round: u64,
        unreachable: Vec<String>,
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
        survey: Box<Result<Survey, String>>,
    },
    /// The job may try again to write.
    Room {
        job: String,
    },
    /// An effect of this job could not be carried out on storage.
    Broken {
        job: String,
        cause: String,
    },
}

impl Event {
    pub fn is_from_worker(&self) -> bool {
        use Event::*;
        matches!(self, Joined { .. } | Probed { .. } | Leaving { .. } | Lost { .. } | Report { .. })
    }

    /// Most events are of these kinds, and scheduling after each would swamp a large cluster.
    pub(super) fn changes_no_decision(&self) -> bool {
        let Self::Report { report, .. } = self else { return false };
        matches!(report, Report::Progress(_) | Report::Sampled(_) | Report::Log { .. } | Report::Stalled)
    }
}

/// For a trainer at work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Its gang leaves after a whole step.
    Stop,
    /// It stops waiting for its group.
    Abandon,
    /// Its process is replaced, and its state lost.
    Kill,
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
    DeleteJob {
        job: String,
    },
    SaveDrained(BTreeSet<String>),
    /// Answer with [`Event::Surveyed`], ahead of any event from outside.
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
    /// The stage's output is damaged, so it no longer counts as finished.
    Discard {
        job: String,
        stage: Stage,
    },
    /// Answer with [`Event::Room`] when writing may succeed.
    AwaitRoom {
        job: String,
    },
    Run {
        job: String,
        slot: Slot,
        ticket: u64,
        stage: Stage,
        role: Role,
        checkpoint_steps: Option<u64>,
    },
    Order {
        slot: Slot,
        ticket: u64,
        order: Order,
    },
    /// The worker tries these addresses, and answers with [`Event::Probed`].
    Probe {
        worker: WorkerId,
        round: u64,
        addresses: Vec<String>,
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
    /// A line for the cluster's events.
    Announce {
        line: String,
    },
    /// A member's report.
    Progressed {
        job: String,
        stage: String,
        slot: Slot,
        ticket: u64,
        rank: u32,
        progress: Progress,
    },
    Sampled {
        job: String,
        validations: Vec<Validation>,
    },
    Restarted {
        job: String,
        /// Its name.
        fault: &'static str,
    },
}

//! How `patois` talks to `patois-trainer`: a [`Command`] as JSON in its one argument, and under
//! [`Command::Serve`] a line of JSON for each [`Order`] on its standard input and each [`Report`] on its standard
//! output. A serving trainer exits when its standard input closes.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use patois_job::Stage;
use serde::{Deserialize, Serialize};

pub use crate::command::*;
pub use crate::figures::{OBJECTIVES, Phase, Progress, Sample, Usage, Validation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Run(Box<Assignment>),
    /// A gang leaves after a whole step, with a checkpoint if asked; one member's order stops them all. A task runs on.
    Stop {
        save: bool,
    },
    /// The group is broken: the member stops waiting for it, and keeps its state.
    Abandon,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// The storage root, absolute. The stage writes under `root/stage.folder()`.
    pub root: PathBuf,
    /// The run's own folder, absolute: `metrics.jsonl`, `model/` and `resolved.json` go here.
    pub run: PathBuf,
    pub stage: Stage,
    pub role: Role,
    /// The job's setting, which is no part of a stage's key.
    pub checkpoint_steps: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Task { index: u32 },
    Member(Member),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub generation: u64,
    pub rank: u32,
    pub world: u32,
    /// What rank 0 gave in [`Report::Listening`]; `None` for rank 0 itself.
    pub rendezvous: Option<String>,
    /// What rank 0 holds in memory, and hands to the members that lack it.
    pub donated: Option<Held>,
    /// Failing that, the checkpoints for rank 0 to carry on from, newest first. If none opens, the stage fails.
    pub resume: Vec<Checkpoint>,
    /// It writes a checkpoint and makes no step.
    pub only_saves: bool,
    /// How often each pass is halved, to fit in memory.
    pub splits: u32,
    /// The stage has diverged before, so it takes other dropout masks.
    pub rolled_back: bool,
}

impl Member {
    pub fn first_step(&self) -> u64 {
        let saved = self.resume.first().map(|checkpoint| checkpoint.step);
        self.donated.as_ref().map(|held| held.step).or(saved).unwrap_or(0)
    }
}

/// Names the training state in a trainer's memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    /// The stage's.
    pub key: String,
    pub steps: u64,
    /// Of the last group in which it was whole.
    pub generation: u64,
    pub step: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// The process is new, and still loads its libraries.
    #[default]
    Starting,
    Ready(Option<Held>),
}

/// A checkpoint that is whole on storage. Its folder holds `manifest.json`, whose top level repeats `step`,
/// `generation` and `last`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Relative to the root: `<stage folder>/checkpoints/<step>-g<generation>`.
    pub folder: PathBuf,
    pub step: u64,
    pub generation: u64,
    /// The stage ended here, so later stages read it and clean-up must keep it.
    pub last: bool,
}

/// Every assignment ends with exactly one of `Done`, `Stopped` and `Failed`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// Belongs to no assignment. It comes when it changes, and before every closing report.
    Condition(Condition),
    /// Every second. It goes no further than the worker.
    Pulse,
    /// Now and then from a member that has long been waiting for its group.
    Stalled,
    /// From rank 0 of a gang of two or more, before it waits for the others.
    Listening {
        address: String,
    },
    /// From every member, a few times a second at most, and at its last step.
    Progress(Progress),
    /// From rank 0, by direction: its latest back-translations every few seconds, and each validation.
    Sampled(Vec<Validation>),
    /// A line for the job's log.
    Log {
        line: String,
    },
    /// From rank 0.
    Saved(Checkpoint),
    Done {
        output: serde_json::Value,
    },
    Stopped,
    Failed {
        cause: String,
        fault: Fault,
    },
}

/// What is to blame for a failure. Of several in one gang, the first in this order is dealt with.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// Running again would fail in the same way.
    Hopeless,
    /// A file that an earlier stage wrote.
    Damaged(PathBuf),
    /// No step has been finite from this one on.
    Diverged(u64),
    DiskFull,
    Memory,
    /// Any other error of reading or writing.
    Storage,
    /// The worker is set up wrongly.
    Unfit,
    Hang,
    Crash,
    /// Its worker has gone.
    Lost,
    /// Another member, or a link.
    Group,
}

impl Fault {
    /// The [`Self::name`] of each fault after which work starts again.
    pub const RESTARTING: [&str; 9] =
        ["damaged", "diverged", "memory", "storage", "unfit", "hang", "crash", "worker_lost", "group"];

    pub fn name(&self) -> &'static str {
        match self {
            Self::Hopeless => "hopeless",
            Self::Damaged(_) => "damaged",
            Self::Diverged(_) => "diverged",
            Self::DiskFull => "disk_full",
            Self::Memory => "memory",
            Self::Storage => "storage",
            Self::Unfit => "unfit",
            Self::Hang => "hang",
            Self::Crash => "crash",
            Self::Lost => "worker_lost",
            Self::Group => "group",
        }
    }

    /// For a crash with this message, from libtorch's allocators, CUDA's libraries, C++ or Rust.
    pub fn of_crash(message: &str) -> Self {
        const SIGNS: [&str; 5] =
            ["out of memory", "can't allocate memory", "ALLOC_FAILED", "bad_alloc", "memory allocation of"];
        if SIGNS.iter().any(|sign| message.contains(sign)) { Self::Memory } else { Self::Crash }
    }

    /// If the error comes from reading or writing.
    pub fn of_storage(error: &(dyn Error + 'static)) -> Option<Self> {
        let kind_of = |error: &(dyn Error + 'static)| {
            let in_json = || error.downcast_ref::<serde_json::Error>()?.io_error_kind();
            error.downcast_ref().map(io::Error::kind).or_else(in_json)
        };
        let kind = std::iter::successors(Some(error), |&error| error.source()).find_map(kind_of)?;
        Some(if matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded) {
            Self::DiskFull
        } else {
            Self::Storage
        })
    }

    /// Whether the process can no longer be trusted.
    pub fn ends_the_trainer(&self) -> bool {
        matches!(self, Self::Hopeless | Self::Unfit | Self::Hang | Self::Crash)
    }
}

impl Report {
    /// Whether it is the last of its assignment.
    pub fn closes(&self) -> bool {
        matches!(self, Self::Done { .. } | Self::Stopped | Self::Failed { .. })
    }
}

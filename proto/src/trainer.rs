//! How `patois` talks to `patois-trainer`: a [`Command`] as JSON in its one argument, and under
//! [`Command::Serve`] a line of JSON for each [`Order`] on its standard input and each [`Report`] on its standard
//! output. A serving trainer exits when its standard input closes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use patois_job::{Objective, Precision, Shape, Stage};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Runs assignments one after another. Its collectives listen on `host` alone.
    Serve { device: Device, host: String },
    /// Writes a line to standard output for each line read.
    Translate(Translation),
    /// Prints one line of JSON.
    Bench(Benchmark),
    /// Prints a JSON array of [`Device`]: every GPU that libtorch sees.
    Gpus,
    /// Prints a JSON array of [`Check`].
    Doctor,
    /// Compares losses and gradients on `device`, in f32 and bf16, with the CPU's. Prints a JSON array of [`Check`],
    /// and exits with 1 on a mismatch.
    Agree { device: Device },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Device {
    Cpu { threads: usize },
    Cuda { index: usize },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Translation {
    /// A run, or a checkpoint's folder.
    pub model: PathBuf,
    /// `-` is standard input.
    pub input: PathBuf,
    pub from: String,
    pub to: String,
    pub beam: usize,
    pub device: Option<Device>,
    pub precision: Precision,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Benchmark {
    pub task: BenchTask,
    /// Gives the sentences' lengths, and the sizes that were not set.
    pub named: BenchShape,
    pub shape: Shape,
    pub vocabulary: usize,
    /// In an update.
    pub tokens: usize,
    pub device: Device,
    pub precision: Precision,
    pub updates: u64,
    pub pool: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BenchTask {
    Mlm,
    Denoise,
    Unmt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BenchShape {
    Small,
    Base,
    Xlm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub ok: bool,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Run(Box<Assignment>),
    /// A gang saves a checkpoint and leaves; one member's order stops them all. Anything else runs on.
    Stop,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub generation: u64,
    pub rank: u32,
    pub world: u32,
    /// What rank 0 gave in [`Report::Listening`]; `None` for rank 0 itself.
    pub rendezvous: Option<String>,
    /// Committed checkpoints to carry on from, newest first. If none of them opens, the stage fails.
    pub resume: Vec<Checkpoint>,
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
    /// From rank 0 of a gang of two or more, before it waits for the others.
    Listening {
        address: String,
    },
    /// From every member, a few times a second at most, and at the last step.
    Progress(Progress),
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
    /// `retry` is false where running again would fail in the same way.
    Failed {
        cause: String,
        retry: bool,
    },
}

impl Report {
    /// Whether it is the last of its assignment.
    pub fn closes(&self) -> bool {
        matches!(self, Self::Done { .. } | Self::Stopped | Self::Failed { .. })
    }
}

/// Figures of the whole gang.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub step: u64,
    pub steps: u64,
    pub loss: f64,
    pub gradient_norm: f64,
    pub tokens_per_second: f64,
    pub seconds_left: f64,
    /// Since this assignment began.
    pub tokens: BTreeMap<Objective, u64>,
}

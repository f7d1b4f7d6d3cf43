//! What a worker says of itself, and what an operator is told of workers and storage.

use std::fmt;
use std::path::PathBuf;

use patois_job::Mode;
use serde::{Deserialize, Serialize};

use crate::trainer::{Condition, Role};

/// Opens a session. It tells all that a leader needs to adopt the work in hand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub host: String,
    /// Tells this process from any other, whatever their names.
    pub instance: u64,
    /// Accepts connections, on the address that its trainers use.
    pub probe: String,
    /// Where it serves `/metrics`, as `HOST:PORT`.
    pub metrics: Option<String>,
    /// A slot is an index into these.
    pub trainers: Vec<NodeTrainer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeTrainer {
    pub kind: DeviceKind,
    pub condition: Condition,
    pub running: Option<Running>,
}

/// In order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceKind {
    Cuda,
    Cpu,
}

/// An assignment that has not closed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub ticket: u64,
    pub job: String,
    /// The stage's.
    pub key: String,
    pub mode: Mode,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerStatus {
    pub name: String,
    pub host: String,
    pub state: WorkerState,
    /// Why it is in quarantine.
    pub reason: String,
    pub trainers: u32,
    pub busy: u32,
    pub jobs: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerState {
    Ready,
    /// One of its trainers is, at least.
    Quarantined,
    Draining,
    Drained,
    Leaving,
    /// A drained name that no connected worker has.
    Absent,
}

impl fmt::Display for WorkerState {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredCheckpoint {
    pub stage: String,
    pub step: u64,
    pub generation: u64,
    /// The stage ended here.
    pub last: bool,
    pub bytes: u64,
    pub folder: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Collected {
    pub removed: Vec<Removed>,
    /// Jobs.
    pub forgotten: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Removed {
    pub path: PathBuf,
    pub bytes: u64,
}

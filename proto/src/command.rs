//! What `patois-trainer` is started to do.

use std::path::PathBuf;

use patois_corpus::Source;
use patois_job::{ExportFormat, Job, Precision, Sampling, Shape};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Runs assignments one after another. Its collectives listen on `host` alone.
    Serve {
        device: Device,
        host: String,
    },
    /// Answers each line read on standard output.
    Translate(Translation),
    Export(Exporting),
    Import(Importing),
    MosesImport(MosesImport),
    MosesExport(MosesExport),
    /// Prints one line of JSON.
    Bench(Benchmark),
    /// Prints a JSON array of [`Device`]: every GPU that libtorch sees.
    Gpus,
    /// Prints a JSON array of [`Check`].
    Doctor,
    /// Compares losses and gradients on `device`, in f32 and bf16, with the CPU's. Prints a JSON array of [`Check`],
    /// and exits with 1 on a mismatch.
    Agree {
        device: Device,
    },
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
    pub input: Source,
    pub from: String,
    pub to: String,
    pub beam: usize,
    /// Takes the place of the beam.
    pub sampling: Option<Sampling>,
    /// Without it, each line's translation is written bare.
    pub listing: Option<Listing>,
    pub device: Option<Device>,
    pub precision: Precision,
}

/// Several translations of each line, with their scores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub count: usize,
    /// JSON Lines, and not tab-separated rows.
    pub json: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exporting {
    /// A run, or a checkpoint's folder.
    pub model: PathBuf,
    pub format: ExportFormat,
    pub from: String,
    pub to: String,
    pub out: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Importing {
    /// A folder, or a name on the Hugging Face Hub.
    pub encoder: PathBuf,
    pub job: Box<Job>,
    pub out: PathBuf,
    /// Printed at the end.
    pub next_command: String,
}

impl Importing {
    /// Within `out`.
    pub const JOB_FILE: &str = "job.toml";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MosesImport {
    pub phrases: PathBuf,
    pub reordering: Option<PathBuf>,
    pub language_model: PathBuf,
    pub from: String,
    pub to: String,
    pub valid: Option<patois_job::Aligned>,
    pub out: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MosesExport {
    pub model: PathBuf,
    pub from: String,
    pub to: String,
    pub out: PathBuf,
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

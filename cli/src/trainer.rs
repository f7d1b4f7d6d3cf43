//! The commands for which this process becomes `patois-trainer`, which so has its streams, signals and exit status.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, value_parser};
use patois_agent::libtorch::trainer_command;
use patois_job::Precision;
use patois_proto::trainer::{BenchShape, BenchTask, Command, Device};
use serde::de::DeserializeOwned;

#[derive(Args)]
pub struct Translate {
    /// A run's folder, or one of its checkpoints
    run: PathBuf,
    /// The language of the input
    #[arg(long, value_name = "LANG")]
    from: String,
    /// The language of the output
    #[arg(long, value_name = "LANG")]
    to: String,
    /// Hypotheses kept for each sentence; 1 is greedy
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = RangedU64ValueParser::<usize>::from(1..=64))]
    beam: usize,
    /// cpu, cuda or cuda:N [default: a GPU if there is one]
    #[arg(long, value_parser = device)]
    device: Option<Device>,
}

impl Translate {
    pub fn run(self) -> Result<()> {
        let Self { run, from, to, beam, device } = self;
        ensure!(run.is_dir(), "{} is not a folder; name the one that `train --out` or `download` wrote", run.display());
        become_trainer(&Command::Translate { model: run, from, to, beam, device })
    }
}

#[derive(Args)]
pub struct Bench {
    /// unmt is denoising and back-translation, both ways
    #[arg(value_parser = one_of::<BenchTask>(&["mlm", "denoise", "unmt"]))]
    task: BenchTask,
    /// The size of the model and its batches
    #[arg(long, default_value = "small", value_parser = one_of::<BenchShape>(&["small", "base", "xlm"]))]
    shape: BenchShape,
    /// cpu, cuda or cuda:N
    #[arg(long, default_value = "cpu", value_parser = device)]
    device: Device,
    /// auto is bf16 where the device has it
    #[arg(long, default_value = "auto", value_parser = one_of::<Precision>(&["auto", "bf16", "f32"]))]
    precision: Precision,
    /// Updates to time; use about 400 on a GPU
    #[arg(long, value_name = "N", default_value_t = 48, value_parser = value_parser!(u64).range(1..=1_000_000))]
    updates: u64,
    /// Steps whose back-translations are generated together
    #[arg(long, value_name = "K", value_parser = value_parser!(u64).range(1..=4096))]
    pool: Option<u64>,
    /// Changes nothing: the result is always JSON
    #[arg(long = "json")]
    _json: bool,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let Self { task, shape, device, precision, updates, pool, .. } = self;
        become_trainer(&Command::Bench { task, shape, device, precision, updates, pool })
    }
}

fn become_trainer(command: &Command) -> Result<()> {
    Err(trainer_command(command)?.exec()).context("cannot start patois-trainer")
}

/// An enum of the trainer's protocol, by its names there.
fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value::<T>(name.into()))
}

fn device(text: &str) -> Result<Device> {
    Ok(match text {
        "cpu" => Device::Cpu { threads: std::thread::available_parallelism()?.get() },
        "cuda" => Device::Cuda { index: 0 },
        _ => {
            let index = text.strip_prefix("cuda:").and_then(|index| index.parse().ok());
            Device::Cuda { index: index.context("write cpu, cuda or cuda:N")? }
        }
    })
}

//! The commands for which this process becomes `patois-trainer`, which so has its streams, signals and exit status.

use std::ops::RangeInclusive;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, value_parser};
use patois_agent::libtorch::trainer_command;
use patois_job::{DEFAULT_POOL, POSITIONS, Precision, Shape};
use patois_proto::trainer::{BenchShape, BenchTask, Benchmark, Command, Device, Translation};
use serde::de::DeserializeOwned;

const PRECISIONS: &[&str] = &["auto", "integer", "bf16", "f32"];
const MLM_WINDOWS: usize = 32;

#[derive(Args)]
pub struct Translate {
    /// A run's folder, or one of its checkpoints
    run: PathBuf,
    /// The text, plain or compressed; - is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// The language of the input
    #[arg(long, value_name = "LANG")]
    from: String,
    /// The language of the output
    #[arg(long, value_name = "LANG")]
    to: String,
    /// Hypotheses kept for each sentence; 1 is greedy
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = within(1..=64))]
    beam: usize,
    /// cpu, cuda or cuda:N [default: a GPU if there is one]
    #[arg(long, value_parser = device)]
    device: Option<Device>,
    /// Of the matrix products; auto is the fastest that the device has
    #[arg(long, default_value = "auto", value_parser = one_of::<Precision>(PRECISIONS))]
    precision: Precision,
}

impl Translate {
    pub fn run(self) -> Result<()> {
        let Self { run, file, from, to, beam, device, precision } = self;
        ensure!(run.is_dir(), "{} is not a folder; name the one that `train --out` or `download` wrote", run.display());
        become_trainer(&Command::Translate(Translation { model: run, input: file, from, to, beam, device, precision }))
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
    /// Replaces the shape's width; a multiple of 8 × heads
    #[arg(long, value_name = "N", value_parser = within(16..=8192))]
    width: Option<usize>,
    /// Replaces the shape's layers in each stack
    #[arg(long, value_name = "N", value_parser = within(1..=64))]
    layers: Option<usize>,
    /// Replaces the shape's attention heads
    #[arg(long, value_name = "N", value_parser = within(1..=128))]
    heads: Option<usize>,
    /// Replaces the shape's number of subwords
    #[arg(long, value_name = "N", value_parser = within(300..=500_000))]
    vocabulary: Option<usize>,
    /// Replaces the shape's tokens in an update; mlm takes whole windows of 256
    #[arg(long, value_name = "N", value_parser = within(256..=4_000_000))]
    tokens: Option<usize>,
    /// cpu, cuda or cuda:N
    #[arg(long, default_value = "cpu", value_parser = device)]
    device: Device,
    /// On the CPU [default: one for each core]
    #[arg(long, value_name = "N", value_parser = within(1..=1024))]
    threads: Option<usize>,
    /// Of the matrix products; auto is the fastest that the device has
    #[arg(long, default_value = "auto", value_parser = one_of::<Precision>(PRECISIONS))]
    precision: Precision,
    /// Updates to time: for unmt a multiple of --pool, and about 400 on a GPU
    #[arg(long, value_name = "N", default_value_t = 48, value_parser = value_parser!(u64).range(1..=1_000_000))]
    updates: u64,
    /// Steps whose back-translations are generated together
    #[arg(long, value_name = "K", default_value_t = DEFAULT_POOL, value_parser = value_parser!(u64).range(1..=4096))]
    pool: u64,
    /// Changes nothing: the result is always JSON
    #[arg(long = "json")]
    _json: bool,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let Self { task, shape: named, precision, updates, pool, .. } = self;
        let (width, layers, heads, vocabulary, tokens) = match named {
            BenchShape::Small => (256, 3, 4, 8_000, 2_000),
            BenchShape::Base => (512, 6, 8, 32_000, 4_000),
            BenchShape::Xlm => (1024, 6, 8, 60_000, 4_000),
        };
        let (width, heads) = (self.width.unwrap_or(width), self.heads.unwrap_or(heads));
        ensure!(
            width.is_multiple_of(8 * heads),
            "a width of {width} is no multiple of 8 × {heads} heads; change --width or --heads"
        );
        let shape = Shape { width, layers: self.layers.unwrap_or(layers), heads };
        let tokens = match task {
            BenchTask::Mlm => self.tokens.map_or(MLM_WINDOWS, |tokens| tokens / POSITIONS) * POSITIONS,
            _ => self.tokens.unwrap_or(tokens),
        };
        let device = match (self.device, self.threads) {
            (device, None) => device,
            (Device::Cpu { .. }, Some(threads)) => Device::Cpu { threads },
            (Device::Cuda { .. }, Some(_)) => bail!("--threads is for the CPU; leave it out, or use --device cpu"),
        };
        let vocabulary = self.vocabulary.unwrap_or(vocabulary);
        become_trainer(&Command::Bench(Benchmark {
            task,
            named,
            shape,
            vocabulary,
            tokens,
            device,
            precision,
            updates,
            pool,
        }))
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

fn within(range: RangeInclusive<u64>) -> RangedU64ValueParser<usize> {
    range.into()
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

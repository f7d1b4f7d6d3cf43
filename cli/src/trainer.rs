//! The commands for which this process becomes `patois-trainer`, which so has its streams, signals and exit status.

use std::ops::RangeInclusive;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, value_parser};
use patois_agent::libtorch::trainer_command;
use patois_job::{DEFAULT_POOL, POSITIONS, Precision, Shape};
use patois_proto::trainer::{BenchShape, BenchTask, Benchmark, Command, Device};
use serde::de::DeserializeOwned;

use crate::args::misused;

pub const PRECISIONS: &[&str] = &["auto", "integer", "bf16", "f32"];
const MLM_WINDOWS: usize = 32;

#[derive(Args)]
#[command(after_help = "Example:\n  patois bench unmt --shape base --device cuda --updates 400")]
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
        if !width.is_multiple_of(8 * heads) {
            misused(format!("a width of {width} is no multiple of 8 × {heads} heads; change --width or --heads"));
        }
        let shape = Shape::new(width, self.layers.unwrap_or(layers), heads);
        let tokens = match task {
            BenchTask::Mlm => self.tokens.map_or(MLM_WINDOWS, |tokens| tokens / POSITIONS) * POSITIONS,
            _ => self.tokens.unwrap_or(tokens),
        };
        let device = match (self.device, self.threads) {
            (device, None) => device,
            (Device::Cpu { .. }, Some(threads)) => Device::Cpu { threads },
            (Device::Cuda { .. }, Some(_)) => misused("--threads is for the CPU; leave it out, or use --device cpu"),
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

pub fn become_trainer(command: &Command) -> Result<()> {
    Err(trainer_command(command)?.exec()).context("cannot start patois-trainer")
}

/// An enum of the trainer's protocol, by its names there.
pub fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value::<T>(name.into()))
}

pub fn within(range: RangeInclusive<u64>) -> RangedU64ValueParser<usize> {
    range.into()
}

pub fn device(text: &str) -> Result<Device> {
    Ok(match text {
        "cpu" => Device::Cpu { threads: std::thread::available_parallelism()?.get() },
        "cuda" => Device::Cuda { index: 0 },
        _ => {
            let index = text.strip_prefix("cuda:").and_then(|index| index.parse().ok());
            Device::Cuda { index: index.context("write cpu, cuda or cuda:N")? }
        }
    })
}

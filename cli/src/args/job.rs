//! The flags that describe a job and its text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};
use patois_job::{Aligned, Flags, Job, Recipe, parse_aligned, parse_named_file, parse_setting};

#[derive(Args)]
#[command(group(ArgGroup::new("text").args(["file", "mono", "parallel"]).multiple(true).required(true)))]
pub struct JobArgs {
    /// A job file. Flags add to its files and replace its settings
    #[arg(value_name = "JOB.toml")]
    file: Option<PathBuf>,
    /// Text in one language, a sentence a line; may be repeated. Any FILE may be a folder, a pattern, or a table's
    /// column as in pairs.tsv#en
    #[arg(long, value_name = "LANG=FILE", value_parser = parse_named_file)]
    mono: Vec<(String, PathBuf)>,
    /// Two files that translate each other line by line; may be repeated
    #[arg(long, value_name = "LANG=FILE,LANG=FILE", value_parser = parse_aligned)]
    parallel: Vec<Aligned>,
    /// The same, but scored during training and never trained on
    #[arg(long, value_name = "LANG=FILE,LANG=FILE", value_parser = parse_aligned)]
    valid: Vec<Aligned>,
    /// The same, but only `evaluate` scores it. Training drops the lines that are here or in --valid
    #[arg(long, value_name = "LANG=FILE,LANG=FILE", value_parser = parse_aligned)]
    test: Vec<Aligned>,
    #[command(flatten)]
    reading: TextArgs,
    /// auto (the default), xlm or statistical
    #[arg(long, value_name = "NAME")]
    recipe: Option<Recipe>,
    /// A bound on the whole job, such as 90s, 15m or 2h
    #[arg(long, value_parser = parse_time, conflicts_with = "steps")]
    time: Option<Duration>,
    /// The length of each training stage; for the statistical recipe, the rounds of tuning
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    steps: Option<u64>,
    /// The most trainers that work together [default: one for each device]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    workers: Option<u32>,
    /// The fewest with which the job trains [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    min_workers: Option<u32>,
    /// On a cluster, a job takes trainers from those of lower priority [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Decides the first weights, the order of the text and its noise [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=i64::MAX as u64))]
    seed: Option<u64>,
    /// Start from the weights, sizes and subwords of a run, a checkpoint or an imported encoder
    #[arg(long, value_name = "RUN")]
    init_from: Option<PathBuf>,
    /// Any key of the job file, as in model.width=256; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    set: Vec<(String, String)>,
}

impl JobArgs {
    pub fn assemble(self) -> anyhow::Result<Job> {
        let (file, flags) = self.split();
        Job::assemble(file.as_deref(), flags)
    }

    pub fn assemble_preparation(self) -> anyhow::Result<Job> {
        let (file, flags) = self.split();
        Job::assemble_preparation(file.as_deref(), flags)
    }

    fn split(self) -> (Option<PathBuf>, Flags) {
        let flags = Flags {
            mono: self.mono,
            parallel: self.parallel,
            valid: self.valid,
            test: self.test,
            recipe: self.recipe,
            time: self.time,
            steps: self.steps,
            workers: self.workers,
            min_workers: self.min_workers,
            priority: self.priority,
            seed: self.seed,
            init_from: self.init_from,
            set: self.set,
            encoding: self.reading.encoding,
        };
        (self.file, flags)
    }
}

#[derive(Args)]
pub struct TextArgs {
    /// Of text that is neither UTF-8 nor UTF-16 with a byte-order mark, such as windows-1250. For one file, write
    /// FILE#encoding=NAME
    #[arg(long, value_name = "NAME", value_parser = patois_corpus::parse_encoding)]
    pub encoding: Option<String>,
}

impl TextArgs {
    pub fn source(&self, path: &std::path::Path) -> patois_corpus::Source {
        patois_corpus::Source::from(path).with_encoding(self.encoding.clone())
    }
}

pub fn parse_time(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|error| match text.parse::<u64>() {
        Ok(number) => format!("add a unit, as in {number}m for minutes, {number}h for hours or {number}d for days"),
        Err(_) => error.to_string(),
    })
}

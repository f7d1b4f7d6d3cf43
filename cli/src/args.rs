//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand};
use patois_agent::Devices;
use patois_coordinator::Coordinators;
use patois_coordinator::credentials::Pass;
use patois_job::{Aligned, Flags, Job, Recipe, parse_aligned, parse_named_file, parse_setting};

use crate::{align, doctor, score, servers, trainer};

/// Trains translation models for languages and dialects with little or no parallel text.
#[derive(Parser)]
#[command(name = "patois", version, after_help = EXAMPLE)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

const EXAMPLE: &str = "Example:
  patois train --mono dsb=mono.dsb --mono hsb=mono.hsb --time 15m --out run
  patois translate run --from dsb --to hsb < text.dsb";

/// Ends the process as clap does, for flags that are at odds in a way that it cannot know.
pub fn misused(message: impl std::fmt::Display) -> ! {
    clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, format!("{message}\n")).exit()
}

#[derive(Subcommand)]
pub enum Command {
    /// Train on this machine; run it again to resume
    #[command(after_help = EXAMPLE)]
    Train {
        #[command(flatten)]
        job: JobArgs,
        /// The run's folder: new, empty, or an earlier run on the same text
        #[arg(long, value_name = "RUN")]
        out: PathBuf,
        #[command(flatten)]
        devices: DeviceArgs,
        /// Print the final status as JSON
        #[arg(long)]
        json: bool,
    },
    /// Work on text without training
    #[command(subcommand)]
    #[command(after_help = "Example:\n  patois corpus prepare job.toml --out run")]
    Corpus(CorpusCommand),
    /// Translate a file or standard input, a line for a line
    Translate(crate::translate::Translate),
    /// Score translations with BLEU and chrF
    Score(score::Score),
    /// Train and query n-gram language models
    #[command(subcommand, after_help = "Example:\n  patois lm train train.de --out de.lm")]
    Lm(crate::lm::Lm),
    /// Find what translates what in parallel text
    #[command(subcommand, after_help = "Example:\n  patois align words text.en text.fr > links.txt")]
    Align(align::Align),
    /// Learn and predict part-of-speech tags and lemmas
    #[command(subcommand, after_help = "Example:\n  patois tag train train.conllu --out hr.tagger")]
    Tag(crate::tag::Tag),
    /// Score a run in every direction that it was trained in
    Evaluate(crate::evaluate::Evaluate),
    /// Test whether runs, or files of translations, differ from the first by more than chance
    Compare(crate::compare::Compare),
    /// Write a run's curves, scores, times and examples into one HTML file
    Report(crate::report::Report),
    /// Write one direction of a model for transformers or CTranslate2
    Export(crate::exchange::Export),
    /// Start a job from a Hugging Face encoder
    Import(crate::exchange::Import),
    /// Exchange phrase tables with Moses
    #[command(subcommand, after_help = "Example:\n  patois phrases export run --from en --to de --out moses")]
    Phrases(crate::phrases::Phrases),
    /// Print a commented job file
    #[command(after_help = "Example:\n  patois init --parallel en=train.en,de=train.de --time 1h > job.toml")]
    Init(JobArgs),
    /// Print the JSON Schema of job files, for an editor to check and complete them
    #[command(after_help = "Example:\n  patois schema > job.schema.json")]
    Schema,
    /// Check a job and its text without training, and estimate its memory and time
    Check(crate::check::Check),
    /// Queue a job on a cluster, and print its id
    #[command(after_help = "Example:\n  patois submit job.toml --priority 5")]
    Submit {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// List a cluster's jobs
    #[command(after_help = "Example:\n  patois jobs --coordinator http://127.0.0.1:7700")]
    Jobs(ClientArgs),
    /// Show where a job stands
    #[command(after_help = "Example:\n  patois status 5f0c1d2e3a4b6978 --json")]
    Status(Target),
    /// Print a job's log
    #[command(after_help = "Example:\n  patois logs -f 5f0c1d2e3a4b6978")]
    Logs {
        #[command(flatten)]
        target: Target,
        /// Keep printing until the job ends
        #[arg(short, long, conflicts_with = "json")]
        follow: bool,
    },
    /// Show a job's progress until it ends; fails unless the job is done
    #[command(after_help = "Example:\n  patois wait 5f0c1d2e3a4b6978 && patois download 5f0c1d2e3a4b6978 run")]
    Wait(Target),
    /// Save a job's state and free its trainers
    #[command(after_help = "Example:\n  patois pause 5f0c1d2e3a4b6978")]
    Pause(Target),
    /// Queue a paused job again
    #[command(after_help = "Example:\n  patois resume 5f0c1d2e3a4b6978")]
    Resume(Target),
    /// Stop a job
    #[command(after_help = "Example:\n  patois cancel 5f0c1d2e3a4b6978")]
    Cancel(Target),
    /// List the checkpoints of a run's folder or of a cluster's job
    #[command(after_help = "Example:\n  patois checkpoints run")]
    Checkpoints {
        #[arg(value_name = "RUN|ID")]
        of: PathBuf,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// List a cluster's workers
    #[command(after_help = "Example:\n  patois workers --json")]
    Workers(ClientArgs),
    /// Move all work off a worker or host, and give it no more
    #[command(after_help = "Example:\n  patois drain gpu-node-3")]
    Drain(NodeArgs),
    /// Let a drained or quarantined worker or host work again
    #[command(after_help = "Example:\n  patois undrain gpu-node-3")]
    Undrain(NodeArgs),
    /// Print what has lately happened in a cluster
    #[command(after_help = "Example:\n  patois events --follow")]
    Events {
        #[command(flatten)]
        client: ClientArgs,
        /// Keep printing
        #[arg(short, long, conflicts_with = "json")]
        follow: bool,
    },
    /// Remove finished stages' drafts and intermediate checkpoints from a cluster's storage
    #[command(after_help = "Example:\n  patois gc --older-than 7d --dry-run")]
    Gc {
        /// Only list what would go
        #[arg(long)]
        dry_run: bool,
        /// Also forget jobs that ended this long ago, such as 7d, and remove the stages and uploads that only they
        /// use. Their models stay in runs/
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        older_than: Option<Duration>,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Copy a finished job's model and metrics to this machine
    #[command(after_help = "Example:\n  patois download 5f0c1d2e3a4b6978 run")]
    Download {
        #[command(flatten)]
        target: Target,
        /// A new or empty folder
        run: PathBuf,
    },
    /// Run a cluster's coordinator
    Coordinator(servers::Coordinator),
    /// Lend this machine's devices to a cluster
    Worker(servers::Worker),
    /// Make a cluster's certificate and tokens
    #[command(after_help = "Example:\n  patois credentials secrets --host patois.example.org")]
    Credentials {
        /// A new or empty folder
        dir: PathBuf,
        /// A name or address under which browsers reach a coordinator; may be repeated
        #[arg(long, value_name = "NAME", value_parser = servers::host)]
        host: Vec<String>,
    },
    /// Check libraries, devices, collectives and storage
    Doctor(doctor::Doctor),
    /// Time training steps on random text, and print one line of JSON
    Bench(trainer::Bench),
    /// Print the script with which a shell completes commands and flags
    Completions(crate::completions::Completions),
    /// Write text in a small made-up language (std) and a dialect of it (dia)
    #[command(hide = true)]
    #[command(after_help = "Example:\n  patois demo-data data")]
    DemoData {
        /// Gets mono, train, valid and test files
        dir: PathBuf,
        /// Lines in each mono and train file
        #[arg(long, value_name = "N", default_value_t = 6000)]
        sentences: usize,
        /// Each seed gives another language
        #[arg(long, value_name = "N", default_value_t = 1)]
        seed: u64,
    },
}

#[derive(Subcommand)]
pub enum CorpusCommand {
    /// Convert between TEI with its links, TMX, CoNLL-U and plain pairs, and hold out parts
    Convert(crate::convert::Convert),
    /// Clean text, learn subwords and encode it, for `train` to reuse; run it again to resume
    #[command(after_help = "Example:\n  patois corpus prepare --mono dsb=mono.dsb --mono hsb=mono.hsb --out run")]
    Prepare {
        #[command(flatten)]
        job: JobArgs,
        /// New, empty, or an earlier run on the same text; later `train`'s --out, or a coordinator's --root
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Print what was kept and dropped as JSON
        #[arg(long)]
        json: bool,
    },
}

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
        let Self {
            file,
            mono,
            parallel,
            valid,
            test,
            reading,
            recipe,
            time,
            steps,
            workers,
            min_workers,
            priority,
            seed,
            init_from,
            set,
        } = self;
        (
            file,
            Flags {
                mono,
                parallel,
                valid,
                test,
                encoding: reading.encoding,
                recipe,
                time,
                steps,
                workers,
                min_workers,
                priority,
                seed,
                init_from,
                set,
            },
        )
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

#[derive(Args)]
pub struct DeviceArgs {
    /// GPU numbers such as 0,1, or cpu:N for N trainers on the CPU [default: every GPU, or else the CPU]
    #[arg(long)]
    devices: Option<Devices>,
}

impl DeviceArgs {
    pub fn chosen(self) -> Devices {
        self.devices.unwrap_or_default()
    }
}

#[derive(Args)]
pub struct ClusterArgs {
    /// The coordinator, or several with commas between them
    #[arg(long = "coordinator", value_name = "URL", value_delimiter = ',', env = "PATOIS_COORDINATOR")]
    #[arg(default_value = patois_coordinator::DEFAULT_URL)]
    pub urls: Vec<String>,
    /// Your file from `patois credentials`, for a coordinator that has them
    #[arg(long, value_name = "FILE", env = "PATOIS_CREDENTIALS", hide_env_values = true)]
    pub credentials: Option<PathBuf>,
}

impl ClusterArgs {
    pub fn coordinators(&self) -> anyhow::Result<Coordinators> {
        Ok(Coordinators { urls: self.urls.clone(), pass: self.credentials.as_deref().map(Pass::read).transpose()? })
    }
}

#[derive(Args)]
pub struct ClientArgs {
    #[command(flatten)]
    pub cluster: ClusterArgs,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Target {
    /// The job's id, as `submit` printed it
    pub id: String,
    #[command(flatten)]
    pub client: ClientArgs,
}

#[derive(Args)]
pub struct NodeArgs {
    /// A worker's name or host, as `workers` prints them
    pub node: String,
    #[command(flatten)]
    pub client: ClientArgs,
}

fn parse_time(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|error| match text.parse::<u64>() {
        Ok(number) => format!("add a unit, as in {number}m for minutes, {number}h for hours or {number}d for days"),
        Err(_) => error.to_string(),
    })
}

//! The command line.

mod cluster;
mod job;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand};

use crate::{align, doctor, score, servers, trainer};
pub use cluster::{ClientArgs, ClusterArgs, DeviceArgs, NodeArgs, Target};
use job::parse_time;
pub use job::{JobArgs, TextArgs};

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

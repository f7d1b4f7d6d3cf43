//! `patois export` and `patois import`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use patois_job::ExportFormat;
use patois_proto::trainer::{Command, Exporting, Importing};

use crate::args::JobArgs;
use crate::output::quoted;
use crate::submission::submission;
use crate::trainer::{become_trainer, one_of};

#[derive(Args)]
#[command(after_help = "Example:\n  patois export run --format hf --from dsb --to hsb --out dsb-hsb")]
pub struct Export {
    /// A run's folder, or one of its checkpoints
    run: PathBuf,
    /// hf is for Hugging Face's transformers
    #[arg(long, value_parser = one_of::<ExportFormat>(&["hf", "ctranslate2"]))]
    format: ExportFormat,
    /// The language that the exported model reads
    #[arg(long, value_name = "LANG")]
    from: String,
    /// The language that it writes
    #[arg(long, value_name = "LANG")]
    to: String,
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let Self { run, format, from, to, out } = self;
        become_trainer(&Command::Export(Exporting { model: run, format, from, to, out }))
    }
}

#[derive(Args)]
#[command(after_help = "Example:
  patois import FacebookAI/xlm-roberta-base --mono dsb=mono.dsb --mono hsb=mono.hsb --time 8h --out start
  patois train start/job.toml --init-from start --out run")]
pub struct Import {
    /// An XLM, XLM-RoBERTa or BERT model: its folder, or its name on the Hugging Face Hub
    #[arg(value_name = "NAME|FOLDER")]
    encoder: PathBuf,
    #[command(flatten)]
    job: JobArgs,
    /// A new or empty folder, for the encoder and the job that starts from it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Import {
    pub fn run(self) -> Result<()> {
        let Self { encoder, job, out } = self;
        let job = job.assemble()?;
        ensure!(job.init_from.is_none(), "the job starts from another model already; remove `init_from`");
        // Bad text is refused before the download.
        let job = Box::new(submission(job)?.job);
        // So that no path reads as a flag.
        let shown = if out.to_string_lossy().starts_with('-') { PathBuf::from(".").join(&out) } else { out.clone() };
        let mut run = shown.components().as_path().as_os_str().to_owned();
        run.push("-run");
        let [file, start, run] = [shown.join(Importing::JOB_FILE), shown, run.into()].map(|path| quoted(&path));
        let next_command = format!("patois train {file} --init-from {start} --out {run}");
        become_trainer(&Command::Import(Importing { encoder, job, out, next_command }))
    }
}

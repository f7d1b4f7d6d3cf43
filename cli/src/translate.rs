//! `patois translate`, and the translations that other commands need.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use patois_agent::libtorch::trainer_command;
use patois_job::{Precision, Sampling};
use patois_proto::trainer::{Command, Device, Listing, Translation};
use patois_report::{Direction, Translator};

use crate::args::{TextArgs, misused};
use crate::trainer::{PRECISIONS, become_trainer, device, one_of, within};

const DEFAULT_BEAM: usize = 4;

#[derive(Args)]
#[command(after_help = "Example:
  patois translate run --from dsb --to hsb < text.dsb > text.hsb
  patois translate run text.dsb --from dsb --to hsb --nbest 5 --jsonl
  patois translate run text.dsb --from dsb --to hsb --temperature 0.8 --top-p 0.95 --seed 7")]
pub struct Translate {
    /// A run's folder, or one of its checkpoints
    run: PathBuf,
    /// The text; - is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// The language of the input
    #[arg(long, value_name = "LANG")]
    from: String,
    /// The language of the output
    #[arg(long, value_name = "LANG")]
    to: String,
    /// List N translations of each line, as rows of line number, rank, score and text with tabs between them
    #[arg(long, visible_alias = "n-best", value_name = "N", value_parser = within(1..=64))]
    nbest: Option<usize>,
    /// Write a line of JSON for each line read, with its translations and their scores
    #[arg(long)]
    jsonl: bool,
    #[command(flatten)]
    text: TextArgs,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
}

#[derive(Args)]
pub struct SearchArgs {
    /// Hypotheses kept for each sentence; 1 is greedy [default: 4]
    #[arg(long, value_name = "N", value_parser = within(1..=64))]
    beam: Option<usize>,
    /// cpu, cuda or cuda:N [default: a GPU if there is one]
    #[arg(long, value_parser = device)]
    device: Option<Device>,
    /// Of the matrix products; auto is the fastest that the device has
    #[arg(long, default_value = "auto", value_parser = one_of::<Precision>(PRECISIONS))]
    precision: Precision,
}

#[derive(Args)]
#[command(next_help_heading = "Sampling")]
#[command(group(
    ArgGroup::new("drawing").args(["sample", "temperature", "top_k", "top_p"]).multiple(true).conflicts_with("beam")
))]
struct SamplingArgs {
    /// Draw translations at random; each of the next three implies it
    #[arg(long)]
    sample: bool,
    /// Below 1 is more cautious, and above 1 more varied [default: 1]
    #[arg(long, value_name = "T", value_parser = |text: &str| above_zero(text, 100.0))]
    temperature: Option<f32>,
    /// Draw from the K likeliest tokens only
    #[arg(long, value_name = "K", value_parser = within(1..=1_000_000))]
    top_k: Option<usize>,
    /// Draw only from the likeliest tokens that hold this share of the probability
    #[arg(long, value_name = "P", value_parser = |text: &str| above_zero(text, 1.0))]
    top_p: Option<f32>,
    /// The same seed and input give the same output [default: 1]
    #[arg(long, value_name = "N", requires = "drawing")]
    seed: Option<u64>,
}

impl Translate {
    pub fn run(self) -> Result<()> {
        let Self { run, file, from, to, nbest, jsonl, text, search, sampling } = self;
        let (count, sampling) = (nbest.unwrap_or(1), sampling.chosen());
        if let Some(beam) = search.beam.filter(|&beam| beam < count) {
            misused(format!("a beam of {beam} cannot give {count} translations; raise --beam, or leave it out"));
        }
        ensure!(run.is_dir(), "{} is not a folder; name the one that `train --out` or `download` wrote", run.display());
        let plain = search.translation(&run, &Direction { from, to });
        become_trainer(&Command::Translate(Translation {
            input: text.source(&file),
            beam: plain.beam.max(count),
            sampling,
            listing: (nbest.is_some() || jsonl).then_some(Listing { count, json: jsonl }),
            ..plain
        }))
    }
}

impl SamplingArgs {
    fn chosen(self) -> Option<Sampling> {
        let Self { sample, temperature, top_k, top_p, seed } = self;
        (sample || temperature.is_some() || top_k.is_some() || top_p.is_some()).then(|| Sampling {
            temperature: temperature.unwrap_or(1.0),
            top_k,
            top_p: top_p.unwrap_or(1.0),
            seed: seed.unwrap_or(1),
        })
    }
}

impl SearchArgs {
    /// Of standard input, a line for a line.
    fn translation(&self, run: &Path, direction: &Direction) -> Translation {
        Translation {
            model: run.to_owned(),
            input: Path::new("-").into(),
            from: direction.from.clone(),
            to: direction.to.clone(),
            beam: self.beam(),
            sampling: None,
            listing: None,
            device: self.device,
            precision: self.precision,
        }
    }
}

impl Translator for SearchArgs {
    fn beam(&self) -> usize {
        self.beam.unwrap_or(DEFAULT_BEAM)
    }

    fn translate(&self, run: &Path, direction: &Direction, lines: &[String]) -> Result<Vec<String>> {
        // A file is cut into the same batches every time, as a pipe is not.
        let stored = || {
            let mut file = tempfile::tempfile()?;
            file.write_all(String::from_iter(lines.iter().flat_map(|line| [line.as_str(), "\n"])).as_bytes())?;
            file.rewind().map(|()| file)
        };
        let input = stored().context("cannot write a temporary file; set TMPDIR to a folder with room")?;
        let mut trainer = trainer_command(&Command::Translate(self.translation(run, direction)))?;
        let output = trainer.stdin(input).stderr(Stdio::piped()).output().context("cannot start patois-trainer")?;
        let translations = Vec::from_iter(String::from_utf8_lossy(&output.stdout).lines().map(String::from));
        let said = String::from_utf8_lossy(&output.stderr);
        let cause = if said.is_empty() { output.status.to_string() } else { said.trim().replacen("error: ", "", 1) };
        ensure!(
            output.status.success() && translations.len() == lines.len(),
            "cannot translate {direction} with {}: {cause}",
            run.display()
        );
        Ok(translations)
    }
}

fn above_zero(text: &str, most: f32) -> Result<f32> {
    let number = text.parse().ok().filter(|&number: &f32| number.is_normal() && number > 0.0 && number <= most);
    number.with_context(|| format!("write a number above 0 and at most {most}"))
}

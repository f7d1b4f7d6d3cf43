//! `patois lm`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::{Args, Subcommand};
use patois_corpus::{Source, read_lines};
use patois_ngram::{Format, Model, Perplexity, Settings, Tally, train_as};
use serde::Serialize;

use crate::args::{TextArgs, misused};
use crate::output;

const LEAST_MEMORY: ByteSize = ByteSize::mib(64);
const BATCH_LINES: usize = 4096;

#[derive(Subcommand)]
pub enum Lm {
    /// Estimate a modified Kneser-Ney model from tokenised text
    #[command(after_help = "Example:\n  patois lm train train.de --lowercase --prune 0,0,1 --out de.lm")]
    Train(Train),
    /// Give a text's perplexity, or each line's probability
    #[command(after_help = "Example:\n  patois lm score de.lm test.de --lowercase")]
    Score(Score),
    /// Turn an ARPA file into the mapped form, which is smaller and opens faster
    #[command(after_help = "Example:\n  patois lm convert de.arpa.gz --out de.lm")]
    Convert(Convert),
}

#[derive(Args)]
pub struct Train {
    /// One sentence a line, with spaces between words; - is standard input
    #[arg(default_value = "-")]
    text: Vec<PathBuf>,
    /// An ARPA file if the name ends in .arpa or .arpa.gz, and otherwise the mapped form
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// The longest n-grams, from 1 to 6
    #[arg(long, default_value_t = Settings::default().order)]
    order: usize,
    /// For each order, drop n-grams seen this often or less; the last number serves the higher orders
    #[arg(long, value_name = "N,N,…", value_delimiter = ',')]
    prune: Vec<u64>,
    /// The most memory to use; the rest goes to scratch files
    #[arg(long, value_name = "SIZE", default_value_t = ByteSize(Settings::default().memory as u64))]
    memory: ByteSize,
    /// The folder for scratch files; the model's by default
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    #[command(flatten)]
    reading: TextArgs,
    /// Lower-case the text; give it to `lm score` too
    #[arg(long)]
    lowercase: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Score {
    /// From `lm train`, or any ARPA file, plain or compressed
    model: PathBuf,
    /// One sentence a line, with spaces between words; - is standard input
    #[arg(default_value = "-")]
    text: PathBuf,
    /// Print each line's log10 probability; the perplexity then goes to standard error
    #[arg(long)]
    lines: bool,
    #[command(flatten)]
    reading: TextArgs,
    /// Lower-case the text
    #[arg(long)]
    lowercase: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Convert {
    /// Plain or compressed; - is standard input
    arpa: PathBuf,
    /// Where to write the mapped form
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
}

impl Lm {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Train(train) => train.run(),
            Self::Score(score) => score.run(),
            Self::Convert(convert) => convert.run(),
        }
    }
}

fn sentences(source: Source, lowercase: bool) -> Result<impl Iterator<Item = Result<String>> + use<>> {
    Ok(read_lines(source)?.map(move |line| if lowercase { line.map(|line| line.to_lowercase()) } else { line }))
}

impl Train {
    fn run(self) -> Result<()> {
        let Self { text, out, order, prune, memory, scratch, reading, lowercase, json } = self;
        let settings = Settings { order, prune, memory: memory.0 as usize, scratch };
        settings.check().unwrap_or_else(|error| misused(error));
        if memory < LEAST_MEMORY {
            misused(format!("--memory is {memory}: give at least {LEAST_MEMORY}, with its unit, as in 4GiB"));
        }
        if text.iter().filter(|path| *path == Path::new("-")).count() > 1 {
            misused("standard input can be only one of the texts");
        }
        let format = Format::for_output(&out)?;
        let is_output = |path: &PathBuf| Source::from(path).reads(&out);
        ensure!(!text.iter().any(is_output), "{} is the text itself: give the model another name", out.display());
        let texts: Vec<_> =
            text.iter().map(|path| sentences(reading.source(path), lowercase)).collect::<Result<_>>()?;
        let summary = train_as(texts.into_iter().flatten(), &settings, &out, format)?;
        let rows = (1..).zip(&summary.orders).map(|(order, about): (u32, _)| {
            let discounts = about.discounts.map(|discount| format!("{discount:.3}")).join(" ");
            let remark = if about.fallback { "fixed: too few rare n-grams to estimate them" } else { "" };
            [order.to_string(), about.ngrams.to_string(), discounts, remark.into()]
        });
        let table = output::table([["order", "n-grams", "discounts", ""].map(String::from)].into_iter().chain(rows));
        output::result(json, &summary, &format!("{} sentences, {} words\n{table}", summary.sentences, summary.words))
    }
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    whole: Perplexity,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<f64>,
}

impl Score {
    fn run(self) -> Result<()> {
        if self.model == Path::new("-") && self.text == Path::new("-") {
            misused("standard input can be only one of the model and the text; name the other as a file");
        }
        let mut text = sentences(self.reading.source(&self.text), self.lowercase)?.peekable();
        let model = Model::open(&self.model)?;
        let (mut tally, mut lines) = (Tally::default(), Vec::new());
        while text.peek().is_some() {
            let batch: Vec<_> = text.by_ref().take(BATCH_LINES).collect::<Result<_>>()?;
            let probabilities = tally.add(&model, &batch);
            if self.lines && self.json {
                lines.extend(probabilities);
            } else if self.lines {
                output::text(&String::from_iter(probabilities.iter().map(|log10| format!("{log10:.6}\n"))))?;
            }
        }
        let whole = tally.perplexity().context("the text has no words: give one sentence a line")?;
        let table = output::table([
            ["perplexity".into(), format!("{:.2}", whole.perplexity)],
            ["without unknown words".into(), format!("{:.2}", whole.perplexity_without_unknown)],
            ["sentences".into(), whole.sentences.to_string()],
            ["words".into(), whole.words.to_string()],
            ["unknown".into(), whole.unknown.to_string()],
        ]);
        if self.lines && !self.json {
            output::note(&table);
            return Ok(());
        }
        output::result(self.json, &Report { whole, lines }, &table)
    }
}

impl Convert {
    fn run(self) -> Result<()> {
        if Format::for_output(&self.out)? != Format::Mapped {
            misused("convert writes only the mapped form; for an ARPA file, run `patois lm train --out NAME.arpa`");
        }
        Model::open(&self.arpa)?.save(&self.out)
    }
}

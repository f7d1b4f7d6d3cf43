//! `patois tag`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use patois_formats::conllu::{self, Layout, Reader, Sentence};
use patois_tag::{Scores, Tagger, cross_validate, evaluate};
use serde_json::json;

use crate::args::TextArgs;
use crate::output;

/// Sentences that are tagged side by side, and printed before more are read.
const BATCH: usize = 1000;

#[derive(Subcommand)]
pub enum Tag {
    /// Learn UPOS, XPOS and lemmas from annotated text
    Train(Train),
    /// Tag text, and print it as CoNLL-U
    Predict(Predict),
    /// Score a tagger against annotated text
    Evaluate(Evaluate),
}

impl Tag {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Train(train) => train.run(),
            Self::Predict(predict) => predict.run(),
            Self::Evaluate(evaluate) => evaluate.run(),
        }
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("goal").args(["out", "folds"]).multiple(true).required(true)))]
#[command(after_help = "Example:
  patois tag train train.conllu --out hr.tagger
  patois tag train train.conllu --folds 10")]
pub struct Train {
    /// CoNLL-U, or a word, a tab and its tag on each line
    #[arg(value_name = "TRAIN", required = true)]
    files: Vec<PathBuf>,
    /// The tagger's file
    #[arg(long, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Print the accuracy under cross-validation with this many folds
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..))]
    folds: Option<u16>,
    #[command(flatten)]
    reading: TextArgs,
    /// The same seed gives the same tagger
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Train {
    fn run(self) -> Result<()> {
        self.out.as_deref().map(Tagger::check_destination).transpose()?;
        let mut sentences = Vec::new();
        for file in &self.files {
            sentences.extend(conllu::read(self.reading.source(file))?);
        }
        let names = || Vec::from_iter(self.files.iter().map(|file| patois_formats::name(file))).join(", ");
        let words: usize = sentences.iter().map(|sentence| sentence.words.len()).sum();
        let scores = self.folds.map(|folds| cross_validate(&sentences, folds.into(), self.seed));
        let scores = scores.transpose().with_context(names)?;
        if let Some(out) = &self.out {
            let tagger = Tagger::train(&sentences, self.seed).with_context(names)?;
            tagger.save(out)?;
            let learned = ["UPOS", "XPOS", "lemmas"].into_iter().zip(tagger.learned()).filter(|(_, learned)| *learned);
            let learned = Vec::from_iter(learned.map(|(column, _)| column)).join(", ");
            output::note(&format!("learned {learned} from {words} words, and wrote {}\n", out.display()));
        }
        match scores {
            Some(scores) => output::result(self.json, &scores, &table(&scores)),
            None => output::result(self.json, &json!({"words": words}), ""),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum From {
    Conllu,
    /// A word on each line, and a blank line after each sentence
    Columns,
    /// A sentence a line
    Text,
    /// A sentence a line, to be split only at spaces
    Tokens,
}

#[derive(Args)]
#[command(after_help = "Example:
  patois tag predict hr.tagger in.conllu > out.conllu
  patois tag predict hr.tagger --from tokens < tokenised.hr > out.conllu")]
pub struct Predict {
    model: PathBuf,
    /// CoNLL-U, columns, or a sentence a line; - is standard input
    #[arg(default_value = "-")]
    input: PathBuf,
    /// What the input is, if its first lines do not tell
    #[arg(long, value_name = "FORMAT")]
    from: Option<From>,
    #[command(flatten)]
    reading: TextArgs,
}

impl Predict {
    fn run(self) -> Result<()> {
        let tagger = Tagger::open(&self.model)?;
        let layout = self.from.map(|from| match from {
            From::Conllu => Layout::Conllu,
            From::Columns => Layout::Columns,
            From::Text => Layout::Text,
            From::Tokens => Layout::Tokens,
        });
        let mut reader = Reader::open(&self.reading.source(&self.input), layout)?;
        loop {
            let mut batch: Vec<Sentence> = reader.by_ref().take(BATCH).collect::<Result<_>>()?;
            tagger.annotate(&mut batch);
            output::text(&String::from_iter(batch.iter().map(Sentence::to_string)))?;
            if batch.len() < BATCH {
                return Ok(());
            }
        }
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  patois tag evaluate hr.tagger test.conllu")]
pub struct Evaluate {
    model: PathBuf,
    /// Annotated text that the tagger was not trained on
    gold: PathBuf,
    #[command(flatten)]
    reading: TextArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Evaluate {
    fn run(self) -> Result<()> {
        let scores = evaluate(&Tagger::open(&self.model)?, &conllu::read(self.reading.source(&self.gold))?);
        let scores = scores.with_context(|| patois_formats::name(&self.gold))?;
        output::result(self.json, &scores, &table(&scores))
    }
}

fn table(scores: &Scores) -> String {
    let percent = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.2}"));
    let columns = [("UPOS", &scores.upos), ("XPOS", &scores.xpos), ("lemma", &scores.lemma)];
    let rows = columns.into_iter().filter_map(|(name, accuracy)| {
        let accuracy = accuracy.as_ref()?;
        let all = format!("{:.2} ±{:.2}", accuracy.all, accuracy.margin);
        Some([name.into(), all, percent(accuracy.known), percent(accuracy.unknown), percent(Some(accuracy.baseline))])
    });
    let Scores { words, unknown_words, .. } = scores;
    let counts = [words.to_string(), (words - unknown_words).to_string(), unknown_words.to_string()];
    let [all, known, unknown] = counts;
    let head = ["", "all", "known", "unknown", "baseline"].map(String::from);
    output::table([head].into_iter().chain(rows).chain([["words".into(), all, known, unknown, String::new()]]))
}

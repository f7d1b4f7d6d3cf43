//! What a run recorded while it trained. Any of it may be missing.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};
use patois_job::METRICS_FILE;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::run::damaged;
use crate::{Direction, Run};

pub struct History {
    pub training: Vec<Training>,
    /// Those made at a step of training, in order.
    pub validations: Vec<Validation>,
    /// Every stage of a finished run, and its seconds.
    pub times: Vec<(String, f64)>,
}

/// A stage that has steps.
pub struct Training {
    pub name: String,
    /// By step, but for steps that were not finite.
    pub losses: Vec<(f64, f64)>,
    pub steps: u64,
    /// Of the stages before.
    pub earlier_steps: u64,
    pub tokens: u64,
    /// For which training stood still.
    pub validation_seconds: f64,
    pub checkpoint_seconds: f64,
}

#[derive(Deserialize)]
struct Step {
    stage: String,
    step: u64,
    loss: Option<f64>,
    tokens: u64,
    validation_pause: Option<f64>,
    checkpoint_pause: Option<f64>,
}

#[derive(Deserialize)]
pub struct Validation {
    pub stage: String,
    pub step: u64,
    #[serde(flatten)]
    pub direction: Direction,
    pub bleu: Option<f64>,
    pub chrf: Option<f64>,
    pub copy_bleu: Option<f64>,
    pub copy_chrf: Option<f64>,
    pub round_trip_bleu: Option<f64>,
    pub copy_rate: Option<f64>,
    pub wrong_language_rate: Option<f64>,
    #[serde(default)]
    pub samples: Vec<Sample>,
    /// The steps whose weights were averaged for it.
    #[serde(default)]
    averaged: Vec<u64>,
}

#[derive(Deserialize)]
pub struct Sample {
    pub source: String,
    pub translation: String,
    pub reference: Option<String>,
}

impl History {
    pub fn of(run: &Run) -> Result<Self> {
        let (mut training, mut validations) = (Vec::<Training>::new(), Vec::new());
        each_row(&run.path.join(METRICS_FILE), |step| add(&mut training, step))?;
        each_row(&run.path.join("validation.jsonl"), |row: Validation| {
            if row.averaged.is_empty() && training.iter().any(|stage| stage.name == row.stage) {
                validations.push(row);
            }
        })?;
        let times = if run.retraining().is_some() { Vec::new() } else { times(run)? };
        Ok(Self { training, validations, times })
    }

    pub fn stage(&self, name: &str) -> Option<&Training> {
        self.training.iter().find(|stage| stage.name == name)
    }

    /// Those that were validated.
    pub fn directions(&self) -> Vec<&Direction> {
        let mut all = Vec::from_iter(self.validations.iter().map(|row| &row.direction));
        all.sort();
        all.dedup();
        all
    }
}

fn add(stages: &mut Vec<Training>, step: Step) {
    if stages.last().is_none_or(|last| last.name != step.stage) {
        stages.push(Training {
            name: step.stage,
            losses: Vec::new(),
            steps: 0,
            earlier_steps: stages.last().map_or(0, |last| last.earlier_steps + last.steps),
            tokens: 0,
            validation_seconds: 0.0,
            checkpoint_seconds: 0.0,
        });
    }
    let stage = stages.last_mut().expect("one was added");
    stage.losses.extend(step.loss.map(|loss| (step.step as f64, loss)));
    stage.steps = step.step;
    stage.tokens += step.tokens;
    stage.validation_seconds += step.validation_pause.unwrap_or(0.0);
    stage.checkpoint_seconds += step.checkpoint_pause.unwrap_or(0.0);
}

fn times(run: &Run) -> Result<Vec<(String, f64)>> {
    #[derive(Deserialize)]
    struct Resolved {
        stages: Vec<Finished>,
    }
    #[derive(Deserialize)]
    struct Finished {
        stage: Stage,
        seconds: f64,
    }
    #[derive(Deserialize)]
    struct Stage {
        name: String,
    }
    let mut times = Vec::<(String, f64)>::new();
    for Finished { stage, seconds } in run.resolved::<Resolved>()?.into_iter().flat_map(|it| it.stages) {
        // A stage that was carried on for longer comes again, with all of its time.
        times.retain(|(name, _)| *name != stage.name);
        times.push((stage.name, seconds));
    }
    Ok(times)
}

/// A last line without its end is still being written.
fn each_row<T: DeserializeOwned>(path: &Path, mut take: impl FnMut(T)) -> Result<()> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        file => BufReader::new(file.with_context(unreadable)?),
    };
    let (mut line, mut number) = (Vec::new(), 1);
    while file.read_until(b'\n', &mut line).with_context(unreadable)? > 0 && line.ends_with(b"\n") {
        take(serde_json::from_slice(&line).with_context(|| format!("line {number} of {}", damaged(path)))?);
        line.clear();
        number += 1;
    }
    Ok(())
}

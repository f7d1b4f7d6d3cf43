//! From token shards to a published model: the choice of size and steps, then each training stage in turn.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde::de::IgnoredAny;

use super::budget::{Budget, LEAST_STEPS};
use super::encode::Corpus;
use super::phases::{Phase, phases};
use super::planner::{Planned, Planner};
use super::prepare::Corpora;
use super::sizes;
use crate::*;

/// Of each language's text, which every trainer must fetch.
const VALIDATED_SHARDS: u32 = 4;
/// Of the default learning rate, for weights that have something to lose.
const RATE_FROM_A_MODEL: f64 = 0.5;

pub fn train(planner: &mut Planner, corpora: &Corpora) -> Planned<()> {
    let job = planner.job();
    let mut phases = phases(job, corpora);
    let last = phases.last().expect("a recipe trains");
    if last.streams.is_empty() {
        let name = last.names.train;
        return Err(anyhow!("`train.weights` leaves `{name}` nothing to train on; give an objective a weight").into());
    }
    phases.retain(|phase| !phase.streams.is_empty());
    let tokens = corpora.real.iter().map(|corpus| corpus.tokens).sum();
    let shapes = corpora.start.as_ref().map_or_else(|| sizes::shapes(job, tokens), |start| vec![start.model.shape]);
    let mut candidates: Vec<_> =
        shapes.into_iter().map(|shape| candidate(job, corpora, &phases, shape, tokens)).collect();

    let mut budget = job.time.map(|time| Budget::new(planner, time));
    let mut step_seconds = Vec::new();
    if let Some(budget) = &mut budget {
        let work = Work::Measure { candidates: candidates.clone(), seconds: budget.left };
        let (_, measured) = planner.run_one::<MeasureReport>("measure", Mode::Gang { steps: 0 }, work)?;
        budget.spend(planner, 0.0);
        candidates.truncate(measured.candidate + 1);
        step_seconds = measured.step_seconds;
    }
    let mut chosen = candidates.pop().expect("there is a shape");
    if let (Some(budget), None) = (&budget, job.model.dropout) {
        let passes = chosen.steps_in(budget.left, &step_seconds) * chosen.stages[0].0.tokens as f64 / tokens as f64;
        if passes < sizes::PASSES_TO_OVERFIT {
            chosen.stages.iter_mut().for_each(|(training, _)| training.dropout = 0.0);
        }
    }
    let stages = chosen.stages;

    let mut checkpoint = corpora.start.as_ref().map(|start| start.folder.clone());
    for (at, ((training, share), phase)) in stages.iter().zip(&phases).enumerate() {
        let steps = match &budget {
            Some(budget) => {
                budget.steps(training, share / stages[at..].iter().map(|stage| stage.1).sum::<f64>(), step_seconds[at])
            }
            None => job.steps.unwrap_or_else(|| sizes::steps(tokens, training.tokens)),
        };
        let work = Work::Train(Box::new(Training { start: checkpoint.take(), ..training.clone() }));
        let (_, mut trained) = planner.run_one::<TrainReport>(phase.names.train, Mode::Gang { steps }, work.clone())?;
        if let Some(budget) = &mut budget {
            budget.spend(planner, trained.seconds);
            budget.compare(training, steps, step_seconds[at], &trained);
        }
        if at + 1 == stages.len() {
            trained = carry_on(planner, phase.names.train, &work, steps, trained)?;
        }
        if let Some(name) = phase.names.validate.filter(|_| !job.data.valid.is_empty()) {
            validate(planner, name, &trained.checkpoint)?;
            budget.iter_mut().for_each(|budget| budget.spend(planner, 0.0));
        }
        checkpoint = Some(trained.checkpoint);
    }
    publish(planner, checkpoint.context("no stage trained")?)
}

pub fn validate(planner: &mut Planner, name: &str, checkpoint: &Path) -> Planned<()> {
    let sets = planner.job().data.valid.clone();
    let mode = Mode::Map { tasks: 2 * sets.len() as u32 };
    planner.run::<IgnoredAny>(name, mode, Work::Validate { checkpoint: checkpoint.into(), sets }).map(drop)
}

pub fn publish(planner: &mut Planner, checkpoint: PathBuf) -> Planned<()> {
    let Submission { job, earlier, .. } = planner.submission().clone();
    let work = Work::Publish { checkpoint, job: Box::new(job), stages: planner.passed().to_vec(), earlier };
    planner.run::<IgnoredAny>("publish", Mode::Publish, work).map(drop)
}

/// Runs the last training stage again for each length that the job has been given since its first.
fn carry_on(
    planner: &mut Planner,
    name: &str,
    work: &Work,
    mut steps: u64,
    mut trained: TrainReport,
) -> Planned<TrainReport> {
    for length in &planner.submission().lengths()[1..] {
        let in_time = |time| Budget::new(planner, time).steps_after(&trained).max(steps + LEAST_STEPS);
        steps = length.time.map(in_time).or(length.steps).unwrap_or(steps);
        trained = planner.run_one(name, Mode::Gang { steps }, work.clone())?.1;
    }
    Ok(trained)
}

fn candidate(job: &Job, corpora: &Corpora, phases: &[Phase], shape: Shape, corpus_tokens: u64) -> Candidate {
    let tokens = job.train.tokens.unwrap_or_else(|| sizes::update_tokens(shape));
    let caution = if corpora.start.is_some() { RATE_FROM_A_MODEL } else { 1.0 };
    let peak = job.train.learning_rate.unwrap_or_else(|| caution * sizes::peak_rate(shape));
    let published = job.recipe == Recipe::Xlm;
    let mostly_copies = corpora.close && job.data.parallel.is_empty();
    let shares: f64 = phases.iter().map(|phase| phase.share).sum();
    let stage = |phase: &Phase| {
        let training = Training {
            text: corpora.text.clone(),
            shape,
            dropout: job.model.dropout.unwrap_or_else(|| sizes::dropout(shape, corpus_tokens, mostly_copies)),
            label_smoothing: job.train.label_smoothing.unwrap_or(if published { 0.0 } else { 0.1 }),
            precision: job.train.precision,
            seed: job.seed,
            start: None,
            streams: phase.streams.clone(),
            tokens,
            optimiser: job.train.optimiser.unwrap_or(if published { Optimiser::Adam } else { Optimiser::Muon }),
            rate: Rate { peak: peak * phase.rate, warm_up: phase.warm_up, decay: phase.decay.clone() },
            pool: job.train.pool.unwrap_or(DEFAULT_POOL),
            window: (shape.width / 2).min(POSITIONS),
            validation: job.validation.enabled.then(|| validating(job, corpora)),
        };
        (training, phase.share / shares)
    };
    Candidate { stages: phases.iter().map(stage).collect(), least_steps: sizes::least_steps(shape, tokens) }
}

fn validating(job: &Job, corpora: &Corpora) -> Validating {
    let own_text = |&(corpus, side): &(usize, usize)| {
        let Corpus { folder, shards, .. } = &corpora.real[corpus];
        let spread = (0..*shards).step_by(shards.div_ceil(VALIDATED_SHARDS) as usize);
        OwnText { shards: spread.map(|shard| shard_file(folder, shard)).collect(), side }
    };
    let lines: u64 = corpora.real.iter().map(|corpus| corpus.sentences * corpus.languages.len() as u64).sum();
    Validating {
        sets: job.data.valid.clone(),
        own_text: corpora.own_text.iter().map(own_text).collect(),
        line_tokens: corpora.real.iter().map(|corpus| corpus.tokens).sum::<u64>() / lines + 1,
        settings: job.validation.clone(),
    }
}

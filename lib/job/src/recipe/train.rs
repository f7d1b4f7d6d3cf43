//! From token shards to a published model: the choice of size and steps, then each training stage in turn.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use serde::de::IgnoredAny;

use super::phases::{Phase, phases};
use super::planner::{Planned, Planner};
use super::prepare::Corpora;
use super::sizes;
use crate::*;

/// However short the time, a stage trains this long.
const LEAST_STEPS: u64 = 10;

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
    let mut candidates: Vec<_> =
        sizes::shapes(job, tokens).into_iter().map(|shape| candidate(job, corpora, &phases, shape, tokens)).collect();

    let mut budget = job.time.map(|time| Budget::new(job, time.as_secs_f64(), planner.passed()));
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

    let mut checkpoint: Option<PathBuf> = None;
    for (at, ((training, share), phase)) in stages.iter().zip(&phases).enumerate() {
        let steps = match &budget {
            Some(budget) => {
                budget.steps(share / stages[at..].iter().map(|stage| stage.1).sum::<f64>(), step_seconds[at])
            }
            None => job.steps.unwrap_or_else(|| sizes::steps(tokens, training.tokens)),
        };
        let work = Work::Train(Box::new(Training { start: checkpoint.take(), ..training.clone() }));
        let (_, trained) = planner.run_one::<TrainReport>(phase.names.train, Mode::Gang { steps }, work)?;
        if let Some(budget) = &mut budget {
            budget.spend(planner, trained.seconds);
            budget.slowdown = (trained.seconds / (steps as f64 * step_seconds[at])).max(0.9);
        }
        if let Some(name) = phase.names.validate.filter(|_| !job.data.valid.is_empty()) {
            let work = Work::Validate { checkpoint: trained.checkpoint.clone(), sets: job.data.valid.clone() };
            planner.run::<IgnoredAny>(name, Mode::Map { tasks: 2 * job.data.valid.len() as u32 }, work)?;
            budget.iter_mut().for_each(|budget| budget.spend(planner, 0.0));
        }
        checkpoint = Some(trained.checkpoint);
    }
    let checkpoint = checkpoint.context("no stage trained")?;
    let work = Work::Publish { checkpoint, job: Box::new(job.clone()), stages: planner.passed().to_vec() };
    planner.run::<IgnoredAny>("publish", Mode::Publish, work).map(drop)
}

fn candidate(job: &Job, corpora: &Corpora, phases: &[Phase], shape: Shape, corpus_tokens: u64) -> Candidate {
    let tokens = job.train.tokens.unwrap_or_else(|| sizes::update_tokens(shape));
    let peak = job.train.learning_rate.unwrap_or_else(|| sizes::peak_rate(shape));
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
        };
        (training, phase.share / shares)
    };
    Candidate { stages: phases.iter().map(stage).collect(), least_steps: sizes::least_steps(shape, tokens) }
}

/// The seconds that a job with `time` has left for training. It counts recorded times only, so a resumed job gets
/// the same step counts.
struct Budget {
    left: f64,
    /// How much longer than measured the last stage's steps took.
    slowdown: f64,
}

impl Budget {
    fn new(job: &Job, seconds: f64, passed: &[Finished]) -> Self {
        let reserve = 2.0 + seconds * if job.data.valid.is_empty() { 0.03 } else { 0.04 };
        Self { left: seconds - reserve - passed.iter().map(|stage| stage.seconds).sum::<f64>(), slowdown: 1.0 }
    }

    /// Charges the stage just passed. One that was resumed knows best how long it took.
    fn spend(&mut self, planner: &Planner, at_least: f64) {
        self.left -= planner.passed().last().map_or(0.0, |stage| stage.seconds).max(at_least);
    }

    fn steps(&self, share: f64, step_seconds: f64) -> u64 {
        ((self.left * share / (step_seconds * self.slowdown)) as u64).max(LEAST_STEPS)
    }
}

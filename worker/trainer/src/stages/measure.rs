//! Times the real step loop on the real group, to choose the largest model that the job's time can train.

use std::time::Instant;

use anyhow::{Context as _, Result};
use patois_job::{Candidate, MeasureReport, Training};
use patois_kernels::collective::Group;
use patois_model::Search;
use tch::Tensor;

use super::Context;
use crate::serve::log;
use crate::training::{Steps, fresh_learner, sum_over};

/// Of the training time, for each stage of each candidate.
const TIMED_SHARE: f64 = 0.002;
const LONGEST_TIMING: f64 = 20.0;
/// A miniature of the stage: its schedules run from start to end.
const ROUND: u64 = 8;

pub fn measure(context: &Context, group: &Group, candidates: &[Candidate], seconds: f64) -> Result<MeasureReport> {
    // A first guess at each size comes from timing the one before, so that hopeless sizes cost nothing.
    let (mut chosen, mut affordable) = (None, f64::INFINITY);
    for (index, candidate) in candidates.iter().enumerate() {
        let first = &candidate.stages[0].0;
        if index > 0 && affordable < candidate.least_steps as f64 * first.tokens as f64 {
            break;
        }
        let time = |(training, _): &(Training, f64)| step_seconds(context, group, training, seconds);
        let step_seconds = candidate.stages.iter().map(time).collect::<Result<Vec<_>>>()?;
        let steps = candidate.steps_in(seconds, &step_seconds);
        if index > 0 && steps < candidate.least_steps as f64 {
            break;
        }
        affordable = steps * first.tokens as f64;
        if let (Some(next), false) = (candidates.get(index + 1), context.device.device.is_cuda()) {
            // A CPU is as busy with a small model as with a large one; a GPU is not.
            affordable *= (first.shape.parameters() as f64 / next.stages[0].0.shape.parameters() as f64).powf(0.7);
        }
        chosen = Some(MeasureReport { candidate: index, step_seconds });
    }
    let chosen = chosen.context("there is no model to measure")?;
    if group.rank() == 0 && candidates[chosen.candidate].steps_in(seconds, &chosen.step_seconds) < 200.0 {
        log("the time allowed leaves under 200 steps, too few to learn to translate; give the job more time");
    }
    Ok(chosen)
}

/// The same on every member, so that all make the same choices.
fn step_seconds(context: &Context, group: &Group, training: &Training, budget: f64) -> Result<f64> {
    let mut learner = fresh_learner(training, context.hardware(training.precision));
    let mut round = |steps| -> Result<f64> {
        context.control.lifeline.check()?;
        let started = Instant::now();
        Steps::new(context.root(), training, group, &mut learner, 0..steps, Search::Forced)?.finish()?;
        let own = Tensor::from_slice(&[started.elapsed().as_secs_f32()]);
        Ok(sum_over(group, &own, context.device.device)?.double_value(&[0]) / f64::from(group.world()))
    };
    round(2)?;
    let (mut seconds, mut steps) = (0.0, 0);
    while steps == 0 || seconds < (budget * TIMED_SHARE).min(LONGEST_TIMING) {
        seconds += round(ROUND)?;
        steps += ROUND;
    }
    Ok(seconds / steps as f64)
}

//! Turns a job's `time` into steps. It counts recorded times only, so a resumed job gets the same step counts.

use std::time::Duration;

use super::planner::Planner;
use crate::longer::seconds_of;
use crate::{TrainReport, Training};

/// However short the time, a stage trains this long.
pub const LEAST_STEPS: u64 = 10;

pub struct Budget {
    /// Seconds for training.
    pub left: f64,
    /// How much longer than measured the last stage's steps took.
    slowdown: f64,
}

/// The time of a stage with its validations, beside 1 for its steps.
fn with_validation(training: &Training, steps: u64) -> f64 {
    1.0 + training.validation_plan(steps).map_or(0.0, |plan| plan.share)
}

impl Budget {
    /// What the stages passed have left of `time`.
    pub fn new(planner: &Planner, time: Duration) -> Self {
        let seconds = time.as_secs_f64();
        let reserve = 2.0 + seconds * if planner.job().data.valid.is_empty() { 0.03 } else { 0.04 };
        Self { left: seconds - reserve - seconds_of(planner.passed()), slowdown: 1.0 }
    }

    /// Charges the stage just passed. One that was resumed knows best how long it took.
    pub fn spend(&mut self, planner: &Planner, at_least: f64) {
        self.left -= planner.passed().last().map_or(0.0, |stage| stage.seconds).max(at_least);
    }

    /// Learns the machine's pace from a stage of `steps` that was measured at `step_seconds`.
    pub fn compare(&mut self, training: &Training, steps: u64, step_seconds: f64, trained: &TrainReport) {
        let expected = trained.step as f64 * step_seconds * with_validation(training, steps);
        self.slowdown = (trained.seconds / expected).max(0.9);
    }

    /// For a stage that gets `share` of what is left.
    pub fn steps(&self, training: &Training, share: f64, step_seconds: f64) -> u64 {
        let bare = ((self.left * share / (step_seconds * self.slowdown)) as u64).max(LEAST_STEPS);
        ((bare as f64 / with_validation(training, bare)) as u64).max(LEAST_STEPS)
    }

    /// The length at which a stage that goes on at its own pace has used all that is left.
    pub fn steps_after(&self, trained: &TrainReport) -> u64 {
        trained.step.saturating_add((self.left * trained.step as f64 / trained.seconds) as u64)
    }
}

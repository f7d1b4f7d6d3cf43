//! Carrying a finished job on. The longer job is planned as the shorter one was, so all its stages are reused, and its
//! last training stage then runs again with more steps, from the checkpoint at which it ended.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Finished, Job, Mode, Stage, Submission, Work};

/// A job that grows by more was a trial, whose sizes and early stages would hold the long one back.
const MOST_GROWTH: f64 = 8.0;

/// A job's `time` or `steps`, or neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Length {
    #[serde(default, with = "humantime_serde")]
    pub time: Option<Duration>,
    pub steps: Option<u64>,
}

impl Length {
    pub(crate) fn of(job: &Job) -> Self {
        Self { time: job.time, steps: job.steps }
    }

    pub(crate) fn given_to(self, job: &Job) -> Job {
        Job { time: self.time, steps: self.steps, ..job.clone() }
    }

    /// How many times as long it is as a job of length `other`, which ran these stages.
    fn growth(self, other: Self, stages: &[Finished]) -> f64 {
        let trained = stages.iter().rev().find_map(|finished| match finished.stage.mode {
            Mode::Gang { steps } => Some(steps),
            _ => None,
        });
        match (self.time, self.steps.zip(trained)) {
            (Some(time), _) => time.as_secs_f64() / other.time.map_or(seconds_of(stages), |it| it.as_secs_f64()),
            (None, Some((steps, trained))) => steps as f64 / trained as f64,
            (None, None) => 0.0,
        }
    }
}

/// A stage that was carried on counts the time of its earlier rounds too.
pub(crate) fn seconds_of(stages: &[Finished]) -> f64 {
    stages.chunk_by(|a, b| a.stage.key == b.stage.key).map(|rounds| rounds[rounds.len() - 1].seconds).sum()
}

impl Submission {
    /// The earlier ones, and then its own.
    pub fn lengths(&self) -> Vec<Length> {
        self.earlier.iter().copied().chain([Length::of(&self.job)]).collect()
    }

    /// What [`Self::earlier`] should be. `finished` has the [`Self::lengths`] of jobs that may have done the same work,
    /// and `trail` gives a job's stored stages and the one that follows them.
    pub fn find_earlier(
        &self,
        finished: &[Vec<Length>],
        trail: impl Fn(&Self) -> Result<(Vec<Finished>, Option<Stage>)>,
    ) -> Result<Vec<Length>> {
        let own = Length::of(&self.job);
        let rounds = finished.iter().flat_map(|lengths| (1..=lengths.len()).map(|count| &lengths[..count]));
        let rounds = BTreeSet::from_iter(rounds.filter(|&lengths| lengths != [own]));
        let has_trained = |stages: Vec<Finished>| stages.iter().any(|it| matches!(it.stage.work, Work::Train(_)));
        if rounds.is_empty() || has_trained(trail(&Self { earlier: Vec::new(), ..self.clone() })?.0) {
            return Ok(Vec::new());
        }
        let (mut best, mut least_growth) = (&[][..], f64::INFINITY);
        for lengths in rounds {
            let (&last, earlier) = lengths.split_last().expect("there is a round");
            let (stages, next) =
                trail(&Self { job: last.given_to(&self.job), earlier: earlier.into(), ..self.clone() })?;
            // With any other setting or text, it would have stages left to run.
            if next.is_none_or(|stage| stage.mode != Mode::Publish) {
                continue;
            }
            if last == own {
                return Ok(earlier.into());
            }
            let growth = own.growth(last, &stages);
            if growth > 1.0 && growth <= MOST_GROWTH && growth < least_growth {
                (best, least_growth) = (lengths, growth);
            }
        }
        Ok(best.into())
    }
}

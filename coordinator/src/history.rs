//! A job's curves and sample translations. The leader gathers them, and now and then adds them to those on storage.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use patois_job::{Finished, Work};
use patois_proto::trainer::{Progress, Validation};
use serde::{Deserialize, Serialize};

use crate::Storage;
use crate::core::Effect;

/// A curve that has more is thinned to about half.
const MOST_POINTS: usize = 400;
const KEEP_EVERY_SECONDS: f64 = 30.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The job's outline. It is not stored.
    pub stages: Vec<String>,
    pub curves: Vec<Curve>,
    /// Of each stage, the latest validation and the latest back-translations.
    pub validations: Vec<Validation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub stage: String,
    /// In order of step.
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub step: u64,
    pub loss: f64,
    pub gradient_norm: f64,
    pub tokens_per_second: f64,
}

impl History {
    /// They replace those from their first step on, which were rolled back.
    fn plot(&mut self, stage: &str, new: &[Point]) {
        let (Some(first), Some(&last)) = (new.first(), new.last()) else { return };
        let at = self.curves.iter().position(|curve| curve.stage == stage).unwrap_or_else(|| {
            self.curves.push(Curve { stage: stage.into(), points: Vec::new() });
            self.curves.len() - 1
        });
        let points = &mut self.curves[at].points;
        points.truncate(points.partition_point(|point| point.step < first.step));
        points.extend(new);
        if points.len() > MOST_POINTS {
            let spacing = (last.step - points[0].step).div_ceil(MOST_POINTS as u64 / 2);
            points.pop();
            points.dedup_by_key(|point| point.step / spacing);
            points.push(last);
        }
    }

    fn renew(&mut self, new: &[Validation]) {
        let kind = |it: &Validation| (it.stage.clone(), it.is_of_fixed_text());
        self.validations.retain(|old| new.iter().all(|new| kind(new) != kind(old)));
        self.validations.extend_from_slice(new);
    }

    /// What storage has of the job, and then this.
    pub(crate) fn after_stored(&self, storage: &Storage, job: &str) -> Result<Self> {
        let mut whole: Self = storage.history(job)?.unwrap_or_default();
        self.curves.iter().for_each(|curve| whole.plot(&curve.stage, &curve.points));
        whole.renew(&self.validations);
        Ok(whole)
    }
}

/// The results of a validation stage; none for any other.
pub(crate) fn validations_of(finished: &Finished) -> Vec<Validation> {
    let outputs = finished.outputs.iter().filter(|_| matches!(finished.stage.work, Work::Validate { .. }));
    outputs.filter_map(|output| Validation::deserialize(output).ok()).collect()
}

#[derive(Default)]
struct Gathered {
    history: History,
    /// When it was last written, or begun.
    kept: Option<f64>,
}

/// What this leader has seen of each unfinished job.
#[derive(Clone, Default)]
pub(crate) struct Histories(Arc<Mutex<HashMap<String, Gathered>>>);

impl Histories {
    fn jobs(&self) -> MutexGuard<'_, HashMap<String, Gathered>> {
        self.0.lock().expect("no holder panics")
    }

    pub fn of(&self, job: &str) -> History {
        self.jobs().get(job).map(|gathered| gathered.history.clone()).unwrap_or_default()
    }

    pub fn validated(&self, job: &str, validations: &[Validation]) {
        if !validations.is_empty() {
            self.jobs().entry(job.into()).or_default().history.renew(validations);
        }
    }

    pub fn forget(&self, job: &str) {
        self.jobs().remove(job);
    }

    /// Gives the job whose history should now be written.
    pub fn hear<'a>(&self, now: f64, effect: &'a Effect) -> Option<&'a str> {
        match effect {
            Effect::Progressed { job, stage, rank: 0, progress, .. } if progress.gradient_norm > 0.0 => {
                let Progress { step, loss, gradient_norm, tokens_per_second, .. } = *progress;
                let mut jobs = self.jobs();
                let Gathered { history, kept } = jobs.entry(job.clone()).or_default();
                history.plot(stage, &[Point { step, loss, gradient_norm, tokens_per_second }]);
                let is_due = now - *kept.get_or_insert(now) >= KEEP_EVERY_SECONDS;
                kept.take_if(|_| is_due).map(|_| job.as_str())
            }
            Effect::Sampled { job, validations } => {
                self.validated(job, validations);
                None
            }
            Effect::Finish { job, .. } => self.jobs().contains_key(job).then_some(job),
            Effect::SaveJob(record) => self.jobs().contains_key(&record.status.id).then_some(&record.status.id),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trained(steps: impl IntoIterator<Item = u64>, loss: f64) -> History {
        let mut history = History::default();
        for step in steps {
            history.plot("train", &[Point { step, loss, gradient_norm: 1.0, tokens_per_second: 1.0 }]);
            assert!(history.curves[0].points.len() <= MOST_POINTS);
        }
        history
    }

    #[test]
    fn a_long_curve_keeps_its_ends_and_has_no_wide_gap() {
        let points = trained(1..=50_000, 1.0).curves.remove(0).points;
        assert_eq!((points[0].step, points[points.len() - 1].step), (1, 50_000));
        assert!(points.windows(2).all(|pair| (1..=1000).contains(&(pair[1].step - pair[0].step))));
    }

    #[test]
    fn a_new_leader_carries_the_stored_curve_on_from_where_the_job_went_back_to() {
        let root = tempfile::tempdir().unwrap();
        let storage = Storage::cluster(root.path()).unwrap();
        storage.keep_history("job", &trained(1..=5, 1.0)).unwrap();
        let whole = trained(3..=4, 2.0).after_stored(&storage, "job").unwrap();
        let points = whole.curves[0].points.iter().map(|point| (point.step, point.loss));
        assert_eq!(Vec::from_iter(points), [(1, 1.0), (2, 1.0), (3, 2.0), (4, 2.0)]);
    }
}

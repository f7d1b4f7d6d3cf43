//! A worker's series. Each trainer has them for as long as it is a member of a gang.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use patois_proto::trainer::Progress;
use prometheus::Registry;

use super::counts::{Work, publish_latest};
use super::sheet::{Live, Publish, Sheet};

/// A job's id, and a trainer's number.
type Labels<'a> = &'a [&'a str; 2];

#[derive(Default)]
struct Member {
    work: Work,
    latest: Progress,
    stepped: f64,
}

#[derive(Default)]
struct Members(BTreeMap<[String; 2], Member>);

#[derive(Clone)]
pub struct TrainingMetrics(Live<Members>);

impl TrainingMetrics {
    pub fn new(registry: &Registry) -> Result<Self> {
        super::add(registry, Ok(Live::default())).map(Self)
    }

    /// Its series start at zero.
    pub fn begin(&self, labels: Labels) {
        self.0.lock().0.insert(labels.map(String::from), Member::default());
    }

    /// Counts what happened between two reports of one assignment.
    pub fn observe(&self, labels: Labels, before: &Progress, now: &Progress) {
        let mut members = self.0.lock();
        let member = members.0.entry(labels.map(String::from)).or_default();
        member.work.add_steps(before, now);
        member.work.add_usage(before, now);
        (member.latest, member.stepped) = (now.clone(), UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
    }

    pub fn rest(&self, labels: Labels) {
        self.0.lock().0.remove(&labels.map(String::from));
    }
}

impl Publish for Members {
    fn publish(&self, sheet: &mut Sheet) {
        for ([run, trainer], Member { work, latest, stepped }) in &self.0 {
            sheet.begin("patois_worker", &[("run", run), ("trainer", trainer)]);
            work.publish(sheet);
            publish_latest(sheet, latest, *stepped, &[&latest.usage]);
        }
    }
}

//! The counters of a job or of the whole cluster. Every second of every trainer goes under exactly one [`Heading`].

use std::collections::BTreeMap;

use patois_proto::trainer::{Fault, Phase};
use serde::Serialize;

use super::counts::{Work, at};
use super::sheet::{Sheet, label};
use Heading::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Heading {
    Training,
    Tasks,
    Data,
    Reduction,
    Checkpoint,
    /// A gang forms or ends in good order.
    Regrouping,
    /// From the last step before a fault to the first one after it.
    Recovery,
    /// Steps that had been made before.
    Repeated,
    Idle,
    Unavailable,
}

impl Heading {
    const PRODUCTIVE: [Self; 2] = [Training, Tasks];
    pub const LOST_BY_JOBS: [Self; 6] = [Data, Reduction, Checkpoint, Regrouping, Recovery, Repeated];
    pub const LOST_BETWEEN_JOBS: [Self; 2] = [Idle, Unavailable];

    pub fn of(phase: Phase) -> Self {
        match phase {
            Phase::Generation | Phase::ForwardBackward | Phase::Optimiser => Training,
            Phase::Data => Data,
            Phase::Reduction => Reduction,
            Phase::Checkpoint => Checkpoint,
            Phase::Validation => Tasks,
        }
    }
}

#[derive(Default)]
pub struct Ledger {
    pub work: Work,
    pub checkpoints: u64,
    /// By the fault's name.
    pub restarts: BTreeMap<&'static str, u64>,
    seconds: BTreeMap<Heading, f64>,
}

impl Ledger {
    pub fn book(&mut self, heading: Heading, seconds: f64) {
        *self.seconds.entry(heading).or_default() += seconds;
    }

    pub fn publish(&self, sheet: &mut Sheet, lost: &[Heading]) {
        self.work.publish(sheet);
        sheet.counter("checkpoints_total", &[], self.checkpoints as f64, "Checkpoints committed.");
        for cause in Fault::RESTARTING {
            let help = "Gangs and tasks started again after a fault.";
            sheet.counter("restarts_total", &[("cause", cause)], at(&self.restarts, cause) as f64, help);
        }
        for work in Heading::PRODUCTIVE {
            let help = "Trainers' time that brought a job forward.";
            sheet.counter("productive_seconds_total", &[("work", &label(work))], at(&self.seconds, work), help);
        }
        for &cause in lost {
            let help = "Trainers' time that brought no job forward.";
            sheet.counter("lost_seconds_total", &[("cause", &label(cause))], at(&self.seconds, cause), help);
        }
    }
}

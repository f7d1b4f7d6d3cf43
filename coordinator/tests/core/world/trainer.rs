//! What a sound trainer and its worker do by themselves, and how they fail.

use patois_coordinator::core::Order;
use patois_job::{Mode, Stage};
use patois_proto::cluster::{DeviceKind, NodeTrainer, Running};
use patois_proto::trainer::{Condition, Fault, Held, Member, Report, Role};
use serde_json::json;

use super::{Place, World};

const START_SECONDS: f64 = 1.0;
const FROZEN_SECONDS: f64 = 20.0;

pub struct Trainer {
    pub held: Option<Held>,
    pub run: Option<Run>,
    /// Its own seconds for a step.
    pub pace: f64,
    pub frozen_since: Option<f64>,
    kind: DeviceKind,
    /// What its worker last heard.
    condition: Condition,
    started: f64,
}

pub struct Run {
    pub job: String,
    pub ticket: u64,
    pub stage: Stage,
    pub role: Role,
    pub(super) checkpoint_steps: Option<u64>,
    pub(super) phase: Phase,
    /// Whether with a checkpoint.
    pub(super) stopping: Option<bool>,
    pub(super) abandoned: bool,
    pub(super) waiting_since: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    New,
    /// With the step of rank 0's state.
    Joining(u64),
    Receiving,
    Stepping,
    /// It has made its last step, and needs the others no more.
    Ending {
        save: bool,
    },
}

impl Trainer {
    pub(super) fn new(kind: DeviceKind, started: f64) -> Self {
        Self { held: None, run: None, pace: 0.4, frozen_since: None, kind, condition: Condition::Starting, started }
    }

    pub(super) fn describe(&self) -> NodeTrainer {
        let running = self.run.as_ref().map(|Run { job, ticket, stage, role, .. }| Running {
            ticket: *ticket,
            job: job.clone(),
            key: stage.key.clone(),
            mode: stage.mode,
            role: role.clone(),
        });
        NodeTrainer { kind: self.kind, condition: self.condition.clone(), running }
    }
}

impl Run {
    pub(super) fn new(job: String, ticket: u64, stage: Stage, role: Role, saves: Option<u64>, now: f64) -> Self {
        let (phase, stopping, abandoned) = (Phase::New, None, false);
        Self { job, ticket, stage, role, checkpoint_steps: saves, phase, stopping, abandoned, waiting_since: now }
    }

    pub(super) fn stop(&mut self, save: bool) {
        self.stopping = self.stopping.max(Some(save));
    }

    pub(super) fn steps(&self) -> u64 {
        if let Mode::Gang { steps } = self.stage.mode { steps } else { 0 }
    }
}

impl World {
    pub fn places(&self) -> Vec<Place> {
        let places = |machine: usize| (0..self.machines[machine].trainers.len()).map(move |index| (machine, index));
        (0..self.machines.len()).flat_map(places).collect()
    }

    pub fn trainer(&mut self, (machine, index): Place) -> &mut Trainer {
        &mut self.machines[machine].trainers[index]
    }

    pub fn run(&self, (machine, index): Place) -> Option<&Run> {
        self.machines[machine].trainers[index].run.as_ref()
    }

    pub fn member(&self, place: Place) -> Option<&Member> {
        if let Role::Member(member) = &self.run(place)?.role { Some(member) } else { None }
    }

    /// An idle trainer can only die.
    pub fn fail(&mut self, place: Place, fault: Fault) {
        let dies = fault.ends_the_trainer();
        let report = Report::Failed { cause: "out of ink".into(), fault };
        if dies { self.replace(place, report) } else { self.close(place, report) }
    }

    /// The process dies, and its worker starts another.
    pub fn replace(&mut self, place: Place, closing: Report) {
        let (now, trainer) = (self.now, self.trainer(place));
        *trainer = Trainer { run: trainer.run.take(), ..Trainer::new(trainer.kind, now) };
        self.say(place, 0, Report::Condition(Condition::Starting));
        if let Some(run) = self.take_run(place) {
            self.say(place, run.ticket, closing);
        }
    }

    pub(super) fn close(&mut self, place: Place, closing: Report) {
        let Some(run) = self.take_run(place) else { return };
        if self.trainer(place).condition != Condition::Starting {
            self.be_ready(place);
        }
        self.say(place, run.ticket, closing);
    }

    pub(super) fn take_run(&mut self, place: Place) -> Option<Run> {
        let run = self.trainer(place).run.take()?;
        if let Role::Member(member) = &run.role {
            self.broken_groups.insert((run.stage.key.clone(), member.generation));
        }
        Some(run)
    }

    fn be_ready(&mut self, place: Place) {
        let trainer = self.trainer(place);
        trainer.condition = Condition::Ready(trainer.held.clone());
        let report = Report::Condition(trainer.condition.clone());
        self.say(place, 0, report);
    }

    pub(super) fn obey(&mut self, place: Place, ticket: u64, order: Order) {
        let Some(run) = self.trainer(place).run.as_mut().filter(|run| run.ticket == ticket) else { return };
        match order {
            Order::Stop => run.stop(false),
            Order::Abandon => run.abandoned = true,
            Order::Kill => self.replace(place, Report::Stopped),
        }
    }

    pub(super) fn work(&mut self, place: Place) {
        let (now, is_full, trainer) = (self.now, self.disk.is_full, self.trainer(place));
        if let Some(since) = trainer.frozen_since {
            if now >= since + FROZEN_SECONDS {
                self.fail(place, Fault::Hang);
            }
            return;
        }
        if trainer.condition == Condition::Starting {
            if now >= trainer.started + START_SECONDS {
                self.be_ready(place);
            }
            return;
        }
        match trainer.run.as_ref().map(|run| &run.role) {
            None => {}
            Some(Role::Member(_)) => self.work_as_member(place),
            Some(&Role::Task { index }) => {
                trainer.held = None;
                match is_full {
                    true => self.fail(place, Fault::DiskFull),
                    false => self.close(place, Report::Done { output: json!(index) }),
                }
            }
        }
    }
}

//! Validates a training stage between its steps, and decides when it ends and which weights are its result.
//!
//! Every member does all of this, from translations that the group has shared, so all decide alike. The state changes
//! only after the last sum that a decision needs, so a group that breaks leaves it whole.

use std::time::Instant;

use anyhow::Result;
use patois_job::{Training, ValidationPlan};
use patois_kernels::collective::Group;
use patois_kernels::shim::Download;
use patois_model::Network;
use patois_proto::trainer::{Phase, Report, Validation};
use tch::Tensor;

use super::Context;
use super::journal::Journal;
use crate::serve::{log, report};
use crate::training::Steps;
use crate::validation::{Candidate, Exam, Selection, rows};

pub struct Referee<'a> {
    context: &'a Context<'a>,
    training: &'a Training,
    group: &'a Group,
    plan: Option<ValidationPlan>,
    /// Read at the first validation.
    exam: Option<Exam>,
    pub selection: &'a mut Selection,
}

impl<'a> Referee<'a> {
    pub fn new(
        context: &'a Context<'a>,
        (training, steps): (&'a Training, u64),
        group: &'a Group,
        selection: &'a mut Selection,
    ) -> Self {
        Self { context, training, group, plan: training.validation_plan(steps), exam: None, selection }
    }

    /// Does what is due after the steps made so far, unless that has been done.
    pub fn catch_up(&mut self, steps: &mut Steps, journal: &mut Journal) -> Result<()> {
        let step = steps.step;
        if self.selection.concluded || !(steps.is_at_the_end() || self.plan.as_ref().is_some_and(|it| it.is_due(step)))
        {
            return Ok(());
        }
        journal.record(steps.settle()?)?;
        journal.meter.report();
        let (Some(plan), Some(validating)) = (self.plan.clone(), &self.training.validation) else {
            self.selection.concluded = true;
            return Ok(());
        };
        let (started, most_kept) = (Instant::now(), validating.settings.average);
        if self.exam.is_none() {
            self.exam = Some(Exam::read(self.context.root(), &self.training.text, validating, &plan)?);
        }
        let network = &mut steps.learner.network;
        if self.selection.lines != plan.lines {
            // A stage of another length validates on more lines or fewer, and scores compare only on the same.
            let again = |(steps, weights): (Vec<u64>, Tensor)| self.judge_other(network, step, steps, weights);
            let kept = self.selection.kept().into_iter().map(again).collect::<Result<_>>()?;
            self.selection.replace(kept, plan.lines);
        }
        if self.selection.validated < step {
            let weights = Download::start(network.weights())?.wait()?;
            let candidate = self.judge(network, step, vec![step], weights)?;
            let directions = candidate.directions.clone();
            self.selection.add_step(step, candidate, most_kept);
            self.tell(&format!("step {step}"), &directions, journal)?;
        }
        let stops = !steps.is_at_the_end() && plan.stops(&self.selection.curve, step);
        if stops || steps.is_at_the_end() {
            if stops && self.group.rank() == 0 {
                log(format!("stopping early after step {step}, as the criterion has stopped rising"));
            }
            self.conclude(&steps.learner.network, step, most_kept, journal)?;
        }
        journal.note("validation_pause", started.elapsed());
        steps.laps.end(Phase::Validation)
    }

    fn conclude(&mut self, network: &Network, step: u64, most_kept: usize, journal: &mut Journal) -> Result<()> {
        let judge = |(steps, weights)| self.judge_other(network, step, steps, weights);
        let average = self.selection.average().map(judge).transpose()?;
        let told = average.as_ref().map(|it| (it.to_string(), it.directions.clone()));
        self.selection.conclude(average, most_kept);
        if let Some((name, directions)) = told {
            self.tell(&name, &directions, journal)?;
        }
        if let Some(best) = self.selection.best().filter(|_| self.group.rank() == 0) {
            log(format!("the result is {best}, with a criterion of {:.1}", best.criterion().unwrap_or_default()));
            report(&Report::Sampled(best.directions.clone()));
        }
        Ok(())
    }

    /// `network` has the `weights`, which are those of `steps`, and the stage stands at `step`.
    fn judge(&self, network: &mut Network, step: u64, steps: Vec<u64>, weights: Tensor) -> Result<Candidate> {
        let exam = self.exam.as_ref().expect("it has been read");
        let mut directions = self.context.control.stepping(|| exam.sit(network, self.group))?;
        let averaged = if steps.len() > 1 { steps.clone() } else { Vec::new() };
        for row in &mut directions {
            (row.stage, row.step, row.averaged) = (self.context.assignment.stage.name.clone(), step, averaged.clone());
        }
        Ok(Candidate { steps, directions, weights })
    }

    /// In a network of their own, which leaves the learner's untouched whatever happens.
    fn judge_other(&self, like: &Network, step: u64, steps: Vec<u64>, weights: Tensor) -> Result<Candidate> {
        let mut network = Network::blank(like.architecture(), self.context.hardware(self.training.precision));
        network.weights().shallow_clone().f_copy_(&weights)?;
        network.master_written();
        self.judge(&mut network, step, steps, weights)
    }

    fn tell(&self, name: &str, directions: &[Validation], journal: &mut Journal) -> Result<()> {
        journal.record_validation(directions)?;
        if self.group.rank() == 0 {
            directions.iter().for_each(|row| log(format!("{name}, {}", rows::describe(row))));
            rows::raise_alarm(directions);
            report(&Report::Sampled(directions.to_vec()));
        }
        Ok(())
    }
}

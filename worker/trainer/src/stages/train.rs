//! One member's part in one generation of a training stage.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use patois_job::{Mode, TrainReport, Training};
use patois_kernels::collective::Group;
use patois_model::Search;
use patois_proto::trainer::{Member, Phase};

use super::handover::hand_over;
use super::journal::Journal;
use super::referee::Referee;
use super::saver::Saver;
use super::state::Position;
use super::{Context, Outcome, State, done};
use crate::checkpoint::Manifest;
use crate::fault::catching;
use crate::serve::log;
use crate::training::Steps;

/// However it ends, `state` is whole or absent.
pub fn train(context: &Context, member: &Member, training: &Training, state: &mut Option<State>) -> Result<Outcome> {
    let stage = &context.assignment.stage;
    let Mode::Gang { steps: length } = stage.mode else { bail!("`{}` is not a gang", stage.name) };
    // Before the model takes the device's memory.
    context.device.product_rate(training.precision)?;
    if member.rank == 0 && member.donated.is_some() {
        ensure!(state.as_ref().map(State::held) == member.donated, "the trainer no longer holds the state");
    } else if member.rank == 0 {
        *state = None;
        introduce(training, length, state.insert(State::load(context, member, training, length)?));
    }
    let group = context.join(member)?;
    let mut outcome = hand_over(context, (member, &group), (training, length), state).map(|()| Outcome::Stopped);
    if outcome.is_ok() {
        let mut own = state.take().context("the state is gone")?;
        let mut is_whole = true;
        outcome = take_part(context, (member, &group), training, &mut own, &mut is_whole);
        *state = Some(own).filter(|own| is_whole && own.learner.is_whole());
    }
    if outcome.is_err() {
        // Nothing more is flushed to the group, and a GPU that stays stuck in it is found.
        context.control.lifeline.cut();
        context.control.lifeline.waiting(|| {
            drop(group);
            *state = state.take().map(|mut own| {
                own.learner.forget_step();
                own
            });
        });
    }
    outcome
}

fn introduce(training: &Training, length: u64, State { learner, position, .. }: &State) {
    let (shape, parameters) = (training.shape, learner.network.weights().numel() as f64 / 1e6);
    let resumed = if position.step > 0 { format!(", resuming after step {}", position.step) } else { String::new() };
    log(format!(
        "{length} steps of {} tokens; {}-layer model of width {}, {parameters:.1}M parameters{resumed}",
        training.tokens, shape.layers, shape.width
    ));
}

fn take_part(
    context: &Context,
    (member, group): (&Member, &Group),
    training: &Training,
    state: &mut State,
    is_whole: &mut bool,
) -> Result<Outcome> {
    let length = state.held().steps;
    let State { learner, position, last_saved, .. } = state;
    learner.network.set_splits(member.splits);
    let manifest = Manifest {
        stage: context.assignment.stage.name.clone(),
        step: position.step,
        steps: length,
        generation: member.generation,
        last: false,
        seconds: position.seconds,
        architecture: learner.network.architecture(),
        directions: position.directions.clone(),
        training: training.clone(),
    };
    let mut journal = Journal::open(context, member, &manifest, position)?;
    let mut saver = (member.rank == 0).then(|| Saver::new(context, manifest, *last_saved)).transpose()?;
    let checkpoint = if member.only_saves {
        let after = (position.step, &position.pool, &*learner, &position.selection);
        saver.as_mut().map(|saver| saver.finish(after, &mut journal)).transpose()
    } else {
        let mut steps = Steps::new(context.root(), training, group, learner, position.step..length, Search::Greedy)?;
        (steps.pool, steps.dropout_salt) = (std::mem::take(&mut position.pool), member.rolled_back.into());
        let mut referee = Referee::new(context, (training, length), group, &mut position.selection);
        let checkpoint = catching(|| make_steps(context, &mut steps, &mut referee, &mut journal, saver.as_mut()));
        // After a failure, figures may be on their way of steps that were made.
        let _ = steps.settle().and_then(|figures| journal.record(figures));
        journal.meter.report();
        *is_whole = journal.step() == steps.step;
        (position.step, position.pool) = (steps.step, steps.pool);
        (position.seconds, position.rows) = (journal.seconds(), journal.rows());
        position.validations = std::mem::take(&mut journal.validations);
        checkpoint
    };
    *last_saved = saver.map_or(*last_saved, |saver| saver.last_saved);
    let Position { step, seconds, ref selection, .. } = *position;
    let report =
        checkpoint?.map(|checkpoint| TrainReport { checkpoint, seconds, step, chosen: selection.chosen(step) });
    if selection.concluded { done(report) } else { Ok(Outcome::Stopped) }
}

/// Gives the checkpoint at which it ended, if it wrote one.
fn make_steps(
    context: &Context,
    steps: &mut Steps,
    referee: &mut Referee,
    journal: &mut Journal,
    mut saver: Option<&mut Saver>,
) -> Result<Option<PathBuf>> {
    let is_over = |steps: &Steps, referee: &Referee| steps.is_over() || referee.selection.concluded;
    // The generation before may have ended between a step and its validation.
    referee.catch_up(steps, journal)?;
    while !is_over(steps, referee) {
        steps.fetch()?;
        journal.meter.last_saved = saver.as_ref().map(|saver| saver.last_saved);
        journal.record(context.control.stepping(|| steps.advance(context.control.wish()))?)?;
        referee.catch_up(steps, journal)?;
        if let Some(saver) = &mut saver
            && !is_over(steps, referee)
            && saver.is_due(steps.step, journal)?
        {
            journal.record(steps.settle()?)?;
            saver.start((steps.step, &steps.pool, steps.learner, referee.selection), journal)?;
            steps.laps.end(Phase::Checkpoint)?;
        }
    }
    journal.record(steps.settle()?)?;
    journal.meter.report();
    let saver = saver.filter(|_| steps.saves || referee.selection.concluded);
    saver.map(|saver| saver.finish((steps.step, &steps.pool, steps.learner, referee.selection), journal)).transpose()
}

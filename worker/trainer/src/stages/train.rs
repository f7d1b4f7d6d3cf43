//! One member's part in a training stage, from its start or from a checkpoint.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use patois_job::{Mode, Objective, TrainReport, Training};
use patois_model::{Learner, Search};
use patois_proto::trainer::Member;
use tch::Tensor;

use super::journal::Journal;
use super::saver::Saver;
use super::{Context, Outcome, done};
use crate::checkpoint::{Checkpoint, METRICS, Manifest, OPTIMISER, POOL, WEIGHTS};
use crate::serve::{Hopeless, log};
use crate::training::{Pool, Steps, fresh_learner, sum_over};

/// The state that a learner does not hold.
#[derive(Default)]
struct Position {
    step: u64,
    seconds: f64,
    pool: Pool,
    metrics: Vec<u8>,
    directions: BTreeSet<(String, String)>,
}

pub fn train(context: &Context, member: &Member, training: &Training) -> Result<Outcome> {
    let stage = &context.assignment.stage;
    let Mode::Gang { steps: length } = stage.mode else { bail!("`{}` is not a gang", stage.name) };
    let group = context.join(member)?;
    let (mut learner, position) = match member.resume.is_empty() {
        true => begin(context, training)?,
        false => resume(context, member, training, length)?,
    };
    let all = sum_over(&group, &Tensor::from_slice(&[position.step as i64]), context.device.device)?.int64_value(&[0]);
    ensure!(all as u64 == position.step * u64::from(member.world), "the trainers could not all open one checkpoint");
    if member.rank == 0 {
        let (shape, parameters) = (training.shape, learner.network.weights().numel() as f64 / 1e6);
        let resumed =
            if position.step > 0 { format!(", resuming after step {}", position.step) } else { String::new() };
        log(format!(
            "{length} steps of {} tokens; {} layers of width {}, {parameters:.1}M parameters{resumed}",
            training.tokens, shape.layers, shape.width
        ));
    }

    let manifest = Manifest {
        stage: stage.name.clone(),
        step: position.step,
        steps: length,
        generation: member.generation,
        last: false,
        seconds: position.seconds,
        architecture: learner.network.architecture(),
        directions: position.directions,
        training: training.clone(),
    };
    let mut journal = Journal::open(context, member, &manifest, position.metrics)?;
    let mut saver = (member.rank == 0).then(|| Saver::new(context, manifest)).transpose()?;
    let mut steps = Steps::new(context.root(), training, &group, &mut learner, position.step..length, Search::Greedy)?;
    steps.pool = position.pool;
    while !steps.is_over() {
        journal.record(steps.advance(context.stop.load(Ordering::Relaxed))?)?;
        if let Some(saver) = &mut saver
            && !steps.is_over()
            && saver.is_due(steps.step, &mut journal)?
        {
            journal.record(steps.settle()?)?;
            saver.start(&steps, &mut journal)?;
        }
    }
    journal.record(steps.settle()?)?;
    let checkpoint = saver.map(|saver| saver.finish(&steps, &mut journal)).transpose()?;
    if steps.step < length {
        return Ok(Outcome::Stopped);
    }
    done(checkpoint.map(|checkpoint| TrainReport { checkpoint, seconds: journal.seconds() }))
}

fn begin(context: &Context, training: &Training) -> Result<(Learner, Position)> {
    let mut learner = fresh_learner(training, context.device.hardware(training.precision));
    let mut position = Position::default();
    if let Some(start) = &training.start {
        let start = Checkpoint::open(&context.root().join(start))?;
        learner.network.load(start.tensors(WEIGHTS)?)?;
        position.metrics = start.read(METRICS)?;
        position.directions = start.manifest.directions;
    }
    let name = |language: usize| training.text.languages[language].clone();
    let translating =
        training.streams.iter().filter(|stream| !matches!(stream.objective, Objective::Mlm | Objective::Tlm));
    position.directions.extend(translating.map(|stream| (name(stream.source.language), name(stream.target.language))));
    Ok((learner, position))
}

/// From the newest checkpoint that is whole. If none is, the stage fails: it never starts afresh unasked.
fn resume(context: &Context, member: &Member, training: &Training, steps: u64) -> Result<(Learner, Position)> {
    let restore = |folder| -> Result<(Learner, Position)> {
        let checkpoint = Checkpoint::open(&context.root().join(folder))?;
        let network = checkpoint.network(context.device.hardware(training.precision))?;
        let learner = Learner::new(network, training.optimiser, training.dropout, training.label_smoothing);
        let stored = checkpoint.tensors(OPTIMISER)?;
        for (name, mut into) in learner.moments.named() {
            into.f_copy_(
                &stored.iter().find(|(other, _)| other == name).with_context(|| format!("it lacks {name}"))?.1,
            )?;
        }
        let (pool, metrics) = (checkpoint.read(POOL)?, checkpoint.read(METRICS)?);
        let Manifest { step, steps: planned, seconds, directions, .. } = checkpoint.manifest;
        // A stage of another length has other sentences at the same step.
        let pool = if planned == steps { serde_json::from_slice(&pool)? } else { Pool::default() };
        Ok((learner, Position { step, seconds, pool, metrics, directions }))
    };
    let mut causes = Vec::new();
    for checkpoint in &member.resume {
        match restore(&checkpoint.folder) {
            Ok(restored) => return Ok(restored),
            Err(error) => {
                log(format!("passing over the checkpoint of step {}: {error:#}", checkpoint.step));
                causes.push(format!("{error:#}"));
            }
        }
    }
    let (causes, folder) = (causes.join("; "), context.folder());
    Err(anyhow!(Hopeless(format!(
        "no checkpoint of this stage can be opened: {causes}; to start the stage again, remove {}",
        folder.display()
    ))))
}

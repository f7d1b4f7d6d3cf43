//! The whole state of a training stage, which every member holds and keeps from one generation to the next.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context as _, Result, bail, ensure};
use patois_job::{Mode, Objective, Stage, Training};
use patois_model::Learner;
use patois_proto::trainer::{self, Fault, Held, Member, Validation};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::Context;
use super::saver::TRAINED;
use crate::checkpoint::{Checkpoint, METRICS, Manifest, OPTIMISER, POOL, SELECTION, VALIDATIONS, WEIGHTS};
use crate::fault::Blamed;
use crate::serve::log;
use crate::training::{Pool, fresh_learner, learner_of};
use crate::validation::{Selection, rows};

pub struct State {
    key: String,
    steps: u64,
    /// Of the last group in which it was whole.
    pub generation: u64,
    pub learner: Learner,
    pub position: Position,
    pub last_saved: Instant,
}

/// What a learner does not hold.
#[derive(Default, Serialize, Deserialize)]
pub struct Position {
    pub step: u64,
    pub seconds: f64,
    pub pool: Pool,
    pub directions: BTreeSet<(String, String)>,
    pub selection: Selection,
    /// Of this stage and those before.
    pub validations: Vec<Validation>,
    /// Of `metrics.jsonl`, in pieces.
    #[serde(skip)]
    pub rows: Vec<Arc<[u8]>>,
}

impl State {
    pub fn new(context: &Context, steps: u64, generation: u64, (learner, position): (Learner, Position)) -> Self {
        let key = context.assignment.stage.key.clone();
        Self { key, steps, generation, learner, position, last_saved: Instant::now() }
    }

    pub fn held(&self) -> Held {
        Held { key: self.key.clone(), steps: self.steps, generation: self.generation, step: self.position.step }
    }

    pub fn belongs_to(&self, stage: &Stage) -> bool {
        self.key == stage.key && stage.mode == Mode::Gang { steps: self.steps }
    }

    /// From the newest checkpoint that is whole. If there are some and none is, the stage fails: it never starts
    /// afresh unasked.
    pub fn load(context: &Context, member: &Member, training: &Training, steps: u64) -> Result<Self> {
        let mut causes = Vec::new();
        for checkpoint in &member.resume {
            match restore(context, training, checkpoint, steps) {
                Ok(restored) => return Ok(Self::new(context, steps, member.generation, restored)),
                Err(error) => {
                    log(format!("passing over the checkpoint of step {}: {error:#}", checkpoint.step));
                    causes.push(format!("{error:#}"));
                }
            }
        }
        if causes.is_empty() {
            return Ok(Self::new(context, steps, member.generation, begin(context, training)?));
        }
        let cause = format!(
            "no checkpoint of this stage can be opened: {}; to start the stage again, remove {}",
            causes.join("; "),
            context.folder().display()
        );
        bail!(Blamed(Fault::Hopeless, cause))
    }
}

fn begin(context: &Context, training: &Training) -> Result<(Learner, Position)> {
    let mut learner = fresh_learner(training, context.hardware(training.precision));
    let mut position = Position::default();
    if let Some(start) = &training.start {
        let start = Checkpoint::open(&context.root().join(start))?;
        let mut weights = start.tensors(WEIGHTS)?;
        match_languages(&mut weights, &start.manifest.training.text.languages, &learner, &training.text.languages)?;
        learner.network.load(weights)?;
        position.validations = rows::parse(&start.read(VALIDATIONS)?)?;
        position.rows = vec![start.read(METRICS)?.into()];
        position.directions = start.manifest.directions;
    }
    let name = |language: usize| training.text.languages[language].clone();
    let translating =
        training.streams.iter().filter(|stream| !matches!(stream.objective, Objective::Mlm | Objective::Tlm));
    position.directions.extend(translating.map(|stream| (name(stream.source.language), name(stream.target.language))));
    Ok((learner, position))
}

/// Puts the start's language vectors in the learner's order. A language that is new keeps the learner's fresh one.
fn match_languages(start: &mut [(String, Tensor)], old: &[String], learner: &Learner, new: &[String]) -> Result<()> {
    const TABLE: &str = "embedding.languages";
    let own = learner.network.architecture().named(learner.network.weights());
    let (_, fresh) = own.iter().find(|(name, _)| name == TABLE).context("the model has no languages")?;
    let (_, table) = start.iter_mut().find(|(name, _)| name == TABLE).context("the weights lack the languages")?;
    let vector = |(at, name): (i64, &String)| match old.iter().position(|other| other == name) {
        Some(known) => table.f_get(known as i64),
        None => fresh.f_get(at).map(|fresh| fresh.to_device(table.device())),
    };
    *table = Tensor::f_stack(&(0..).zip(new).map(vector).collect::<Result<Vec<_>, _>>()?, 0)?;
    Ok(())
}

fn restore(
    context: &Context,
    training: &Training,
    from: &trainer::Checkpoint,
    steps: u64,
) -> Result<(Learner, Position)> {
    let checkpoint = Checkpoint::open(&context.root().join(&from.folder))?;
    ensure!(checkpoint.manifest.step == from.step, "{} is damaged: it names another step", from.folder.display());
    let mut learner = learner_of(checkpoint.network(context.hardware(training.precision))?, training);
    let mut stored = HashMap::<_, _>::from_iter(checkpoint.tensors(OPTIMISER)?);
    if let Some(trained) = stored.remove(TRAINED) {
        learner.network.weights().shallow_clone().f_copy_(&trained)?;
        learner.network.master_written();
    }
    let mut take = |name: &str| stored.remove(name).with_context(|| format!("it lacks {name}"));
    for (name, mut into) in learner.moments.named() {
        into.f_copy_(&take(name)?)?;
    }
    let mut selection: Selection = serde_json::from_slice(&checkpoint.read(SELECTION)?)?;
    selection.fill(take)?;
    let validations = rows::parse(&checkpoint.read(VALIDATIONS)?)?;
    let (pool, rows) = (checkpoint.read(POOL)?, vec![checkpoint.read(METRICS)?.into()]);
    let Manifest { step, steps: planned, seconds, directions, .. } = checkpoint.manifest;
    // A stage of another length has other sentences at the same step.
    let pool = if planned == steps { serde_json::from_slice(&pool)? } else { Pool::default() };
    if planned != steps {
        selection.reopen();
    }
    Ok((learner, Position { step, seconds, pool, directions, selection, validations, rows }))
}

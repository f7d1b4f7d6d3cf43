//! Keeps account of a stage's steps: the rows of `metrics.jsonl` and `validation.jsonl`, and a watch for divergence.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use patois_corpus::write_atomically;
use patois_proto::trainer::{Fault, Member, Validation};
use serde_json::json;

use super::Context;
use super::meter::Meter;
use super::state::Position;
use crate::checkpoint::{METRICS, Manifest};
use crate::fault::Blamed;
use crate::tensorboard::Board;
use crate::training::Figures;
use crate::validation::rows::{self, now};

const MOST_SKIPPED_IN_A_ROW: u64 = 20;
/// A stage must not end on weights that have stopped working.
const MOST_SKIPPED_AT_THE_END: u64 = 3;

/// What rank 0 keeps up to date in the run's folder.
struct Files {
    run: PathBuf,
    metrics: File,
    board: Board,
}

pub struct Journal {
    stage: String,
    workers: u32,
    /// The rows of this stage and those before. Every member keeps them, and rank 0 copies them to the run's files.
    shared_rows: Vec<Arc<[u8]>>,
    new_rows: Vec<u8>,
    pub validations: Vec<Validation>,
    /// For the next row.
    notes: Vec<(&'static str, Duration)>,
    files: Option<Files>,
    pub meter: Meter,
    earlier_seconds: f64,
    opened: Instant,
    skipped: u64,
}

impl Journal {
    /// Rewrites the run's files from the position's rows, which drops those of steps that were lost.
    pub fn open(context: &Context, member: &Member, start: &Manifest, position: &Position) -> Result<Self> {
        let (run, Position { rows: steps, validations, .. }) = (&context.assignment.run, position);
        let open = || -> Result<Files> {
            let path = run.join(METRICS);
            write_atomically(&path, |to| Ok(steps.iter().try_for_each(|rows| to.write_all(rows))?))?;
            let metrics = File::options().append(true).open(&path)?;
            rows::publish(run, validations)?;
            Ok(Files { run: run.clone(), metrics, board: Board::open(run, steps, validations)? })
        };
        Ok(Self {
            stage: start.stage.clone(),
            workers: member.world,
            files: (member.rank == 0).then(open).transpose()?,
            shared_rows: steps.clone(),
            validations: validations.clone(),
            new_rows: Vec::new(),
            notes: Vec::new(),
            meter: Meter::start(context, member, start)?,
            earlier_seconds: start.seconds,
            opened: Instant::now(),
            skipped: 0,
        })
    }

    pub fn seconds(&self) -> f64 {
        self.earlier_seconds + self.opened.elapsed().as_secs_f64()
    }

    /// The last that has a row.
    pub fn step(&self) -> u64 {
        self.meter.progress().step
    }

    /// Whether the last step was not finite. A checkpoint now might push out the last good one.
    pub fn is_skipping(&self) -> bool {
        self.skipped > 0
    }

    /// Every row so far, in pieces. Only those since the last call are copied.
    pub fn rows(&mut self) -> Vec<Arc<[u8]>> {
        self.shared_rows.push(std::mem::take(&mut self.new_rows).into());
        self.shared_rows.clone()
    }

    /// Adds a time, in seconds, to the next row.
    pub fn note(&mut self, key: &'static str, time: Duration) {
        self.notes.push((key, time));
    }

    /// Keeps every row, even if it fails.
    pub fn record(&mut self, steps: Vec<Figures>) -> Result<()> {
        let written = self.new_rows.len();
        for figures in steps {
            let mut row = self.row(&figures);
            self.skipped = if figures.was_skipped() { self.skipped + 1 } else { 0 };
            self.meter.add(figures);
            row["tokens_per_second"] = json!(self.meter.tokens_per_second().round() as u64);
            writeln!(self.new_rows, "{row}")?;
        }
        if let Some(Files { metrics, board, .. }) = &mut self.files {
            metrics.write_all(&self.new_rows[written..]).with_context(|| format!("cannot write {METRICS}"))?;
            board.add_steps(&self.new_rows[written..])?;
        }
        let (step, steps, skipped) = (self.step(), self.meter.progress().steps, self.skipped);
        if skipped >= if step == steps { MOST_SKIPPED_AT_THE_END } else { MOST_SKIPPED_IN_A_ROW } {
            let cause = format!(
                "training diverged: the {skipped} steps up to {step} had no finite gradient; lower `train.learning_rate`"
            );
            bail!(Blamed(Fault::Diverged(step + 1 - skipped), cause));
        }
        Ok(())
    }

    /// Keeps the rows, even if it fails.
    pub fn record_validation(&mut self, directions: &[Validation]) -> Result<()> {
        self.validations.extend_from_slice(directions);
        let Some(Files { run, board, .. }) = &mut self.files else { return Ok(()) };
        rows::publish(run, &self.validations)?;
        board.add_validations(directions)
    }

    fn row(&mut self, figures: &Figures) -> serde_json::Value {
        let losses = figures.losses.iter().map(|(objective, loss)| (objective, (loss * 1e5).round() / 1e5));
        let mut row = json!({
            "stage": self.stage,
            "step": figures.step,
            "time": now(),
            "loss": figures.loss,
            "losses": BTreeMap::from_iter(losses),
            "learning_rate": figures.learning_rate,
            "gradient_norm": figures.gradient_norm,
            "tokens": figures.consumed.total(),
            "workers": self.workers,
            "batch": format!("{:016x}", figures.consumed.batch),
        });
        for (key, time) in self.notes.drain(..) {
            row[key] = json!(time.as_micros() as f64 / 1e6);
        }
        row
    }
}

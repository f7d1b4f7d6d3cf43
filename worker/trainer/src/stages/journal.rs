//! Keeps account of a stage's steps: the rows of `metrics.jsonl`, and a watch for divergence.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context as _, Result, bail};
use patois_corpus::write_atomically;
use patois_proto::trainer::{Fault, Member};
use serde_json::json;

use super::Context;
use super::meter::Meter;
use crate::checkpoint::{METRICS, Manifest};
use crate::fault::Blamed;
use crate::training::Figures;

const MOST_SKIPPED_IN_A_ROW: u64 = 20;
/// A stage must not end on weights that have stopped working.
const MOST_SKIPPED_AT_THE_END: u64 = 3;

pub struct Journal {
    stage: String,
    workers: u32,
    /// The rows of this stage and those before. Every member keeps them, and rank 0 copies them to the run's file.
    shared_rows: Vec<Arc<[u8]>>,
    new_rows: Vec<u8>,
    /// For the next row.
    notes: Vec<(&'static str, Duration)>,
    file: Option<File>,
    pub meter: Meter,
    earlier_seconds: f64,
    opened: Instant,
    skipped: u64,
}

impl Journal {
    /// Rewrites the run's file from `rows`, which drops the rows of steps that were lost.
    pub fn open(context: &Context, member: &Member, start: &Manifest, rows: &[Arc<[u8]>]) -> Result<Self> {
        let path = context.assignment.run.join(METRICS);
        let open = || -> Result<File> {
            write_atomically(&path, |to| Ok(rows.iter().try_for_each(|rows| to.write_all(rows))?))?;
            Ok(File::options().append(true).open(&path)?)
        };
        Ok(Self {
            stage: start.stage.clone(),
            workers: member.world,
            file: (member.rank == 0).then(open).transpose()?,
            shared_rows: rows.to_vec(),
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
            self.add_row(&figures)?;
            self.skipped = if figures.was_skipped() { self.skipped + 1 } else { 0 };
            self.meter.add(figures);
        }
        if let Some(file) = &mut self.file {
            file.write_all(&self.new_rows[written..]).with_context(|| format!("cannot write {METRICS}"))?;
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

    fn add_row(&mut self, figures: &Figures) -> Result<()> {
        let mut row = json!({
            "stage": self.stage,
            "step": figures.step,
            "time": SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as f64 / 1000.0,
            "loss": figures.loss,
            "gradient_norm": figures.gradient_norm,
            "tokens": figures.consumed.total(),
            "workers": self.workers,
            "batch": format!("{:016x}", figures.consumed.batch),
        });
        for (key, time) in self.notes.drain(..) {
            row[key] = json!(time.as_micros() as f64 / 1e6);
        }
        Ok(writeln!(self.new_rows, "{row}")?)
    }
}

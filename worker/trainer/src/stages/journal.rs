//! Keeps account of a stage's steps: the rows of `metrics.jsonl`, progress reports, and a watch for divergence.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context as _, Result, bail};
use patois_corpus::write_atomically;
use patois_proto::trainer::{Member, Progress, Report};
use serde_json::json;

use super::Context;
use crate::checkpoint::{METRICS, Manifest};
use crate::serve::{Hopeless, report};
use crate::training::Figures;

const REPORT_EVERY: Duration = Duration::from_millis(250);
/// Long enough to even out the pool's refills.
const RECENT_STEPS: usize = 64;
const MOST_SKIPPED_IN_A_ROW: u32 = 20;

pub struct Journal {
    stage: String,
    workers: u32,
    /// The rows of this stage and those before. Only rank 0 keeps them, and copies them to the run's file.
    shared_rows: Vec<Arc<[u8]>>,
    new_rows: Vec<u8>,
    /// For the next row.
    notes: Vec<(&'static str, Duration)>,
    file: Option<File>,
    progress: Progress,
    earlier_seconds: f64,
    opened: Instant,
    reported: Option<Instant>,
    /// When each recent step began, and its tokens.
    recent: VecDeque<(Instant, u64)>,
    step_began: Instant,
    skipped: u32,
}

impl Journal {
    /// Rewrites the run's file from `rows`, which drops the rows of steps that were lost.
    pub fn open(context: &Context, member: &Member, start: &Manifest, rows: Vec<u8>) -> Result<Self> {
        let path = context.assignment.run.join(METRICS);
        let open = || -> Result<File> {
            write_atomically(&path, |to| Ok(to.write_all(&rows)?))?;
            Ok(File::options().append(true).open(&path)?)
        };
        Ok(Self {
            stage: start.stage.clone(),
            workers: member.world,
            file: (member.rank == 0).then(open).transpose()?,
            shared_rows: vec![rows.into()],
            new_rows: Vec::new(),
            notes: Vec::new(),
            progress: Progress { step: start.step, steps: start.steps, ..Progress::default() },
            earlier_seconds: start.seconds,
            opened: Instant::now(),
            reported: None,
            recent: VecDeque::new(),
            step_began: Instant::now(),
            skipped: 0,
        })
    }

    pub fn seconds(&self) -> f64 {
        self.earlier_seconds + self.opened.elapsed().as_secs_f64()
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

    pub fn record(&mut self, steps: Vec<Figures>) -> Result<()> {
        for figures in steps {
            self.write_row(&figures)?;
            self.skipped = if figures.was_skipped() { self.skipped + 1 } else { 0 };
            if self.skipped >= MOST_SKIPPED_IN_A_ROW {
                let (step, skipped) = (figures.step, self.skipped);
                bail!(Hopeless(format!(
                    "training diverged: the {skipped} steps up to {step} had no finite gradient; lower `train.learning_rate`"
                )));
            }
            self.report_progress(&figures);
        }
        Ok(())
    }

    fn write_row(&mut self, figures: &Figures) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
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
        let line = format!("{row}\n");
        self.new_rows.extend(line.as_bytes());
        file.write_all(line.as_bytes()).with_context(|| format!("cannot write {METRICS}"))
    }

    fn report_progress(&mut self, figures: &Figures) {
        let (now, progress) = (Instant::now(), &mut self.progress);
        self.recent.push_back((std::mem::replace(&mut self.step_began, now), figures.consumed.total()));
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_STEPS));
        for (&objective, tokens) in &figures.consumed.tokens {
            *progress.tokens.entry(objective).or_default() += tokens;
        }
        if !figures.was_skipped() {
            (progress.loss, progress.gradient_norm) = (figures.loss, figures.gradient_norm);
        }
        if figures.step == progress.steps || self.reported.is_none_or(|reported| now - reported >= REPORT_EVERY) {
            let seconds = (now - self.recent[0].0).as_secs_f64().max(1e-6);
            progress.step = figures.step;
            progress.tokens_per_second = self.recent.iter().map(|step| step.1).sum::<u64>() as f64 / seconds;
            progress.seconds_left = (progress.steps - figures.step) as f64 * seconds / self.recent.len() as f64;
            report(&Report::Progress(progress.clone()));
            self.reported = Some(now);
        }
    }
}

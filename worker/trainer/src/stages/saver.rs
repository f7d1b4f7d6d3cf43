//! Rank 0's checkpoints. Training pauses only to copy the state; another thread writes it.

use std::fs;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use patois_job::TOKENIZER_FILE;
use patois_kernels::shim::Download;
use patois_proto::trainer::{Checkpoint, Report};
use tch::Tensor;

use super::Context;
use super::journal::Journal;
use crate::checkpoint::{self, METRICS, Manifest, OPTIMISER, POOL, WEIGHTS};
use crate::serve::report;
use crate::training::Steps;

const LEAST_INTERVAL: Duration = Duration::from_secs(20);
/// Slow storage is written less often: this many times a write's duration passes between writes.
const INTERVAL_IN_WRITES: u32 = 10;
const DRAFTS: &str = "drafts";

pub struct Saver<'a> {
    context: &'a Context<'a>,
    manifest: Manifest,
    last_started: Instant,
    interval: Duration,
    writing: Option<JoinHandle<Result<Duration>>>,
}

impl<'a> Saver<'a> {
    pub fn new(context: &'a Context<'a>, manifest: Manifest) -> Result<Self> {
        let abandoned = context.folder().join(DRAFTS);
        if abandoned.exists() {
            fs::remove_dir_all(abandoned)?;
        }
        Ok(Self { context, manifest, last_started: Instant::now(), interval: LEAST_INTERVAL, writing: None })
    }

    /// Fails if the last write did.
    pub fn is_due(&mut self, step: u64) -> Result<bool> {
        if self.writing.as_ref().is_some_and(JoinHandle::is_finished) {
            self.wait()?;
        }
        Ok(match self.context.assignment.checkpoint_steps {
            Some(every) => step.is_multiple_of(every),
            None => self.writing.is_none() && self.last_started.elapsed() >= self.interval,
        })
    }

    /// Gives the checkpoint's folder, relative to the root. The journal must hold every step made.
    pub fn start(&mut self, steps: &Steps, journal: &Journal) -> Result<PathBuf> {
        self.wait()?;
        self.last_started = Instant::now();
        let (step, generation, last) = (steps.step, self.manifest.generation, steps.step == self.manifest.steps);
        let manifest = Manifest { step, last, seconds: journal.seconds(), ..self.manifest.clone() };
        let name = format!("{step}-g{generation}");
        let folder = self.context.assignment.stage.folder().join("checkpoints").join(&name);
        let saved = Checkpoint { folder: folder.clone(), step, generation, last };
        let (target, draft) = (self.context.root().join(&folder), self.context.folder().join(DRAFTS).join(name));
        let tokenizer = self.context.root().join(&manifest.training.text.tokenizer);

        let weights = Download::start(steps.learner.network.weights())?;
        let moments =
            steps.learner.moments.named().into_iter().map(|(name, tensor)| Ok((name, Download::start(&tensor)?)));
        let moments = moments.collect::<Result<Vec<_>>>()?;
        let (pool, rows, architecture) = (steps.pool.clone(), journal.rows.clone(), manifest.architecture);
        self.writing = Some(thread::spawn(move || {
            let started = Instant::now();
            checkpoint::write(&target, &draft, manifest, |draft| {
                Tensor::write_safetensors(&architecture.named(&weights.wait()?), draft.join(WEIGHTS))?;
                let moments = moments.into_iter().map(|(name, download)| Ok((name, download.wait()?)));
                Tensor::write_safetensors(&moments.collect::<Result<Vec<_>>>()?, draft.join(OPTIMISER))?;
                fs::write(draft.join(POOL), serde_json::to_vec(&pool)?)?;
                fs::write(draft.join(METRICS), rows)?;
                fs::copy(tokenizer, draft.join(TOKENIZER_FILE))?;
                Ok(())
            })?;
            report(&Report::Saved(saved));
            Ok(started.elapsed())
        }));
        Ok(folder)
    }

    /// Writes the checkpoint at which this attempt ends.
    pub fn finish(mut self, steps: &Steps, journal: &Journal) -> Result<PathBuf> {
        let folder = self.start(steps, journal)?;
        self.wait().map(|()| folder)
    }

    fn wait(&mut self) -> Result<()> {
        if let Some(writing) = self.writing.take() {
            let took = writing.join().map_err(|_| anyhow!("writing a checkpoint crashed"))??;
            self.interval = LEAST_INTERVAL.max(took * INTERVAL_IN_WRITES);
        }
        Ok(())
    }
}

/// A stage that fails still finishes the checkpoint that it was writing.
impl Drop for Saver<'_> {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}

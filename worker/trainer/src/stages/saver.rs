//! Rank 0's checkpoints. Training pauses only to copy the state; another thread writes it.

use std::fs;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use patois_job::TOKENIZER_FILE;
use patois_kernels::shim::{Download, SideStream};
use patois_proto::trainer::{Checkpoint, Report};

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
    stream: SideStream,
}

impl<'a> Saver<'a> {
    pub fn new(context: &'a Context<'a>, manifest: Manifest) -> Result<Self> {
        let abandoned = context.folder().join(DRAFTS);
        if abandoned.exists() {
            fs::remove_dir_all(abandoned)?;
        }
        let stream = SideStream::new(context.device.device, false)?;
        Ok(Self { context, manifest, last_started: Instant::now(), interval: LEAST_INTERVAL, writing: None, stream })
    }

    /// Fails if the last write did.
    pub fn is_due(&mut self, step: u64, journal: &mut Journal) -> Result<bool> {
        if self.writing.as_ref().is_some_and(JoinHandle::is_finished) {
            self.wait(journal)?;
        }
        Ok(match self.context.assignment.checkpoint_steps {
            Some(every) => step.is_multiple_of(every),
            None => self.writing.is_none() && self.last_started.elapsed() >= self.interval,
        })
    }

    /// Gives the checkpoint's folder, relative to the root. The journal must hold every step made.
    pub fn start(&mut self, steps: &Steps, journal: &mut Journal) -> Result<PathBuf> {
        let paused = Instant::now();
        self.wait(journal)?;
        self.last_started = Instant::now();
        let (step, generation, last) = (steps.step, self.manifest.generation, steps.step == self.manifest.steps);
        let manifest = Manifest { step, last, seconds: journal.seconds(), ..self.manifest.clone() };
        let name = format!("{step}-g{generation}");
        let folder = self.context.assignment.stage.folder().join("checkpoints").join(&name);
        let saved = Checkpoint { folder: folder.clone(), step, generation, last };
        let (target, draft) = (self.context.root().join(&folder), self.context.folder().join(DRAFTS).join(name));
        let tokenizer = self.context.root().join(&manifest.training.text.tokenizer);

        let mut download = |tensor: &_| Download::start_aside(tensor, &mut self.stream);
        let weights = download(steps.learner.network.weights())?;
        let moments = steps.learner.moments.named().into_iter().map(|(name, tensor)| Ok((name, download(&tensor)?)));
        let moments = moments.collect::<Result<Vec<_>>>()?;
        let (pool, rows, architecture) = (steps.pool.clone(), journal.rows(), manifest.architecture);
        self.writing = Some(thread::spawn(move || {
            let started = Instant::now();
            checkpoint::write(&target, &draft, manifest, |draft| {
                draft.write_tensors(WEIGHTS, &architecture.named(&weights.wait()?))?;
                let moments = moments.into_iter().map(|(name, download)| Ok((name, download.wait()?)));
                draft.write_tensors(OPTIMISER, &moments.collect::<Result<Vec<_>>>()?)?;
                draft.write(POOL, [serde_json::to_vec(&pool)?])?;
                draft.write(METRICS, rows)?;
                draft.write(TOKENIZER_FILE, [fs::read(tokenizer)?])
            })?;
            report(&Report::Saved(saved));
            Ok(started.elapsed())
        }));
        journal.note("checkpoint_pause", paused.elapsed());
        Ok(folder)
    }

    /// Writes the checkpoint at which this attempt ends.
    pub fn finish(mut self, steps: &Steps, journal: &mut Journal) -> Result<PathBuf> {
        let folder = self.start(steps, journal)?;
        self.wait(journal).map(|()| folder)
    }

    fn wait(&mut self, journal: &mut Journal) -> Result<()> {
        if let Some(writing) = self.writing.take() {
            let took = writing.join().map_err(|_| anyhow!("writing a checkpoint crashed"))??;
            self.interval = LEAST_INTERVAL.max(took * INTERVAL_IN_WRITES);
            journal.note("checkpoint_write", took);
        }
        Ok(())
    }
}

/// A stage that fails still finishes the checkpoint that it was writing.
impl Drop for Saver<'_> {
    fn drop(&mut self) {
        let _ = self.writing.take().map(JoinHandle::join);
    }
}

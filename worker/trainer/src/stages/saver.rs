//! Rank 0's checkpoints. Training pauses only to copy the state; another thread writes it.

use std::fs;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use patois_job::{DRAFTS_FOLDER as DRAFTS, TOKENIZER_FILE};
use patois_kernels::shim::{Download, SideStream};
use patois_model::Learner;
use patois_proto::trainer::{Checkpoint, Report};

use super::Context;
use super::journal::Journal;
use crate::checkpoint::{self, METRICS, Manifest, OPTIMISER, POOL, SELECTION, VALIDATIONS, WEIGHTS};
use crate::serve::report;
use crate::training::Pool;
use crate::validation::{Selection, rows};

const LEAST_INTERVAL: Duration = Duration::from_secs(20);
/// Slow storage is written less often: this many times a write's duration passes between writes.
const INTERVAL_IN_WRITES: u32 = 10;
/// A gang that regroups waits this long for a write, and then leaves it behind.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// In the optimiser's file, the weights that training goes on from, where others are the checkpoint's own.
pub const TRAINED: &str = "trained";

/// A step, and the state after it.
type After<'a> = (u64, &'a Pool, &'a Learner, &'a Selection);

pub struct Saver<'a> {
    context: &'a Context<'a>,
    manifest: Manifest,
    /// When the last write that ended well began, in this generation or an earlier one.
    pub last_saved: Instant,
    interval: Duration,
    writing: Option<JoinHandle<Result<(Instant, Duration)>>>,
    stream: SideStream,
}

impl<'a> Saver<'a> {
    pub fn new(context: &'a Context<'a>, manifest: Manifest, last_saved: Instant) -> Result<Self> {
        for draft in fs::read_dir(context.folder().join(DRAFTS)).into_iter().flatten().flatten() {
            let generation =
                draft.file_name().to_string_lossy().split_once("-g").and_then(|(_, number)| number.parse().ok());
            if generation < Some(manifest.generation) {
                // Its writer may still be at it.
                let _ = fs::remove_dir_all(draft.path());
            }
        }
        let stream = SideStream::new(context.device.device, false)?;
        Ok(Self { context, manifest, last_saved, interval: LEAST_INTERVAL, writing: None, stream })
    }

    /// Fails if the last write did.
    pub fn is_due(&mut self, step: u64, journal: &mut Journal) -> Result<bool> {
        if self.writing.as_ref().is_some_and(JoinHandle::is_finished) {
            self.wait(journal)?;
        }
        Ok(match self.context.assignment.checkpoint_steps {
            _ if journal.is_skipping() => false,
            Some(every) => step.is_multiple_of(every),
            None => self.writing.is_none() && self.last_saved.elapsed() >= self.interval,
        })
    }

    /// Gives the checkpoint's folder, relative to the root. The journal must hold every step made.
    pub fn start(&mut self, (step, pool, learner, selection): After, journal: &mut Journal) -> Result<PathBuf> {
        let paused = Instant::now();
        self.wait(journal)?;
        let (generation, last) = (self.manifest.generation, selection.concluded);
        let manifest = Manifest { step, last, seconds: journal.seconds(), ..self.manifest.clone() };
        let name = format!("{step}-g{generation}");
        let folder = self.context.assignment.stage.folder().join("checkpoints").join(&name);
        let saved = Checkpoint { folder: folder.clone(), step, generation, last };
        let (target, draft) = (self.context.root().join(&folder), self.context.folder().join(DRAFTS).join(name));
        let tokenizer = self.context.root().join(&manifest.training.text.tokenizer);

        let mut download = |tensor: &_| Download::start_aside(tensor, &mut self.stream);
        let weights = download(learner.network.weights())?;
        let moments = learner.moments.named().into_iter().map(|(name, tensor)| Ok((name, download(&tensor)?)));
        let moments = moments.collect::<Result<Vec<_>>>()?;
        let (pool, rows, architecture) = (pool.clone(), journal.rows(), manifest.architecture);
        let (kept, result) = (selection.named_weights(), selection.result_other_than(step));
        let (selection, validations) = (serde_json::to_vec(selection)?, journal.validations.clone());
        self.writing = Some(thread::spawn(move || {
            let started = Instant::now();
            checkpoint::write(&target, &draft, manifest, |draft| {
                let weights = weights.wait()?;
                draft.write_tensors(WEIGHTS, &architecture.named(result.as_ref().unwrap_or(&weights)))?;
                let moments = moments.into_iter().map(|(name, download)| Ok((name.to_owned(), download.wait()?)));
                let mut rest = moments.collect::<Result<Vec<_>>>()?;
                rest.extend(kept.into_iter().chain(result.map(|_| (TRAINED.to_owned(), weights))));
                draft.write_tensors(OPTIMISER, &rest)?;
                draft.write(SELECTION, [selection])?;
                draft.write(VALIDATIONS, [rows::encode(&validations)?])?;
                draft.write(POOL, [serde_json::to_vec(&pool)?])?;
                draft.write(METRICS, rows)?;
                draft.write(TOKENIZER_FILE, [fs::read(tokenizer)?])
            })?;
            report(&Report::Saved(saved));
            Ok((started, started.elapsed()))
        }));
        journal.note("checkpoint_pause", paused.elapsed());
        Ok(folder)
    }

    /// Writes the checkpoint at which this attempt ends.
    pub fn finish(&mut self, after: After, journal: &mut Journal) -> Result<PathBuf> {
        let folder = self.start(after, journal)?;
        self.wait(journal).map(|()| folder)
    }

    fn wait(&mut self, journal: &mut Journal) -> Result<()> {
        if let Some(writing) = self.writing.take() {
            let (started, took) = writing.join().map_err(|_| anyhow!("writing a checkpoint crashed"))??;
            (self.last_saved, self.interval) = (started, LEAST_INTERVAL.max(took * INTERVAL_IN_WRITES));
            journal.note("checkpoint_write", took);
        }
        Ok(())
    }
}

impl Drop for Saver<'_> {
    fn drop(&mut self) {
        let start = Instant::now();
        while self.writing.as_ref().is_some_and(|writing| !writing.is_finished()) && start.elapsed() < LAST_WAIT {
            thread::sleep(Duration::from_millis(2));
        }
    }
}

//! Puts what a user takes away into the run's folder: the model, every step's metrics and the resolved job.

use std::fs;
use std::path::Path;

use anyhow::Result;
use patois_corpus::write_atomically;
use patois_job::{Finished, JOB_VERSION, Job, TOKENIZER_FILE};
use serde_json::json;

use super::Context;
use crate::checkpoint::{self, Checkpoint, METRICS, WEIGHTS};
use crate::translate::MODEL;

pub fn publish(context: &Context, checkpoint: &Path, job: &Job, stages: &[Finished]) -> Result<()> {
    let (run, checkpoint) = (&context.assignment.run, Checkpoint::open(&context.root().join(checkpoint))?);
    let metrics = fs::read(checkpoint.file(METRICS)?)?;
    write_atomically(&run.join(METRICS), |to| Ok(to.write_all(&metrics)?))?;
    let resolved = json!({ "version": JOB_VERSION, "job": job, "stages": stages });
    write_atomically(&run.join("resolved.json"), |to| Ok(serde_json::to_writer_pretty(to, &resolved)?))?;

    let files = [(WEIGHTS, checkpoint.file(WEIGHTS)?), (TOKENIZER_FILE, checkpoint.file(TOKENIZER_FILE)?)];
    // An earlier model of this run is a copy of a stage's last checkpoint, which is kept.
    if run.join(MODEL).exists() {
        fs::remove_dir_all(run.join(MODEL))?;
    }
    checkpoint::write(&run.join(MODEL), &run.join(".model"), checkpoint.manifest, |draft| {
        files.iter().try_for_each(|(name, path)| Ok(fs::copy(path, draft.join(name)).map(drop)?))
    })
}

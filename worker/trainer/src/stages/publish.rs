//! Puts what a user takes away into the run's folder: the model, every step's metrics and the resolved job.

use std::fs;
use std::path::Path;

use anyhow::Result;
use patois_corpus::write_atomically;
use patois_job::{Finished, JOB_VERSION, Job};
use serde_json::json;

use super::Context;
use crate::checkpoint::{self, Checkpoint, METRICS, MODEL_FILES};
use crate::serve::log;
use crate::translate::MODEL;

const EARLIER_MODELS: &str = "earlier-models";

pub fn publish(context: &Context, checkpoint: &Path, job: &Job, stages: &[Finished]) -> Result<()> {
    let (run, checkpoint) = (&context.assignment.run, Checkpoint::open(&context.root().join(checkpoint))?);
    let metrics = fs::read(checkpoint.file(METRICS)?)?;
    write_atomically(&run.join(METRICS), |to| Ok(to.write_all(&metrics)?))?;
    let resolved = json!({ "version": JOB_VERSION, "job": job, "stages": stages });
    write_atomically(&run.join("resolved.json"), |to| Ok(serde_json::to_writer_pretty(to, &resolved)?))?;

    let model = run.join(MODEL);
    if Checkpoint::open(&model).is_ok_and(|published| published.has_model_of(&checkpoint)) {
        return Ok(());
    }
    let files = MODEL_FILES.iter().map(|name| Ok((name, checkpoint.file(name)?))).collect::<Result<Vec<_>>>()?;
    if model.exists() {
        set_aside(&model, &run.join(EARLIER_MODELS))?;
    }
    checkpoint::write(&model, &run.join(".model"), checkpoint.manifest, |draft| {
        files.iter().try_for_each(|(name, path)| Ok(fs::copy(path, draft.join(name)).map(drop)?))
    })
}

fn set_aside(model: &Path, shelf: &Path) -> Result<()> {
    fs::create_dir_all(shelf)?;
    let place =
        (1..).map(|number| shelf.join(number.to_string())).find(|place| !place.exists()).expect("numbers go on");
    fs::rename(model, &place)?;
    log(format!("moved the earlier model to {}", place.display()));
    Ok(())
}

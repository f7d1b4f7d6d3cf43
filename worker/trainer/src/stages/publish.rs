//! Puts what a user takes away into the run's folder: the model, its metrics and scores, and the resolved job.

use std::fs;
use std::path::Path;

use anyhow::Result;
use patois_corpus::write_atomically;
use patois_job::{Finished, JOB_VERSION, Job, Length, RESOLVED_FILE, Work};
use patois_proto::trainer::Validation;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Context;
use crate::checkpoint::{self, Checkpoint, METRICS, MODEL_FILES, VALIDATIONS};
use crate::serve::log;
use crate::tensorboard::Board;
use crate::validation::rows;

const EARLIER_MODELS: &str = "earlier-models";

pub fn publish(context: &Context, checkpoint: &Path, job: &Job, stages: &[Finished], earlier: &[Length]) -> Result<()> {
    let (run, folder) = (&context.assignment.run, context.root().join(checkpoint));
    // Either kind of manifest is passed on as it is.
    let (checkpoint, has_steps) = (Checkpoint::<Value>::open_as(&folder)?, !checkpoint::is_statistical(&folder));
    let of_steps = |name| if has_steps { checkpoint.read(name) } else { Ok(Vec::new()) };
    let metrics = of_steps(METRICS)?;
    let metrics_bytes = metrics.len();
    write_atomically(&run.join(METRICS), |to| Ok(to.write_all(&metrics)?))?;
    let mut validations = rows::parse(&of_steps(VALIDATIONS)?)?;
    Board::open(run, &[metrics], &validations)?;
    let scoring = stages.iter().filter(|finished| matches!(finished.stage.work, Work::Validate { .. }));
    for output in scoring.flat_map(|finished| &finished.outputs) {
        validations.extend(Option::<Validation>::deserialize(output)?);
    }
    validations.sort_by_key(|row| stages.iter().position(|finished| finished.stage.name == row.stage));
    rows::publish(run, &validations)?;
    let resolved = json!({
        "version": JOB_VERSION, "job": job, "earlier": earlier, "stages": stages, "metrics_bytes": metrics_bytes
    });
    write_atomically(&run.join(RESOLVED_FILE), |to| Ok(serde_json::to_writer_pretty(to, &resolved)?))?;

    let model = run.join(patois_job::MODEL_FOLDER);
    let names = if has_steps { MODEL_FILES.into() } else { Vec::from_iter(checkpoint.names()) };
    if Checkpoint::open_as(&model).is_ok_and(|published| published.has_only(&names, &checkpoint)) {
        return Ok(());
    }
    let files = names.iter().map(|name| Ok((name, checkpoint.file(name)?))).collect::<Result<Vec<_>>>()?;
    if model.exists() {
        set_aside(&model, &run.join(EARLIER_MODELS))?;
    }
    checkpoint::write(&model, &run.join(".model"), &checkpoint.manifest, |draft| {
        files.iter().try_for_each(|(name, path)| Ok(fs::copy(path, draft.join(name)).map(drop)?))
    })
}

fn set_aside(model: &Path, shelf: &Path) -> Result<()> {
    fs::create_dir_all(shelf)?;
    let place = patois_corpus::first_free(|number| shelf.join(number.to_string()));
    fs::rename(model, &place)?;
    log(format!("moved the earlier model to {}", place.display()));
    Ok(())
}

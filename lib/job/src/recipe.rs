use anyhow::Result;

use crate::{Finished, Job, Stage, Submission};

/// The stage that follows those finished, or `None` at the end of the job. A pure function.
pub fn next_stage(_submission: &Submission, _finished: &[Finished]) -> Result<Option<Stage>> {
    Ok(None)
}

/// The names of the job's stages, in order.
pub fn outline(_job: &Job) -> Vec<&'static str> {
    Vec::new()
}

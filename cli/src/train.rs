//! `patois train`.

use std::path::Path;

use anyhow::Result;
use patois_agent::Devices;
use patois_job::Job;

use crate::progress::{Display, ensure_done, suggest_translating};
use crate::run_folder::RunFolder;
use crate::{block_on, check, output};

pub fn run(job: Job, out: &Path, devices: &Devices, json: bool) -> Result<()> {
    let submission = check::submission(job.clone())?;
    let folder = RunFolder::claim(out, &submission)?;
    let mut display = Display::new();
    let mut recorded = false;
    let outcome = block_on(patois_agent::train(submission, &folder.path, devices, |update| {
        // Not sooner: a job that cannot start, for want of a device, must leave the folder as it was.
        if !std::mem::replace(&mut recorded, true)
            && let Err(error) = folder.record(&job)
        {
            display.log(&format!("warning: {error:#}"));
        }
        display.update(update);
    }));
    drop(display);
    let status = outcome.inspect_err(|_| folder.release_if_unused())?;
    let printed = output::result(json, &status, "");
    ensure_done(&status)?;
    suggest_translating(out, &status);
    printed
}

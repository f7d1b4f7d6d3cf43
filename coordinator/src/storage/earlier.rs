//! Finds the finished job that a longer one carries on.

use std::path::Path;

use anyhow::Result;
use patois_job::{Job, Length, RESOLVED_FILE, Submission};
use serde::Deserialize;

use super::Storage;
use crate::core::Planner;

const EARLIER: &str = "earlier.json";

#[derive(Deserialize)]
struct Resolved {
    job: Job,
    earlier: Vec<Length>,
}

impl Storage {
    /// The job's [`Submission::earlier`], given the lengths of the finished jobs that are like it.
    pub(crate) fn earlier(
        &self,
        planner: Planner,
        id: &str,
        submission: &Submission,
        finished: Vec<Vec<Length>>,
    ) -> Result<Vec<Length>> {
        let find = |finished: &[_]| submission.find_earlier(finished, |shorter| self.trail(planner, shorter));
        if self.single_run {
            return find(self.published_lengths()?.as_slice());
        }
        // Kept on storage, so that the job is planned in the same way if the store is lost.
        let path = self.run(id).join(EARLIER);
        if let Some(kept) = self.read(&path)? {
            return Ok(kept);
        }
        let earlier = find(&finished)?;
        if !earlier.is_empty() {
            self.write(&path, &earlier)?;
        }
        Ok(earlier)
    }

    /// Of the job that last finished in a single run's folder.
    fn published_lengths(&self) -> Result<Option<Vec<Length>>> {
        let resolved =
            self.medium.read(Path::new(RESOLVED_FILE))?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Ok(resolved.map(|Resolved { job, earlier }| Submission { job, earlier, ..Submission::default() }.lengths()))
    }
}

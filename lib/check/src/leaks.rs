//! Validation and test lines that the training text has too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use patois_corpus::{FileFacts, HeldOut};
use patois_job::Job;
use serde::Serialize;

use crate::texts;

/// Their hashes are part of the job's record, which must fit in one request to etcd.
const MOST_LINES: usize = 50_000;

#[derive(Debug, Serialize)]
pub struct Leak {
    pub held_out: PathBuf,
    pub training: PathBuf,
    /// Of the held-out file.
    pub lines: usize,
    /// The first of the training file that is one of them.
    pub first_line: u64,
}

/// The job's [`patois_job::Submission::held_out`], and the files in which those lines lie.
pub fn find_leaks(
    job: &Job,
    facts: &BTreeMap<PathBuf, FileFacts>,
    cache: Option<&Path>,
) -> Result<(Vec<u64>, Vec<Leak>)> {
    let texts = texts(job, facts);
    let paths =
        |trains| BTreeSet::from_iter(texts.iter().filter(|text| text.role.trains() == trains).map(|text| text.path));
    let mut held_out = HeldOut::default();
    let prints = paths(false).into_iter().map(|path| Ok((path, held_out.add(path)?)));
    let prints = prints.collect::<Result<Vec<_>>>()?;

    let (mut shared, mut leaks) = (BTreeSet::new(), Vec::new());
    for training in paths(true) {
        let overlap = held_out.overlap(training, &facts[training], cache)?;
        for (path, prints) in &prints {
            let places = Vec::from_iter(prints.iter().filter_map(|print| overlap.get(print).copied()));
            if let Some(&first_line) = places.iter().min() {
                leaks.push(Leak { held_out: path.into(), training: training.into(), lines: places.len(), first_line });
            }
        }
        shared.extend(overlap.into_keys());
    }
    if let Some(Leak { held_out, training, lines, .. }) = leaks.iter().max_by_key(|leak| leak.lines) {
        ensure!(
            shared.len() <= MOST_LINES,
            "{} validation or test lines are in the training text too, over the limit of {MOST_LINES} ({lines} of {} \
             are in {}); hold out a few thousand lines, or take them out of the training text",
            shared.len(),
            held_out.display(),
            training.display()
        );
    }
    Ok((shared.into_iter().collect(), leaks))
}

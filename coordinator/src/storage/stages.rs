//! What a stage's folder holds: its result, its finished tasks, its generation and its checkpoints.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use patois_bucket::Outage;
use patois_job::{Finished, MANIFEST_FILE, Mode, Stage, Submission};
use patois_proto::cluster::StoredCheckpoint;
use patois_proto::trainer::Checkpoint;
use serde::Deserialize;

use super::Storage;
use crate::core::{Committed, KeptTask, Planner, StageRecord, Survey};

const GENERATION: &str = "generation.json";
const FINISHED: &str = "finished";
const DONE: &str = "done";
const TRY_AGAIN: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Manifest {
    stage: String,
    step: u64,
    generation: u64,
    last: bool,
    seconds: f64,
}

/// A checkpoint's folder, whole or not, by its name.
struct Named {
    step: u64,
    generation: u64,
    bytes: u64,
}

/// A path in the stage's folder that belongs to its mode, such as `finished-gang-500.json`.
fn of_mode(stage: &Stage, prefix: &str, suffix: &str) -> PathBuf {
    let mode = match stage.mode {
        Mode::Map { tasks } => format!("map-{tasks}"),
        Mode::Gang { steps } => format!("gang-{steps}"),
        Mode::Publish => "publish".into(),
    };
    stage.folder().join(format!("{prefix}-{mode}{suffix}"))
}

/// Whether the file says that others are whole.
fn vouches(path: &Path) -> bool {
    let starts = |prefix| path.iter().any(|name| name.to_string_lossy().starts_with(&format!("{prefix}-")));
    path.ends_with(MANIFEST_FILE) || starts(FINISHED) || starts(DONE)
}

impl Storage {
    fn finished(&self, stage: &Stage) -> Result<Option<Finished>> {
        self.read(&of_mode(stage, FINISHED, ".json"))
    }

    /// The job's stages as far as any job has finished them, and the one that follows.
    pub fn trail(&self, planner: Planner, submission: &Submission) -> Result<(Vec<Finished>, Option<Stage>)> {
        let mut stages = Vec::new();
        // A job that cannot be planned further has failed there.
        while let Ok(Some(stage)) = (planner.next_stage)(submission, &stages) {
            match self.finished(&stage)? {
                Some(finished) => stages.push(finished),
                None => return Ok((stages, Some(stage))),
            }
        }
        Ok((stages, None))
    }

    /// Waits out an outage, since its job would fail on an error.
    pub(crate) fn survey(&self, stage: &Stage, stored: Option<StageRecord>) -> Result<Survey> {
        let mut complained = false;
        loop {
            match self.try_survey(stage, stored.clone()) {
                Err(error) if error.is::<Outage>() => {
                    if !std::mem::replace(&mut complained, true) {
                        tracing::warn!("{error:#}; nothing is scheduled until it answers");
                    }
                    std::thread::sleep(TRY_AGAIN);
                }
                survey => return survey,
            }
        }
    }

    /// The store's record says which checkpoints are committed. Those that its own generation has finished since
    /// count too: their gang had no leader to tell. If storage has seen a later generation, the store was wiped or
    /// restored from a backup, and the manifests stand in for it.
    fn try_survey(&self, stage: &Stage, stored: Option<StageRecord>) -> Result<Survey> {
        let finished = self.finished(stage)?;
        if finished.is_some() {
            return Ok(Survey { finished, ..Survey::default() });
        }
        let mut generation = self.read(&stage.folder().join(GENERATION))?.unwrap_or(0);
        let (folders, mut whole) = (self.checkpoint_folders(&stage.folder())?, Vec::new());
        for (folder, named) in &folders {
            generation = generation.max(named.generation);
            whole.extend(self.manifest(folder)?.map(|Manifest { step, generation, last, seconds, .. }| Committed {
                checkpoint: Checkpoint { folder: folder.clone(), step, generation, last },
                seconds,
            }));
        }
        let age = |entry: &Committed| (entry.checkpoint.generation, entry.checkpoint.step);
        whole.sort_by_key(age);
        let record = match stored.filter(|record| record.generation >= generation) {
            Some(mut record) => {
                let newest = record.checkpoints.iter().map(age).max().unwrap_or_default();
                let first = (record.generation.max(record.oldest), 0).max(newest);
                record.checkpoints.retain(|entry| folders.contains_key(&entry.checkpoint.folder));
                record.checkpoints.extend(whole.into_iter().filter(|entry| age(entry) > first));
                record
            }
            None => StageRecord { generation, oldest: generation, checkpoints: whole },
        };
        let mut survey = Survey { record, ..Survey::default() };
        for (path, _) in self.medium.files(&of_mode(stage, DONE, ""))? {
            let index = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".json")?.parse().ok());
            if let Some(index) = index {
                survey.tasks.extend(self.read(&path)?.map(|task| (index, task)));
            }
        }
        Ok(survey)
    }

    fn checkpoint_folders(&self, stage: &Path) -> Result<BTreeMap<PathBuf, Named>> {
        let (parent, mut folders) = (stage.join("checkpoints"), BTreeMap::new());
        let parse = |file: &Path| {
            let name = file.strip_prefix(&parent).ok()?.parent()?.to_str()?;
            let (step, generation) = name.split_once("-g")?;
            Some((
                parent.join(name),
                Named { step: step.parse().ok()?, generation: generation.parse().ok()?, bytes: 0 },
            ))
        };
        for (file, bytes) in self.medium.files(&parent)? {
            if let Some((folder, named)) = parse(&file) {
                folders.entry(folder).or_insert(named).bytes += bytes;
            }
        }
        Ok(folders)
    }

    /// `None` if it is missing or damaged.
    fn manifest(&self, checkpoint: &Path) -> Result<Option<Manifest>> {
        Ok(self.medium.read(&checkpoint.join(MANIFEST_FILE))?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// The whole ones in a stage's folder, oldest first, with their full paths.
    pub(crate) fn checkpoints(&self, stage: &Path) -> Result<Vec<StoredCheckpoint>> {
        let mut found = Vec::new();
        for (folder, Named { bytes, .. }) in self.checkpoint_folders(stage)? {
            if let Some(Manifest { stage, step, generation, last, .. }) = self.manifest(&folder)? {
                found.push(StoredCheckpoint { stage, step, generation, last, bytes, folder: self.root.join(folder) });
            }
        }
        found.sort_by_key(|checkpoint| (checkpoint.generation, checkpoint.step));
        Ok(found)
    }

    pub(crate) fn claim(&self, stage: &Stage, generation: u64) -> Result<()> {
        self.write(&stage.folder().join(GENERATION), &generation)
    }

    /// Removes what is older than the record's newest checkpoint and not in it: dropped ones, and those that a dead
    /// gang never committed.
    pub(crate) fn sweep(&self, stage: &Stage, record: &StageRecord) -> Result<()> {
        let Some(Committed { checkpoint: newest, .. }) = record.checkpoints.last() else { return Ok(()) };
        for (folder, Named { step, generation, .. }) in self.checkpoint_folders(&stage.folder())? {
            let kept = (generation, step) >= (newest.generation, newest.step)
                || record.checkpoints.iter().any(|entry| entry.checkpoint.folder == folder)
                || self.manifest(&folder)?.is_some_and(|manifest| manifest.last);
            if !kept {
                self.remove_folder(&folder)?;
            }
        }
        Ok(())
    }

    /// Manifests and results go first, so that a half-removed folder is never taken for a whole one.
    pub(crate) fn remove_folder(&self, folder: &Path) -> Result<()> {
        for (file, _) in self.medium.files(folder)? {
            if vouches(file.strip_prefix(folder)?) {
                self.medium.remove(&file)?;
            }
        }
        self.medium.remove_folder(folder)
    }

    pub(crate) fn keep_task(&self, stage: &Stage, index: u32, task: &KeptTask) -> Result<()> {
        self.write(&of_mode(stage, DONE, "").join(format!("{index}.json")), task)
    }

    pub(crate) fn discard(&self, stage: &Stage) -> Result<()> {
        self.medium.remove(&of_mode(stage, FINISHED, ".json"))
    }

    pub(crate) fn finish(&self, finished: &Finished) -> Result<()> {
        self.write(&of_mode(&finished.stage, FINISHED, ".json"), finished)?;
        self.medium.remove_folder(&of_mode(&finished.stage, DONE, ""))
    }
}

//! The storage folder, as far as the coordinator reads and writes it.

mod logs;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use patois_job::{Finished, Mode, Stage, Submission};
use patois_proto::cluster::StoredCheckpoint;
use patois_proto::trainer::Checkpoint;
use serde::Deserialize;

use crate::core::{Committed, KeptTask, Planner, StageRecord, Survey};
use crate::versioned::{self, names_in, present};

const GENERATION: &str = "generation.json";
const MANIFEST: &str = "manifest.json";

#[derive(Clone, Debug)]
pub struct Storage {
    root: PathBuf,
    single_run: bool,
}

#[derive(Deserialize)]
struct Manifest {
    stage: String,
    step: u64,
    generation: u64,
    last: bool,
    seconds: f64,
}

/// Of the files in it, in bytes; 0 if it is not there.
pub(crate) fn size_of_tree(path: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(path).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    entries.filter(fs::Metadata::is_file).map(|file| file.len()).sum()
}

/// Those of every stage in a run's folder, in order of writing.
pub fn checkpoints_of_run(run: &Path) -> Result<Vec<StoredCheckpoint>> {
    let storage = Storage { root: std::path::absolute(run)?, single_run: true };
    let mut all = Vec::new();
    for stage in names_in(&run.join("stages")).with_context(|| format!("cannot read {}", run.display()))? {
        all.extend(storage.checkpoints(&Path::new("stages").join(stage))?);
    }
    all.sort_by_cached_key(|checkpoint| fs::metadata(&checkpoint.folder).and_then(|folder| folder.modified()).ok());
    Ok(all)
}

impl Storage {
    /// Each job has its own folder under `runs/`.
    pub fn cluster(root: &Path) -> Result<Self> {
        let url = root.to_string_lossy().contains("://");
        ensure!(!url, "--root {} is a URL; give a folder that every worker can see", root.display());
        Self::open(root, false)
    }

    /// The root is itself the run's folder.
    pub fn single_run(root: &Path) -> Result<Self> {
        Self::open(root, true)
    }

    fn open(root: &Path, single_run: bool) -> Result<Self> {
        let usable = fs::create_dir_all(root).and_then(|()| tempfile::tempfile_in(root)).and(root.canonicalize());
        let root = usable.with_context(|| format!("cannot write in the folder {}", root.display()))?;
        ensure!(root.to_str().is_some(), "the path {} is not UTF-8; choose another folder", root.display());
        Ok(Self { root, single_run })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn run(&self, job: &str) -> PathBuf {
        if self.single_run { self.root.clone() } else { self.root.join("runs").join(job) }
    }

    /// A path in the stage's folder that belongs to its mode, such as `finished-gang-500.json`.
    fn of_mode(&self, stage: &Stage, prefix: &str, suffix: &str) -> PathBuf {
        let mode = match stage.mode {
            Mode::Map { tasks } => format!("map-{tasks}"),
            Mode::Gang { steps } => format!("gang-{steps}"),
            Mode::Publish => "publish".into(),
        };
        self.root.join(stage.folder()).join(format!("{prefix}-{mode}{suffix}"))
    }

    fn finished(&self, stage: &Stage) -> Result<Option<Finished>> {
        versioned::read(&self.of_mode(stage, "finished", ".json"))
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

    /// The store's record says which checkpoints are committed. Those that its own generation has finished since
    /// count too: their gang had no leader to tell. If storage has seen a later generation, the store was wiped or
    /// restored from a backup, and the manifests stand in for it.
    pub(crate) fn survey(&self, stage: &Stage, stored: Option<StageRecord>) -> Result<Survey> {
        let finished = self.finished(stage)?;
        if finished.is_some() {
            return Ok(Survey { finished, ..Survey::default() });
        }
        let mut generation = versioned::read(&self.root.join(stage.folder()).join(GENERATION))?.unwrap_or(0);
        let mut whole = Vec::new();
        for (folder, _, of) in self.checkpoint_folders(&stage.folder())? {
            generation = generation.max(of);
            whole.extend(self.manifest(&folder).map(|Manifest { step, generation, last, seconds, .. }| Committed {
                checkpoint: Checkpoint { folder, step, generation, last },
                seconds,
            }));
        }
        let age = |entry: &Committed| (entry.checkpoint.generation, entry.checkpoint.step);
        whole.sort_by_key(age);
        let record = match stored.filter(|record| record.generation >= generation) {
            Some(mut record) => {
                let newest = record.checkpoints.iter().map(age).max().unwrap_or_default();
                let first = (record.generation.max(record.oldest), 0).max(newest);
                record.checkpoints.retain(|entry| self.root.join(&entry.checkpoint.folder).exists());
                record.checkpoints.extend(whole.into_iter().filter(|entry| age(entry) > first));
                record
            }
            None => StageRecord { generation, oldest: generation, checkpoints: whole },
        };
        let mut survey = Survey { record, ..Survey::default() };
        let tasks = self.of_mode(stage, "done", "");
        for name in names_in(&tasks)? {
            if let Some(index) = name.strip_suffix(".json").and_then(|index| index.parse().ok()) {
                survey.tasks.extend(versioned::read(&tasks.join(name))?.map(|task| (index, task)));
            }
        }
        Ok(survey)
    }

    /// Each with the step and generation in its name.
    fn checkpoint_folders(&self, stage: &Path) -> Result<Vec<(PathBuf, u64, u64)>> {
        let parent = stage.join("checkpoints");
        let parse = |name: String| {
            let (step, generation) = name.split_once("-g")?;
            Some((parent.join(&name), step.parse().ok()?, generation.parse().ok()?))
        };
        Ok(names_in(&self.root.join(&parent))?.into_iter().filter_map(parse).collect())
    }

    fn manifest(&self, checkpoint: &Path) -> Option<Manifest> {
        serde_json::from_slice(&fs::read(self.root.join(checkpoint).join(MANIFEST)).ok()?).ok()
    }

    /// The whole ones in a stage's folder, oldest first.
    pub(crate) fn checkpoints(&self, stage: &Path) -> Result<Vec<StoredCheckpoint>> {
        let describe = |(folder, ..): (PathBuf, u64, u64)| {
            let (Manifest { stage, step, generation, last, .. }, folder) =
                (self.manifest(&folder)?, self.root.join(folder));
            Some(StoredCheckpoint { stage, step, generation, last, bytes: size_of_tree(&folder), folder })
        };
        let mut found = Vec::from_iter(self.checkpoint_folders(stage)?.into_iter().filter_map(describe));
        found.sort_by_key(|checkpoint| (checkpoint.generation, checkpoint.step));
        Ok(found)
    }

    pub(crate) fn claim(&self, stage: &Stage, generation: u64) -> Result<()> {
        versioned::write(&self.root.join(stage.folder()).join(GENERATION), &generation)
    }

    /// Removes what is older than the record's newest checkpoint and not in it: dropped ones, and those that a dead
    /// gang never committed.
    pub(crate) fn sweep(&self, stage: &Stage, record: &StageRecord) -> Result<()> {
        let Some(Committed { checkpoint: newest, .. }) = record.checkpoints.last() else { return Ok(()) };
        for (folder, step, generation) in self.checkpoint_folders(&stage.folder())? {
            let kept = (generation, step) >= (newest.generation, newest.step)
                || record.checkpoints.iter().any(|entry| entry.checkpoint.folder == folder)
                || self.manifest(&folder).is_some_and(|manifest| manifest.last);
            if !kept {
                let path = self.root.join(folder);
                // The manifest goes first, so that a half-removed folder is never taken for a checkpoint.
                present(fs::remove_file(path.join(MANIFEST)))
                    .and_then(|_| fs::remove_dir_all(&path))
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
        Ok(())
    }

    pub(crate) fn keep_task(&self, stage: &Stage, index: u32, task: &KeptTask) -> Result<()> {
        versioned::write(&self.of_mode(stage, "done", "").join(format!("{index}.json")), task)
    }

    pub(crate) fn discard(&self, stage: &Stage) -> Result<()> {
        let path = self.of_mode(stage, "finished", ".json");
        present(fs::remove_file(&path)).map(drop).with_context(|| format!("cannot remove {}", path.display()))
    }

    pub(crate) fn finish(&self, finished: &Finished) -> Result<()> {
        versioned::write(&self.of_mode(&finished.stage, "finished", ".json"), finished)?;
        present(fs::remove_dir_all(self.of_mode(&finished.stage, "done", "")))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests;

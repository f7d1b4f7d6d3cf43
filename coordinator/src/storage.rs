//! The storage folder, as far as the coordinator reads and writes it.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use patois_job::{Finished, Mode, Stage, Submission, next_preparation_stage};
use patois_proto::trainer::Checkpoint;
use serde::Deserialize;

use crate::core::{Committed, KeptTask, StageRecord, Survey};
use crate::versioned::{self, names_in, present};

const GENERATION: &str = "generation.json";
const MANIFEST: &str = "manifest.json";
const LOG_PAGE: u64 = 1 << 20;
/// In characters, so that a page always holds a whole line.
const LOG_LINE: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Storage {
    root: PathBuf,
    single_run: bool,
}

#[derive(Deserialize)]
struct Manifest {
    step: u64,
    generation: u64,
    last: bool,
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

    fn log(&self, job: &str) -> PathBuf {
        self.run(job).join("job.log")
    }

    pub fn log_length(&self, job: &str) -> u64 {
        fs::metadata(self.log(job)).map_or(0, |log| log.len())
    }

    /// Every line starts with the time and a space.
    pub(crate) fn append_log(&self, job: &str, text: &str) -> Result<()> {
        let time = humantime::format_rfc3339_seconds(SystemTime::now());
        let stamp = |line: &str| format!("{time} {}\n", line.chars().take(LOG_LINE).collect::<String>());
        let lines: String = text.lines().map(stamp).collect();
        fs::create_dir_all(self.run(job))
            .and_then(|()| File::options().append(true).create(true).open(self.log(job)))
            .and_then(|mut log| log.write_all(lines.as_bytes()))
            .with_context(|| format!("cannot write {}", self.log(job).display()))
    }

    /// Whole lines from `offset` on, and the offset after them.
    pub(crate) fn read_log(&self, job: &str, offset: u64) -> Result<(Vec<String>, u64)> {
        let mut page = Vec::new();
        if let Some(mut log) = present(File::open(self.log(job)))? {
            log.seek(SeekFrom::Start(offset))?;
            log.take(LOG_PAGE).read_to_end(&mut page)?;
        }
        page.truncate(page.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        Ok((String::from_utf8_lossy(&page).lines().map(String::from).collect(), offset + page.len() as u64))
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

    /// The stages that prepare the job's text, as far as any job has finished them.
    pub fn preparation(&self, submission: &Submission) -> Result<Vec<Finished>> {
        let mut stages = Vec::new();
        while let Some(stage) = next_preparation_stage(submission, &stages)?
            && let Some(finished) = self.finished(&stage)?
        {
            stages.push(finished);
        }
        Ok(stages)
    }

    /// The store's record says which checkpoints are committed, unless storage has seen a later generation. Then
    /// the store was wiped or restored from a backup, and the manifests stand in for it.
    pub(crate) fn survey(&self, stage: &Stage, stored: Option<StageRecord>) -> Result<Survey> {
        let finished = self.finished(stage)?;
        if finished.is_some() {
            return Ok(Survey { finished, ..Survey::default() });
        }
        let mut generation = versioned::read(&self.root.join(stage.folder()).join(GENERATION))?.unwrap_or(0);
        let mut whole = Vec::new();
        for (folder, _, of) in self.checkpoint_folders(stage)? {
            generation = generation.max(of);
            whole.extend(self.checkpoint(folder));
        }
        let record = match stored.filter(|record| record.generation >= generation) {
            Some(mut record) => {
                record.checkpoints.retain(|entry| self.root.join(&entry.checkpoint.folder).exists());
                record
            }
            None => {
                whole.sort_by_key(|checkpoint| (checkpoint.generation, checkpoint.step));
                let checkpoints = whole.into_iter().map(|checkpoint| Committed { checkpoint, seconds: 0.0 }).collect();
                StageRecord { generation, checkpoints }
            }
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
    fn checkpoint_folders(&self, stage: &Stage) -> Result<Vec<(PathBuf, u64, u64)>> {
        let parent = stage.folder().join("checkpoints");
        let parse = |name: String| {
            let (step, generation) = name.split_once("-g")?;
            Some((parent.join(&name), step.parse().ok()?, generation.parse().ok()?))
        };
        Ok(names_in(&self.root.join(&parent))?.into_iter().filter_map(parse).collect())
    }

    fn checkpoint(&self, folder: PathBuf) -> Option<Checkpoint> {
        let manifest = fs::read(self.root.join(&folder).join(MANIFEST)).ok()?;
        let Manifest { step, generation, last } = serde_json::from_slice(&manifest).ok()?;
        Some(Checkpoint { folder, step, generation, last })
    }

    pub(crate) fn claim(&self, stage: &Stage, generation: u64) -> Result<()> {
        versioned::write(&self.root.join(stage.folder()).join(GENERATION), &generation)
    }

    /// Removes what is older than the record's newest checkpoint and not in it: dropped ones, and those that a dead
    /// gang never committed.
    pub(crate) fn sweep(&self, stage: &Stage, record: &StageRecord) -> Result<()> {
        let Some(Committed { checkpoint: newest, .. }) = record.checkpoints.last() else { return Ok(()) };
        for (folder, step, generation) in self.checkpoint_folders(stage)? {
            let kept = (generation, step) >= (newest.generation, newest.step)
                || record.checkpoints.iter().any(|entry| entry.checkpoint.folder == folder)
                || self.checkpoint(folder.clone()).is_some_and(|checkpoint| checkpoint.last);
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

    pub(crate) fn finish(&self, finished: &Finished) -> Result<()> {
        versioned::write(&self.of_mode(&finished.stage, "finished", ".json"), finished)?;
        present(fs::remove_dir_all(self.of_mode(&finished.stage, "done", "")))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests;

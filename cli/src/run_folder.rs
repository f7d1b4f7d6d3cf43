//! The `--out` of `train` and `corpus prepare`. It belongs to one process at a time, and once training has begun,
//! to one set of training text.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use patois_job::{Aligned, Job, Submission};
use serde::{Deserialize, Serialize};

const MARKER: &str = "patois-run.json";
const MARKER_VERSION: u64 = 1;
const JOB: &str = "job.toml";
const CURE: &str = "give --out a new or empty folder";

/// Digests by language. Settings, paths and validation text may change within a run; these may not.
#[derive(PartialEq, Serialize, Deserialize)]
struct Marker {
    version: u64,
    mono: BTreeMap<String, Vec<String>>,
    parallel: Vec<BTreeMap<String, String>>,
}

impl Marker {
    fn of(Submission { job, digests, .. }: &Submission) -> Self {
        let digest = |file: &PathBuf| digests[file].clone();
        let pair = |pair: &Aligned| pair.iter().map(|(language, file)| (language.clone(), digest(file))).collect();
        let mono = job.data.mono.iter().map(|(language, files)| (language.clone(), files.iter().map(digest).collect()));
        Self { version: MARKER_VERSION, mono: mono.collect(), parallel: job.data.parallel.iter().map(pair).collect() }
    }

    /// What of the text is not as the `stored` marker has it.
    fn difference(&self, stored: &[u8], out: &Path) -> Result<Option<String>> {
        let damaged = || format!("{} is damaged; {CURE}", out.join(MARKER).display());
        let stored: serde_json::Value = serde_json::from_slice(stored).with_context(damaged)?;
        let (name, version) = (out.display(), &stored["version"]);
        ensure!(
            *version == MARKER_VERSION,
            "{name} is a run of version {version}, and this Patois reads version {MARKER_VERSION}; use the Patois that \
             made it, or {CURE}"
        );
        let stored = Self::deserialize(stored).with_context(damaged)?;
        let mut languages = self.mono.keys().chain(stored.mono.keys());
        Ok(match languages.find(|&language| self.mono.get(language) != stored.mono.get(language)) {
            Some(language) => Some(format!("the monolingual text of `{language}`")),
            None => (self.parallel != stored.parallel).then(|| "the parallel text".into()),
        })
    }
}

pub struct RunFolder {
    pub path: PathBuf,
    /// The folders that claiming it made, deepest first.
    created: Vec<PathBuf>,
    /// Locked until the process ends.
    _marker: File,
}

impl RunFolder {
    /// Marks a new or empty folder as this job's, or recognises an earlier run. Anything else is left untouched.
    pub fn claim(out: &Path, submission: &Submission) -> Result<Self> {
        let name = out.display();
        let unusable = || format!("cannot work in {name}; {CURE}");
        let path = std::path::absolute(out).with_context(unusable)?;
        ensure!(path.to_str().is_some(), "{name} is a path that is not UTF-8; {CURE}");
        ensure!(path.is_dir() || !path.exists(), "{name} is a file; {CURE}");
        let marked = path.join(MARKER).metadata().is_ok_and(|marker| marker.len() > 0);
        if !marked && let Some(entry) = foreign_entry(&path).with_context(unusable)? {
            bail!("{name} holds something else (such as {entry}), and is no run of `patois train`; {CURE}");
        }

        let created = path.ancestors().take_while(|folder| !folder.exists()).map(Path::to_owned).collect();
        fs::create_dir_all(&path).with_context(unusable)?;
        let mut file = File::options().create(true).append(true).open(path.join(MARKER)).with_context(unusable)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another `patois train` or `corpus prepare` is running in {name}; wait for it, or {CURE}")
            }
            outcome => outcome.with_context(unusable)?,
        }
        let (marker, stored) = (Marker::of(submission), fs::read(path.join(MARKER)).with_context(unusable)?);
        let difference = if stored.is_empty() { None } else { marker.difference(&stored, out)? };
        if let Some(difference) = &difference {
            ensure!(
                !has_trained(&path),
                "{name} holds a run on other text ({difference} differs); {CURE}, or give the text as it was when \
                 that run began ({} names its files)",
                out.join(JOB).display()
            );
        }
        if stored.is_empty() || difference.is_some() {
            let line = serde_json::to_string(&marker)? + "\n";
            file.set_len(0).and_then(|()| file.write_all(line.as_bytes())).with_context(unusable)?;
            file.sync_all().with_context(unusable)?;
        }
        Ok(Self { path, created, _marker: file })
    }

    /// Keeps the job beside its model. A file that already says the same stays; any other is kept by number.
    pub fn record(&self, job: &Job) -> Result<()> {
        let file = self.path.join(JOB);
        if Job::load(&file).is_ok_and(|stored| stored == *job) {
            return Ok(());
        }
        if file.exists() {
            fs::copy(&file, patois_corpus::first_free(|number| self.path.join(format!("job.{number}.toml"))))?;
        }
        patois_corpus::write_atomically(&file, |file| Ok(file.write_all(job.to_toml()?.as_bytes())?))
    }

    /// Undoes the claim on a folder in which training never began.
    pub fn release_if_unused(self) {
        if foreign_entry(&self.path).is_ok_and(|entry| entry.is_none()) {
            let _ = fs::remove_file(self.path.join(MARKER));
            let _ = self.created.iter().try_for_each(fs::remove_dir);
        }
    }
}

/// Until then a folder holds only prepared text, which is stored by content and so can serve no other text by mistake.
fn has_trained(folder: &Path) -> bool {
    ["metrics.jsonl", "model"].iter().any(|name| folder.join(name).exists())
}

/// The name of anything in the folder but the marker.
fn foreign_entry(folder: &Path) -> Result<Option<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        entries => entries?,
    };
    let mut names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    names.find(|name| !matches!(name, Ok(name) if name == MARKER)).transpose()
}

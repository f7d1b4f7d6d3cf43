//! A run's folder, of which little is taken for granted: it may be unfinished, downloaded, or just a model.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use patois_job::{JOB_VERSION, Job, MANIFEST_FILE, METRICS_FILE, MODEL_FOLDER, find_model};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Direction;
use crate::texts::{HeldOut, Role};

const RESOLVED: &str = "resolved.json";
const JOB: &str = "job.toml";

pub struct Run {
    pub(crate) path: PathBuf,
}

impl Run {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display();
        ensure!(path.is_dir(), "{name} is not a folder; name the one that `train --out` or `download` wrote");
        Ok(Self { path: path.to_owned() })
    }

    /// Those that its model was trained in; at least one.
    pub fn directions(&self) -> Result<Vec<Direction>> {
        #[derive(Deserialize)]
        struct Manifest {
            directions: Vec<(String, String)>,
        }
        let manifest: Option<Manifest> = read_json(&find_model(&self.path)?.join(MANIFEST_FILE))?;
        let directions = manifest.into_iter().flat_map(|manifest| manifest.directions);
        let directions = Vec::from_iter(directions.map(|(from, to)| Direction { from, to }));
        ensure!(!directions.is_empty(), "{} is only pretrained and cannot translate; train on", self.path.display());
        Ok(directions)
    }

    /// Its job's test text, or else its validation text.
    pub fn named_text(&self) -> Result<Option<HeldOut>> {
        let data = self.job()?.map(|job| job.data).unwrap_or_default();
        let (role, sets) = if data.test.is_empty() { (Role::Validation, data.valid) } else { (Role::Test, data.test) };
        Ok((!sets.is_empty()).then(|| HeldOut::of_job(role, &sets)))
    }

    /// [`Self::named_text`], which must be there.
    pub fn held_out(&self) -> Result<HeldOut> {
        self.named_text()?.with_context(|| {
            format!(
                "{} names no test or validation text; give some with --test LANG=FILE,LANG=FILE",
                self.path.display()
            )
        })
    }

    /// A sentence that says so, if a later job has begun in the folder since its model was published.
    pub fn retraining(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Resolved {
            job: Job,
            metrics_bytes: Option<u64>,
        }
        let Resolved { job: published, metrics_bytes } = self.resolved::<Resolved>().ok()??;
        let bytes_now = self.path.join(METRICS_FILE).metadata().ok().map(|found| found.len());
        let has_other_steps = metrics_bytes.zip(bytes_now).is_some_and(|(then, now)| then != now);
        // Paths are left out: they get mended by hand when files move.
        let settings = |job: Job| Job { data: Default::default(), init_from: None, ..job };
        let has_other_job = Job::load(&self.path.join(JOB)).is_ok_and(|job| settings(job) != settings(published));
        (has_other_steps || has_other_job).then(|| {
            format!(
                "the latest job of {} has not finished, and {} is still the model of an earlier one",
                self.path.display(),
                self.path.join(MODEL_FOLDER).display()
            )
        })
    }

    /// Only a run on this machine has a job file, and only a finished one a resolved job.
    fn job(&self) -> Result<Option<Job>> {
        #[derive(Deserialize)]
        struct Resolved {
            job: Job,
        }
        match self.path.join(JOB) {
            file if file.exists() => Job::load(&file).map(Some),
            _ => Ok(self.resolved::<Resolved>()?.map(|resolved| resolved.job)),
        }
    }

    /// Some fields of `resolved.json`.
    pub(crate) fn resolved<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let file = self.path.join(RESOLVED);
        let Some(json) = read_json::<serde_json::Value>(&file)? else { return Ok(None) };
        ensure!(
            json["version"] == JOB_VERSION,
            "{} is of version {}, and this Patois reads version {JOB_VERSION}; use the Patois that wrote it",
            file.display(),
            json["version"]
        );
        T::deserialize(json).map(Some).with_context(|| damaged(&file))
    }
}

fn read_json<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => {
            let bytes = bytes.with_context(|| format!("cannot read {}", file.display()))?;
            serde_json::from_slice(&bytes).map(Some).with_context(|| damaged(file))
        }
    }
}

pub(crate) fn damaged(file: &Path) -> String {
    format!("{} is damaged (copy the run again, or run its `patois train` again)", file.display())
}

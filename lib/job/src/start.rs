//! The model that a job with `init_from` starts from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::{Job, MANIFEST_FILE, MODEL_VERSION, Shape, Submission, TOKENIZER_FILE, WEIGHTS_FILE, find_model};

/// All that is read of it, in the order of [`Submission::model`].
pub const START_FILES: [&str; 3] = [MANIFEST_FILE, WEIGHTS_FILE, TOKENIZER_FILE];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StartModel {
    pub shape: Shape,
    pub vocabulary: usize,
    pub has_decoder: bool,
    pub languages: Vec<String>,
    /// The (source, target) languages that it translates.
    pub directions: BTreeSet<(String, String)>,
    pub alphabet: String,
}

/// The parts of a checkpoint's manifest that planning needs.
#[derive(Deserialize)]
struct Manifest {
    architecture: Architecture,
    directions: BTreeSet<(String, String)>,
    training: Trained,
    checksums: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Architecture {
    shape: Shape,
    vocabulary: usize,
    decoder: bool,
}

#[derive(Deserialize)]
struct Trained {
    text: crate::TextModel,
}

impl Manifest {
    fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
        let foreign = || format!("{name} is damaged, or is not of a neural model of Patois; copy the model again");
        let json: serde_json::Value = serde_json::from_slice(&bytes).with_context(foreign)?;
        ensure!(
            json.get("systems").is_none(),
            "{name} is of a statistical model, which has no network to start from; name a neural model"
        );
        let version = json["version"].as_u64().with_context(foreign)?;
        ensure!(
            version == MODEL_VERSION,
            "{name} is of format version {version}, and this Patois reads version {MODEL_VERSION}; use the Patois that \
             wrote it"
        );
        Self::deserialize(json).with_context(foreign)
    }
}

impl StartModel {
    /// Reads the job's `init_from`, and refuses settings that are at odds with it.
    pub fn of(job: &Job) -> Result<Option<Self>> {
        let read = |model: &Path| Self::read(&find_model(model)?.join(MANIFEST_FILE), job);
        job.init_from.as_deref().map(read).transpose().context("`init_from`")
    }

    fn read(manifest: &Path, job: &Job) -> Result<Self> {
        let model = Self::from_manifest(manifest)?;
        let settings = [
            ("model.width", job.model.width, model.shape.width),
            ("model.layers", job.model.layers, model.shape.layers),
            ("model.heads", job.model.heads, model.shape.heads),
            ("tokenizer.vocabulary", job.tokenizer.vocabulary, model.vocabulary),
        ];
        for (key, set, given) in settings {
            let set = set.unwrap_or(given);
            ensure!(
                set == given,
                "`{key}` is {set}, but the model has {given}, and a job keeps the sizes and subwords of the model that \
                 it starts from; remove `{key}`"
            );
        }
        Ok(model)
    }

    pub fn from_manifest(path: &Path) -> Result<Self> {
        let Manifest { architecture, directions, training: Trained { text }, .. } = Manifest::read(path)?;
        let Architecture { shape, vocabulary, decoder: has_decoder } = architecture;
        Ok(Self { shape, vocabulary, has_decoder, languages: text.languages, directions, alphabet: text.alphabet })
    }
}

impl Submission {
    /// Adds the files of the job's `init_from`, once they are known to be whole and to suit the job.
    pub fn with_model(mut self) -> Result<Self> {
        let (Some(_), Some(model)) = (StartModel::of(&self.job)?, &self.job.init_from) else { return Ok(self) };
        let folder = find_model(model)?;
        let checksums = Manifest::read(&folder.join(MANIFEST_FILE))?.checksums;
        for name in START_FILES {
            let path = folder.join(name);
            let digest = checksum(&path).with_context(|| format!("`init_from`: cannot read {}", path.display()))?;
            ensure!(
                name == MANIFEST_FILE || checksums.get(name) == Some(&digest),
                "`init_from`: {} is damaged: its checksum is not the one in {MANIFEST_FILE}; copy the model again",
                path.display()
            );
            self.digests.insert(path, digest);
        }
        Ok(Self { model: Some(START_FILES.map(|name| folder.join(name))), ..self })
    }

    /// Every file that workers read: the text, and then the model's.
    pub fn files(&self) -> Vec<PathBuf> {
        self.job.files().into_iter().chain(self.model.iter().flatten().cloned()).collect()
    }

    /// Whether workers read the file even if the job's text has been cleaned already.
    pub fn reads_after_cleaning(&self, file: &Path) -> bool {
        self.job.validates_on(file) || self.model.iter().flatten().any(|own| own == file)
    }
}

fn checksum(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut chunk) = (File::open(path)?, Xxh3::new(), vec![0; 1 << 18]);
    while let length @ 1.. = file.read(&mut chunk)? {
        hash.update(&chunk[..length]);
    }
    Ok(format!("{:016x}", hash.digest()))
}

//! The one format of checkpoints and models: a folder of files, and a manifest with their checksums.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use patois_job::{TOKENIZER_FILE, Training};
use patois_model::{Architecture, Hardware, Network};
use serde::{Deserialize, Serialize};
use tch::Tensor;
use xxhash_rust::xxh3::Xxh3;

const VERSION: u64 = 1;
pub const MANIFEST: &str = "manifest.json";
pub const WEIGHTS: &str = "weights.safetensors";
/// All that translation reads.
pub const MODEL_FILES: [&str; 2] = [WEIGHTS, TOKENIZER_FILE];
pub const OPTIMISER: &str = "optimiser.safetensors";
pub const POOL: &str = "pool.json";
pub const METRICS: &str = "metrics.jsonl";

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub stage: String,
    pub step: u64,
    pub steps: u64,
    pub generation: u64,
    pub last: bool,
    /// Spent on this stage's steps so far.
    pub seconds: f64,
    pub architecture: Architecture,
    /// The (source, target) languages that this stage or an earlier one trained.
    pub directions: BTreeSet<(String, String)>,
    pub training: Training,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    #[serde(flatten)]
    manifest: Manifest,
    /// XXH3 of each file.
    checksums: BTreeMap<String, String>,
}

fn checksum(path: &Path) -> Result<String> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (mut reader, mut hasher) = (BufReader::with_capacity(1 << 20, file), Xxh3::new());
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(format!("{:016x}", hasher.digest()))
}

/// Makes `folder` whole or not at all. `fill` writes the files into `draft`, which must be on the same file system.
pub fn write(folder: &Path, draft: &Path, manifest: Manifest, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let attempt = || -> Result<()> {
        if draft.exists() {
            fs::remove_dir_all(draft)?;
        }
        fs::create_dir_all(draft)?;
        fill(draft)?;
        let mut checksums = BTreeMap::new();
        for entry in fs::read_dir(draft)? {
            let entry = entry?;
            File::open(entry.path())?.sync_all()?;
            checksums.insert(entry.file_name().to_string_lossy().into_owned(), checksum(&entry.path())?);
        }
        let stored = Stored { version: VERSION, manifest, checksums };
        patois_corpus::write_atomically(&draft.join(MANIFEST), |to| Ok(serde_json::to_writer_pretty(to, &stored)?))?;
        let parent = folder.parent().context("it has no parent")?;
        fs::create_dir_all(parent)?;
        fs::rename(draft, folder)?;
        Ok(File::open(parent)?.sync_all()?)
    };
    attempt().with_context(|| format!("cannot write the checkpoint {}", folder.display()))
}

pub struct Checkpoint {
    folder: PathBuf,
    pub manifest: Manifest,
    checksums: BTreeMap<String, String>,
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        let unreadable = || format!("cannot read {}", path.display());
        let json: serde_json::Value =
            serde_json::from_slice(&fs::read(&path).with_context(unreadable)?).with_context(unreadable)?;
        ensure!(
            json["version"] == VERSION,
            "{} is of format version {}, and this Patois reads version {VERSION}; use the Patois that wrote it",
            path.display(),
            json["version"]
        );
        let Stored { manifest, checksums, .. } = Stored::deserialize(json).with_context(unreadable)?;
        Ok(Self { folder: folder.to_owned(), manifest, checksums })
    }

    /// The path of one of its files, once that is known to be whole.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        ensure!(
            self.checksums.get(name) == Some(&checksum(&path)?),
            "{} is damaged: its checksum is not the one in {MANIFEST}",
            path.display()
        );
        Ok(path)
    }

    pub fn verify(&self, names: &[&str]) -> Result<()> {
        names.iter().try_for_each(|name| self.file(name).map(drop))
    }

    /// Whether it holds, undamaged, the very model of `other`.
    pub fn has_model_of(&self, other: &Self) -> bool {
        MODEL_FILES.iter().all(|&name| self.checksums.get(name) == other.checksums.get(name))
            && self.verify(&MODEL_FILES).is_ok()
    }

    pub fn tensors(&self, name: &str) -> Result<Vec<(String, Tensor)>> {
        Ok(Tensor::read_safetensors(self.file(name)?)?)
    }

    pub fn network(&self, hardware: Hardware) -> Result<Network> {
        let mut network = Network::blank(self.manifest.architecture, hardware);
        network.load(self.tensors(WEIGHTS)?)?;
        Ok(network)
    }
}

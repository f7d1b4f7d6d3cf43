//! The one format of checkpoints and models: a folder of files, and a manifest with their checksums.

mod draft;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use patois_corpus::Damaged;
pub use patois_job::{MANIFEST_FILE as MANIFEST, METRICS_FILE as METRICS, OPTIMISER_FILE as OPTIMISER};
use patois_job::{MODEL_VERSION as VERSION, TOKENIZER_FILE, Training};
pub use patois_job::{VALIDATION_FILE as VALIDATIONS, WEIGHTS_FILE as WEIGHTS};
use patois_model::{Architecture, Hardware, Network};
use safetensors::{Dtype, SafeTensors};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use draft::Draft;

/// Stays in a core's cache while it is hashed and written.
const CHUNK_BYTES: usize = 1 << 18;
/// All that translation reads.
pub const MODEL_FILES: [&str; 2] = [WEIGHTS, TOKENIZER_FILE];
pub const POOL: &str = "pool.json";
pub const SELECTION: &str = "selection.json";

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
struct Stored<M> {
    version: u64,
    #[serde(flatten)]
    manifest: M,
    /// XXH3 of each file.
    checksums: BTreeMap<String, String>,
}

fn damaged(path: &Path, how: impl ToString) -> anyhow::Error {
    anyhow::Error::new(Damaged { path: path.into(), how: how.to_string() })
}

fn unreadable(path: &Path, error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::NotFound => damaged(path, "it is missing"),
        _ => anyhow::Error::new(error).context(format!("cannot read {}", path.display())),
    }
}

fn checksum(path: &Path) -> Result<u64> {
    let file = File::open(path).map_err(|error| unreadable(path, error))?;
    let (mut reader, mut hasher) = (BufReader::with_capacity(CHUNK_BYTES, file), Xxh3::new());
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(hasher.digest())
}

fn hexadecimal(checksum: u64) -> String {
    format!("{checksum:016x}")
}

/// Makes `folder` whole or not at all. `fill` writes the files into `draft`, which must be on the same file system.
pub fn write(
    folder: &Path,
    draft: &Path,
    manifest: impl Serialize,
    fill: impl FnOnce(&mut Draft) -> Result<()>,
) -> Result<()> {
    let attempt = || -> Result<()> {
        if draft.exists() {
            fs::remove_dir_all(draft)?;
        }
        fs::create_dir_all(draft)?;
        let mut filled = Draft { folder: draft, checksums: BTreeMap::new() };
        fill(&mut filled)?;
        let mut checksums = BTreeMap::new();
        for entry in fs::read_dir(draft)? {
            let entry = entry?;
            File::open(entry.path())?.sync_all()?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let checksum = filled.checksums.remove(&name).map_or_else(|| checksum(&entry.path()), Ok)?;
            checksums.insert(name, hexadecimal(checksum));
        }
        let stored = Stored { version: VERSION, manifest, checksums };
        patois_corpus::write_atomically(&draft.join(MANIFEST), |to| Ok(serde_json::to_writer_pretty(to, &stored)?))?;
        let parent = folder.parent().context("it has no parent")?;
        fs::create_dir_all(parent)?;
        fs::rename(draft, folder)?;
        Ok(File::open(parent)?.sync_all()?)
    };
    // What was written must not keep a full disk full.
    attempt()
        .inspect_err(|_| drop(fs::remove_dir_all(draft)))
        .with_context(|| format!("cannot write the checkpoint {}", folder.display()))
}

/// Whether the folder holds a statistical model, whose manifest lists systems in place of a network.
pub fn is_statistical(folder: &Path) -> bool {
    #[derive(Deserialize)]
    struct Listed {
        systems: Option<IgnoredAny>,
    }
    Checkpoint::<Listed>::open_as(folder).is_ok_and(|checkpoint| checkpoint.manifest.systems.is_some())
}

pub struct Checkpoint<M = Manifest> {
    folder: PathBuf,
    pub manifest: M,
    checksums: BTreeMap<String, String>,
}

impl<M: DeserializeOwned> Checkpoint<M> {
    pub fn open_as(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        let bytes = fs::read(&path).map_err(|error| unreadable(&path, error))?;
        let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(|error| damaged(&path, error))?;
        ensure!(
            json["version"] == VERSION,
            "{} is of format version {}, and this Patois reads version {VERSION}; use the Patois that wrote it",
            path.display(),
            json["version"]
        );
        let Stored { manifest, checksums, .. } = Stored::deserialize(json).map_err(|error| damaged(&path, error))?;
        Ok(Self { folder: folder.to_owned(), manifest, checksums })
    }

    fn check(&self, name: &str, checksum: u64) -> Result<()> {
        ensure!(
            self.checksums.get(name) == Some(&hexadecimal(checksum)),
            damaged(&self.folder.join(name), format!("its checksum is not the one in {MANIFEST}"))
        );
        Ok(())
    }

    /// The path of one of its files, once that is known to be whole.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        self.check(name, checksum(&path)?).map(|()| path)
    }

    /// The content of one of its files, once that is known to be whole.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.folder.join(name);
        let bytes = fs::read(&path).map_err(|error| unreadable(&path, error))?;
        self.check(name, xxh3_64(&bytes)).map(|()| bytes)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.checksums.keys().map(String::as_str)
    }

    /// Whether it holds, undamaged, these files of `other` and no more.
    pub fn has_only(&self, names: &[&str], other: &Self) -> bool {
        let is_same = |name: &&str| self.checksums.get(*name) == other.checksums.get(*name) && self.file(name).is_ok();
        self.checksums.len() == names.len() && names.iter().all(is_same)
    }
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<Self> {
        let no_network = || {
            anyhow!(
                "{} is a statistical model, with no network; `phrases export` writes it for Moses",
                folder.display()
            )
        };
        Self::open_as(folder).map_err(|error| if is_statistical(folder) { no_network() } else { error })
    }

    pub fn tensors(&self, name: &str) -> Result<Vec<(String, Tensor)>> {
        let bytes = self.read(name)?;
        let mut tensors = Vec::new();
        for (name, view) in SafeTensors::deserialize(&bytes)?.tensors() {
            ensure!(view.dtype() == Dtype::F32, "{name} is not f32");
            let shape: Vec<_> = view.shape().iter().map(|&length| length as i64).collect();
            tensors.push((name, Tensor::f_from_data_size(view.data(), &shape, Kind::Float)?));
        }
        Ok(tensors)
    }

    pub fn network(&self, hardware: Hardware) -> Result<Network> {
        let mut network = Network::blank(self.manifest.architecture, hardware);
        network.load(self.tensors(WEIGHTS)?)?;
        Ok(network)
    }
}

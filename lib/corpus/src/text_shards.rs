//! A cleaned corpus on disk: shards of tab-separated rows, and a manifest that is written last.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::write_atomically;

const VERSION: u32 = 1;
const MANIFEST: &str = "text.json";

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    sides: usize,
    rows: u64,
    shard_bytes: Vec<u64>,
}

impl Manifest {
    fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        let unreadable = || format!("cannot read {}: prepare the corpus again", path.display());
        let json: serde_json::Value =
            serde_json::from_slice(&fs::read(&path).with_context(unreadable)?).with_context(unreadable)?;
        ensure!(
            json["version"] == VERSION,
            "{} has version {}, and this Patois reads version {VERSION}: prepare the corpus again",
            path.display(),
            json["version"]
        );
        serde_json::from_value(json).with_context(unreadable)
    }

    fn lines(&self, folder: &Path, shard: usize) -> Result<impl Iterator<Item = Result<String>> + use<>> {
        let path = shard_path(folder, shard);
        let expected =
            *self.shard_bytes.get(shard).with_context(|| format!("{} has no shard {shard}", folder.display()))?;
        let file = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        let found = file.metadata()?.len();
        ensure!(
            found == expected,
            "{} is truncated or damaged ({found} bytes, not {expected}): prepare the corpus again",
            path.display()
        );
        let lines = BufReader::with_capacity(1 << 16, file).lines();
        Ok(lines.map(move |line| line.with_context(|| format!("cannot read {}", path.display()))))
    }
}

fn shard_path(folder: &Path, shard: usize) -> PathBuf {
    folder.join(format!("text-{shard:05}.tsv"))
}

/// Returns the number of shards. Without rows, nothing is written.
pub(crate) fn write_text_shards(
    rows: impl Iterator<Item = io::Result<String>>,
    sides: usize,
    shard_lines: usize,
    folder: &Path,
) -> Result<u32> {
    let mut manifest = Manifest { version: VERSION, sides, rows: 0, shard_bytes: Vec::new() };
    let mut rows = rows.peekable();
    while rows.peek().is_some() {
        let path = shard_path(folder, manifest.shard_bytes.len());
        let mut bytes = 0;
        write_atomically(&path, |file| {
            let copied = rows.by_ref().take(shard_lines).try_for_each(|row| {
                let row = row?;
                manifest.rows += 1;
                bytes += row.len() as u64 + 1;
                writeln!(file, "{row}")
            });
            copied.with_context(|| format!("cannot write {}", path.display()))
        })?;
        manifest.shard_bytes.push(bytes);
    }
    if manifest.rows > 0 {
        write_atomically(&folder.join(MANIFEST), |file| Ok(serde_json::to_writer(file, &manifest)?))?;
    }
    Ok(manifest.shard_bytes.len() as u32)
}

/// The rows of one shard of a cleaned corpus, each with a sentence for each side.
pub fn text_shard(cleaned: &Path, shard: u32) -> Result<impl Iterator<Item = Result<Vec<String>>> + Send + use<>> {
    let lines = Manifest::load(cleaned)?.lines(cleaned, shard as usize)?;
    Ok(lines.map(|line| Ok(line?.split('\t').map(str::to_owned).collect())))
}

/// `lines` sentences of one side at even distances, or all of them if there are fewer.
pub fn sample(cleaned: &Path, side: usize, lines: usize) -> Result<Vec<String>> {
    let manifest = Manifest::load(cleaned)?;
    let no_side = || format!("{} has no side {side}", cleaned.display());
    ensure!(side < manifest.sides, no_side());
    let wanted = manifest.rows.min(lines as u64);
    let mut chosen = Vec::with_capacity(wanted as usize);
    // Each row earns `wanted` and a choice costs `rows`, which spreads the choices without rounding.
    let mut credit = manifest.rows / 2;
    for shard in 0..manifest.shard_bytes.len() {
        for row in manifest.lines(cleaned, shard)? {
            let row = row?;
            credit += wanted;
            if credit >= manifest.rows {
                credit -= manifest.rows;
                chosen.push(row.split('\t').nth(side).with_context(no_side)?.to_owned());
            }
        }
    }
    Ok(chosen)
}

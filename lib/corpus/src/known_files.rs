//! Remembers what was found in large files, so that a job starts as soon on a large corpus as on a small one.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::inspect::inspect_files;
use crate::source::TextFile;
use crate::{FileFacts, Source, write_atomically};

/// Raised whenever `inspect` would find something else in the same bytes.
const VERSION: u32 = 2;
/// Less text is read again in no time.
const LEAST_BYTES: u64 = 1 << 20;
/// Longer than a tick of a file system's clock, if its times have fractions of a second and if they do not.
const FINE_TICK: Duration = Duration::from_millis(30);
const COARSE_TICK: Duration = Duration::from_millis(2100);

/// Every write moves the time of change, and no program can set it back.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    name: String,
    device: u64,
    inode: u64,
    bytes: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    fn of_all(files: &[TextFile]) -> Option<Vec<Self>> {
        files.iter().map(|file| Self::of(&file.path)).collect()
    }

    fn of(path: &Path) -> Option<Self> {
        // Opening the file makes NFS ask its server.
        let found = File::open(path).ok()?.metadata().ok()?;
        let (modified, changed) = ((found.mtime(), found.mtime_nsec()), (found.ctime(), found.ctime_nsec()));
        found.is_file().then_some(Self {
            name: path.to_string_lossy().into(),
            device: found.dev(),
            inode: found.ino(),
            bytes: found.len(),
            modified,
            changed,
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    stamps: Vec<Stamp>,
    facts: FileFacts,
}

/// [`crate::inspect`], unless the folder `cache` has a record of the files as they still are. The cache may be missing,
/// damaged or unwritable.
pub fn inspect_once(path: &Path, cache: &Path) -> Result<FileFacts> {
    let files = Source::from(path).files()?;
    let large = Stamp::of_all(&files).filter(|all| all.iter().map(|stamp| stamp.bytes).sum::<u64>() >= LEAST_BYTES);
    // The path holds the column and the options, so each way of reading a file has its own record.
    let (Some(stamps), Ok(key)) = (large, std::path::absolute(path)) else { return inspect_files(path, &files) };
    let place = cache.join(format!("{:032x}.json", xxh3_128(key.as_os_str().as_bytes())));
    let known = fs::read(&place).ok().and_then(|json| serde_json::from_slice::<Record>(&json).ok());
    if let Some(record) = known.filter(|record| record.version == VERSION && record.stamps == stamps) {
        return Ok(record.facts);
    }
    // A write within the tick of the last would leave the stamp as it is. Waiting the tick out, unlike comparing the
    // stamp with the time, needs no agreement with a file server's clock.
    std::thread::sleep(if stamps.iter().any(|stamp| stamp.changed.1 == 0) { COARSE_TICK } else { FINE_TICK });
    let facts = inspect_files(path, &files)?;
    let Some(later) = Stamp::of_all(&files) else { return Ok(facts) };
    for (before, after) in stamps.iter().zip(&later) {
        ensure!(
            (after.bytes, after.modified) == (before.bytes, before.modified),
            "{} changed while it was read; wait until it is written in full",
            after.name
        );
    }
    if later == stamps {
        let record = Record { version: VERSION, stamps, facts: facts.clone() };
        let _ = write_atomically(&place, |file| Ok(serde_json::to_writer(file, &record)?));
    }
    Ok(facts)
}

//! Storage in a folder that every node sees.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::medium::{Draft, Medium};
use crate::versioned::{draft_for, persist, present};

/// Its path has no link in it.
#[derive(Debug)]
pub struct Folder(pub PathBuf);

impl Folder {
    fn at<T>(&self, verb: &str, path: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let path = self.0.join(path);
        work(&path).with_context(|| format!("cannot {verb} {}", path.display()))
    }
}

fn read_range(path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(range.start))?;
    file.take(range.end - range.start).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Medium for Folder {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.at("read", path, |path| present(fs::read(path)))
    }

    fn read_part(&self, path: &Path, range: Range<u64>) -> Result<Vec<u8>> {
        self.at("read", path, |path| read_range(path, range))
    }

    fn draft(&self, path: &Path) -> Result<Box<dyn Draft>> {
        Ok(Box::new(self.at("write", path, |path| Ok(Hidden { file: draft_for(path)?, path: path.into() }))?))
    }

    fn size(&self, path: &Path) -> Result<Option<u64>> {
        let found = self.at("read", path, |path| present(fs::metadata(path)))?;
        Ok(found.filter(fs::Metadata::is_file).map(|file| file.len()))
    }

    fn files(&self, folder: &Path) -> Result<Vec<(PathBuf, u64)>> {
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(self.0.join(folder)).min_depth(1).sort_by_file_name() {
            let described = entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path())));
            // Trainers and sweeps may remove files meanwhile.
            match self.at("read", folder, |_| present(described.map_err(io::Error::from)))? {
                Some((file, path)) if file.is_file() => files.push((path.strip_prefix(&self.0)?.into(), file.len())),
                _ => {}
            }
        }
        Ok(files)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.at("remove", path, |path| present(fs::remove_file(path)).map(drop))
    }

    fn remove_folder(&self, folder: &Path) -> Result<()> {
        self.at("remove", folder, |folder| present(fs::remove_dir_all(folder)).map(drop))
    }

    fn leads_out(&self, path: &Path) -> bool {
        let path = self.0.join(path);
        path.symlink_metadata().is_ok() && !path.canonicalize().is_ok_and(|real| real.parent() == path.parent())
    }

    fn append(&self, log: &Path, lines: &[u8]) -> Result<()> {
        self.at("write", log, |path| {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            let mut log = File::options().append(true).create(true).open(path)?;
            let length = log.metadata()?.len();
            log.write_all(lines).inspect_err(|_| drop(log.set_len(length)))
        })
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn log_length(&self, log: &Path) -> Result<u64> {
        Ok(self.size(log)?.unwrap_or(0))
    }

    fn read_log(&self, log: &Path, range: Range<u64>) -> Result<Vec<u8>> {
        self.at("read", log, |path| Ok(present(read_range(path, range))?.unwrap_or_default()))
    }
}

struct Hidden {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft for Hidden {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.as_file().write_all(bytes).with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        persist(self.file, &self.path).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

//! The store of `patois train`: a file for each key, and a lock that dies with its process.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use patois_proto::trainer::Fault;

use super::{Store, StoreError, check_size};
use crate::versioned::{blocking, names_in, present, sync_folder_of, write_durably};

pub struct Embedded {
    folder: PathBuf,
    /// What a full disk has refused, until the next write. Ending the run would lose the state in its trainers'
    /// memory, whereas a record that is lost can be rebuilt from the manifests.
    unwritten: BTreeMap<String, Vec<u8>>,
    _lock: File,
}

impl Embedded {
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let path = folder.join("lock");
        let lock = fs::create_dir_all(folder)
            .and_then(|()| File::options().append(true).create(true).open(&path))
            .map_err(|error| failure(&path, error))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { folder: folder.into(), unwritten: BTreeMap::new(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(StoreError(format!(
                "another `patois train` is using {}; wait for it, or choose another --out",
                folder.parent().unwrap_or(folder).display()
            ))),
            Err(TryLockError::Error(error)) => Err(failure(&path, error)),
        }
    }

    async fn at<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let path = self.folder.join(key);
        blocking(move || work(&path).map_err(|error| failure(&path, error))).await
    }
}

fn failure(path: &Path, error: io::Error) -> StoreError {
    StoreError(format!("cannot use {}: {error}", path.display()))
}

impl Store for Embedded {
    async fn get(&mut self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        match self.unwritten.get(key) {
            Some(value) => Ok(Some(value.clone())),
            None => self.at(key, |path| present(fs::read(path))).await,
        }
    }

    async fn list(&mut self, kind: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let prefix = kind.to_owned();
        let entry = move |folder: &Path, name: String| Ok((format!("{prefix}{name}"), fs::read(folder.join(name))?));
        self.at(kind, move |folder| names_in(folder)?.into_iter().map(|name| entry(folder, name)).collect()).await
    }

    async fn put(&mut self, key: &str, value: Vec<u8>) -> Result<(), StoreError> {
        check_size(key, &value)?;
        self.unwritten.insert(key.into(), value);
        for (key, value) in self.unwritten.clone() {
            let write = move |path: &Path| match write_durably(path, &value) {
                Err(error) if Fault::of_storage(&error) == Some(Fault::DiskFull) => Ok(false),
                written => written.map(|()| true),
            };
            if self.at(&key, write).await? {
                self.unwritten.remove(&key);
            }
        }
        Ok(())
    }

    async fn delete(&mut self, key: &str) -> Result<(), StoreError> {
        self.unwritten.remove(key);
        self.at(key, |path| present(fs::remove_file(path))?.map_or(Ok(()), |()| sync_folder_of(path))).await
    }
}

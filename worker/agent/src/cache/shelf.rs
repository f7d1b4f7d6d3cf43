//! The bounded store of copies. A copy is named by the object's URL and version, so none is ever stale.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use futures_util::TryStreamExt;
use patois_bucket::{Bucket, Object};
use tempfile::{NamedTempFile, TempDir};
use tokio::task::spawn_blocking;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::{Settings, locked};

const VERSION: u32 = 1;
const COPIES: &str = "copies";
const DESKS: &str = "desks";

pub struct Shelf {
    folder: PathBuf,
    limit: u64,
    /// Each with its last use. One that is held elsewhere too is in use.
    copies: Mutex<HashMap<PathBuf, (SystemTime, Arc<Cached>)>>,
    _lock: File,
}

/// Room for one object. Its file is `<stem>.<checksum>`.
pub struct Cached {
    stem: PathBuf,
    bytes: u64,
    /// Held while it is fetched or checked.
    content: tokio::sync::Mutex<Option<Content>>,
}

struct Content {
    file: PathBuf,
    /// This process has written it, or read it through.
    trusted: bool,
}

impl Shelf {
    /// Takes the first folder in the cache that no running worker has, with the copies that it holds.
    pub fn open(Settings { folder, bytes }: &Settings) -> Result<Self> {
        let open = || -> io::Result<Self> {
            let (folder, _lock) = claim(&std::path::absolute(folder)?)?;
            let _ = fs::remove_dir_all(folder.join(DESKS));
            fs::create_dir_all(folder.join(COPIES))?;
            let mut copies = HashMap::new();
            for entry in fs::read_dir(folder.join(COPIES))? {
                let file = entry?.path();
                let (stem, found) = (file.with_extension(""), fs::metadata(&file)?);
                let content = Some(Content { file, trusted: false }).into();
                copies
                    .insert(stem.clone(), (found.modified()?, Arc::new(Cached { stem, bytes: found.len(), content })));
            }
            Ok(Self { folder, limit: *bytes, copies: copies.into(), _lock })
        };
        open().with_context(|| format!("cannot keep a cache in {}; choose another --cache", folder.display()))
    }

    pub fn new_desk(&self) -> io::Result<TempDir> {
        fs::create_dir_all(self.folder.join(DESKS))?;
        tempfile::tempdir_in(self.folder.join(DESKS))
    }

    /// Makes room for all or for none, so that no two assignments wait for each other. `None` if others hold it.
    pub fn reserve(&self, root: &Path, objects: &[Object]) -> Result<Option<Vec<Arc<Cached>>>> {
        let stem = |Object { path, bytes, version }: &Object| {
            let name = xxh3_128(format!("{} {bytes} {version}", root.join(path).display()).as_bytes());
            self.folder.join(COPIES).join(format!("{name:032x}"))
        };
        let wanted = HashMap::<_, _>::from_iter(objects.iter().map(|object| (stem(object), object.bytes)));
        let needed: u64 = wanted.values().sum();
        ensure!(
            needed <= self.limit,
            "its inputs take {}, and the worker's --cache-size is {}; raise that",
            ByteSize(needed),
            ByteSize(self.limit)
        );
        let mut copies = locked(&self.copies);
        // One that was found cut short.
        let is_misfit = |stem: &PathBuf, copy: &Cached| wanted.get(stem).is_some_and(|bytes| *bytes != copy.bytes);
        copies.extract_if(|stem, (_, copy)| is_misfit(stem, copy)).for_each(|(_, (_, copy))| copy.remove());

        let others = copies.iter().filter(|(stem, _)| !wanted.contains_key(*stem));
        let (held, mut idle): (Vec<_>, Vec<_>) = others.partition(|(_, (_, copy))| Arc::strong_count(copy) > 1);
        let held: u64 = held.iter().map(|(_, (_, copy))| copy.bytes).sum();
        let Some(spare) = (self.limit - needed).checked_sub(held) else { return Ok(None) };
        idle.sort_by_key(|(_, (used, _))| std::cmp::Reverse(*used));
        let mut kept = 0;
        let evicted = idle.into_iter().skip_while(|(_, (_, copy))| {
            kept += copy.bytes;
            kept <= spare
        });
        for stem in Vec::from_iter(evicted.map(|(stem, _)| stem.clone())) {
            copies.remove(&stem).inspect(|(_, copy)| copy.remove());
        }

        let hold = |object: &Object| {
            let (stem, now) = (stem(object), SystemTime::now());
            let fresh = || (now, Arc::new(Cached { stem: stem.clone(), bytes: object.bytes, content: None.into() }));
            let (used, copy) = copies.entry(stem.clone()).or_insert_with(fresh);
            *used = now;
            copy.clone()
        };
        Ok(Some(objects.iter().map(hold).collect()))
    }
}

fn claim(cache: &Path) -> io::Result<(PathBuf, File)> {
    for number in 0.. {
        let folder = cache.join(format!("v{VERSION}-{number}"));
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {}
            taken => return Ok(taken.map(|()| (folder, lock))?),
        }
    }
    unreachable!("numbers go on")
}

fn sealed(stem: &Path, hash: &Xxh3) -> PathBuf {
    stem.with_extension(format!("{:016x}", hash.digest()))
}

impl Cached {
    /// Nobody else holds it.
    fn remove(&self) {
        if let Ok(Some(Content { file, .. })) = self.content.try_lock().as_deref() {
            let _ = fs::remove_file(file);
        }
    }

    /// Drops the file if it is damaged, and says so.
    async fn vet(&self, content: &mut Option<Content>, doubt: bool) -> Result<bool> {
        let Some(Content { file, trusted }) = content else { return Ok(false) };
        let (path, bytes, reads) = (file.clone(), self.bytes, doubt || !*trusted);
        let is_whole = move || -> io::Result<bool> {
            let (mut file, mut hash) = (File::open(&path)?, Box::new(Xxh3::new()));
            // Tells the next process when it was last used.
            let _ = file.set_modified(SystemTime::now());
            if reads {
                let mut chunk = vec![0; 1 << 18];
                while let length @ 1.. = file.read(&mut chunk)? {
                    hash.update(&chunk[..length]);
                }
            }
            Ok(file.metadata()?.len() == bytes && (!reads || sealed(&path, &hash) == path))
        };
        *trusted = spawn_blocking(is_whole).await?.unwrap_or(false);
        let damaged = content.take_if(|content| !content.trusted);
        Ok(damaged.inspect(|content| drop(fs::remove_file(&content.file))).is_some())
    }

    pub async fn drop_if_damaged(&self) -> bool {
        self.vet(&mut *self.content.lock().await, true).await.unwrap_or(false)
    }

    /// Its file; `None` if the bucket no longer has the object. It is not synced, since the next process checks it.
    pub async fn fill(&self, bucket: &Bucket, object: &Object, drafts: &Path) -> Result<Option<PathBuf>> {
        let mut content = self.content.lock().await;
        self.vet(&mut content, false).await?;
        if content.is_none() {
            let failed = || format!("cannot write in {}; free room there, or lower --cache-size", drafts.display());
            let (mut draft, mut hash) = (NamedTempFile::new_in(drafts).with_context(failed)?, Box::new(Xxh3::new()));
            let mut parts = pin!(bucket.parts(object));
            while let Some(part) = parts.try_next().await? {
                let Some(part) = part else { return Ok(None) };
                hash.update(&part);
                draft = spawn_blocking(move || draft.write_all(&part).map(|()| draft)).await?.with_context(failed)?;
            }
            let file = sealed(&self.stem, &hash);
            fs::create_dir_all(file.parent().unwrap_or(drafts)).with_context(failed)?;
            draft.persist(&file).with_context(failed)?;
            *content = Some(Content { file, trusted: true });
        }
        Ok(content.as_ref().map(|content| content.file.clone()))
    }
}

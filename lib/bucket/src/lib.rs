//! A prefix of an S3 bucket, seen as a folder of files that are whole or absent. Paths are relative to the prefix.

mod error;
mod upload;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};

pub use error::Outage;
use error::{explain, present};
pub use upload::Upload;

/// No request carries more, so each ends within the client's time-out, and little is sent twice.
pub const PART_BYTES: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 4;

#[derive(Clone, Debug)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    prefix: PathBuf,
    url: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub path: PathBuf,
    pub bytes: u64,
    /// Changes with its content.
    pub version: String,
}

pub fn is_url(root: &Path) -> bool {
    root.to_string_lossy().contains("://")
}

/// The bucket's name and the prefix. The error does not repeat the URL, into which keys may have been put.
fn split(url: &Path) -> Result<(&str, Key)> {
    let parts = || {
        let rest = url.to_str()?.strip_prefix("s3://")?;
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        Some((name, Key::parse(prefix).ok()?)).filter(|_| is_plain && !name.is_empty())
    };
    parts().context("--root must be a folder or s3://BUCKET/PREFIX; keys and the endpoint go in the AWS_* variables")
}

impl Bucket {
    /// By the `AWS_*` variables. It finds credentials, but does not try them.
    pub async fn connect(url: &Path) -> Result<Self> {
        Self::connect_with(url, AmazonS3Builder::from_env()).await
    }

    async fn connect_with(url: &Path, settings: AmazonS3Builder) -> Result<Self> {
        const CURE: &str = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the machine a role";
        // It fails only if there is one already.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but all TLS here is built on it")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // Callers wait out longer faults, and say so.
        let retry = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(5), ..RetryConfig::default() };
        let store = settings.with_bucket_name(split(url)?.0).with_retry(retry).build();
        let store = store.context("the AWS_* variables are not usable")?;
        let found = store.credentials().get_credential().await;
        found.map_err(|_| anyhow!("there are no S3 credentials for {}; {CURE}", url.display()))?;
        Self::over(Arc::new(store), url)
    }

    /// For tests of what is built on a bucket.
    pub fn in_memory(url: &Path) -> Result<Self> {
        Self::over(Arc::new(object_store::memory::InMemory::new()), url)
    }

    fn over(store: Arc<dyn ObjectStore>, url: &Path) -> Result<Self> {
        let (name, prefix) = split(url)?;
        let url = format!("s3://{name}/{prefix}").trim_end_matches('/').into();
        Ok(Self { store, prefix: prefix.as_ref().into(), url })
    }

    /// Without a slash at its end.
    pub fn url(&self) -> &Path {
        &self.url
    }

    fn key(&self, path: &Path) -> Result<Key> {
        ensure!(path.is_relative(), "{} lies outside {}", path.display(), self.url.display());
        Ok(Key::parse(self.prefix.join(path).to_string_lossy())?)
    }

    fn cannot(&self, verb: &str, path: &Path) -> String {
        format!("cannot {verb} {}", self.url.join(path).display())
    }

    fn object(&self, meta: ObjectMeta) -> Result<Object> {
        let path = Path::new(meta.location.as_ref()).strip_prefix(&self.prefix)?.into();
        Ok(Object { path, bytes: meta.size, version: meta.e_tag.unwrap_or_else(|| meta.last_modified.to_string()) })
    }

    pub async fn find(&self, path: &Path) -> Result<Option<Object>> {
        let meta = present(self.store.head(&self.key(path)?).await).with_context(|| self.cannot("read", path))?;
        meta.map(|meta| self.object(meta)).transpose()
    }

    /// Everything under a folder, in order.
    pub async fn list(&self, folder: &Path) -> Result<Vec<Object>> {
        let listed = self.store.list(Some(&self.key(folder)?)).try_collect::<Vec<_>>().await;
        let mut listed = listed.map_err(explain).with_context(|| self.cannot("list", folder))?;
        listed.sort_by(|a, b| a.location.cmp(&b.location));
        listed.into_iter().map(|meta| self.object(meta)).collect()
    }

    /// A small file.
    pub async fn read(&self, path: &Path) -> Result<Option<Bytes>> {
        let key = self.key(path)?;
        let read = async { self.store.get(&key).await?.bytes().await };
        present(read.await).with_context(|| self.cannot("read", path))
    }

    /// The range must not be empty, and must start within the file.
    pub async fn read_part(&self, path: &Path, range: Range<u64>) -> Result<Option<Bytes>> {
        present(self.store.get_range(&self.key(path)?, range).await).with_context(|| self.cannot("read", path))
    }

    /// A file of any size, in order. A part is `None` if the file has been removed.
    pub fn parts(&self, object: &Object) -> impl Stream<Item = Result<Option<Bytes>>> + Send {
        let part = |start: u64| self.read_part(&object.path, start..object.bytes.min(start + PART_BYTES as u64));
        stream::iter(Vec::from_iter((0..object.bytes).step_by(PART_BYTES).map(part))).buffered(PARTS_AT_ONCE)
    }

    pub fn upload(&self, path: &Path) -> Upload {
        Upload::new(self.clone(), path.into())
    }

    pub async fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let mut upload = self.upload(path);
        upload.write(bytes).await?;
        upload.finish().await
    }

    /// In no particular order. Those that are not there count as removed.
    pub async fn remove(&self, paths: &[PathBuf]) -> Result<()> {
        let keys = paths.iter().map(|path| self.key(path)).collect::<Result<Vec<_>>>()?;
        let mut removals = self.store.delete_stream(stream::iter(keys).map(Ok).boxed());
        while let Some(removal) = removals.next().await {
            present(removal).with_context(|| self.cannot("remove", &paths[0]))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;

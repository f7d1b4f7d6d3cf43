//! Writing a file of any size.

use std::path::PathBuf;

use anyhow::{Context, Result};
use object_store::{ObjectStoreExt, WriteMultipart};
use tokio::runtime::Handle;

use crate::error::explain;
use crate::{Bucket, PART_BYTES, PARTS_AT_ONCE};

/// The file appears at [`Upload::finish`], or never.
pub struct Upload {
    bucket: Bucket,
    path: PathBuf,
    /// The whole file, while one request can carry it.
    small: Vec<u8>,
    /// With the runtime that sends them.
    parts: Option<(WriteMultipart, Handle)>,
}

impl Upload {
    pub(crate) fn new(bucket: Bucket, path: PathBuf) -> Self {
        Self { bucket, path, small: Vec::new(), parts: None }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let Self { bucket, path, small, parts } = self;
        let failed = || bucket.cannot("write", path);
        let (parts, _) = match parts {
            Some(parts) => parts,
            None if small.len() + bytes.len() <= PART_BYTES => {
                small.extend_from_slice(bytes);
                return Ok(());
            }
            None => {
                let upload = bucket.store.put_multipart(&bucket.key(path)?).await;
                let upload = upload.map_err(explain).with_context(failed)?;
                parts.insert((WriteMultipart::new_with_chunk_size(upload, PART_BYTES), Handle::current()))
            }
        };
        parts.wait_for_capacity(PARTS_AT_ONCE).await.map_err(explain).with_context(failed)?;
        parts.write(&std::mem::take(small));
        parts.write(bytes);
        Ok(())
    }

    pub async fn finish(mut self) -> Result<()> {
        let written = match self.parts.take() {
            Some((parts, _)) => parts.finish().await,
            None => self.bucket.store.put(&self.bucket.key(&self.path)?, std::mem::take(&mut self.small).into()).await,
        };
        written.map(drop).map_err(explain).with_context(|| self.bucket.cannot("write", &self.path))
    }
}

impl Drop for Upload {
    /// S3 keeps the parts of an unfinished upload, unseen, until it is told.
    fn drop(&mut self) {
        if let Some((parts, runtime)) = self.parts.take() {
            runtime.spawn(parts.abort());
        }
    }
}

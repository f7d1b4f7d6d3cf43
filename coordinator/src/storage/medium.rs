//! The few operations that the coordinator needs of a folder or a bucket. Paths are relative to the root.

use std::fmt::Debug;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;

/// Every call blocks.
pub trait Medium: Debug + Send + Sync {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>>;

    /// The range starts within the file.
    fn read_part(&self, path: &Path, range: Range<u64>) -> Result<Vec<u8>>;

    fn draft(&self, path: &Path) -> Result<Box<dyn Draft>>;

    /// `None` if it is no file.
    fn size(&self, path: &Path) -> Result<Option<u64>>;

    /// Those under a folder, in order, with their sizes. Links in it are left out.
    fn files(&self, folder: &Path) -> Result<Vec<(PathBuf, u64)>>;

    /// A file, if it is there.
    fn remove(&self, path: &Path) -> Result<()>;

    /// In no particular order.
    fn remove_folder(&self, folder: &Path) -> Result<()>;

    /// Whether a symbolic link takes the path out of its folder.
    fn leads_out(&self, path: &Path) -> bool;

    /// The lines are added whole or not at all, at the latest by [`Self::flush`].
    fn append(&self, log: &Path, lines: &[u8]) -> Result<()>;

    fn flush(&self) -> Result<()>;

    fn log_length(&self, log: &Path) -> Result<u64>;

    /// As much of the range as there is.
    fn read_log(&self, log: &Path, range: Range<u64>) -> Result<Vec<u8>>;
}

/// A file that is durable and whole after [`Draft::finish`], and absent until then.
pub trait Draft: Send {
    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()>;
}

//! The one place that maps a file into memory.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
pub use memmap2::Mmap;

/// Only for files that Patois writes. `path` names the file in an error.
pub fn map_file(file: &File, path: &Path) -> Result<Mmap> {
    // SAFETY: such a file is never changed in place; a new one replaces it by a rename.
    #[allow(unsafe_code)]
    unsafe { Mmap::map(file) }.with_context(|| format!("cannot map {}", path.display()))
}

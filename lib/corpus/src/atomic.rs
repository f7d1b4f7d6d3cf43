//! Files that are whole or absent.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Replaces `path` with what `write` writes, or leaves it as it was. Creates the folders above it.
/// If the disk refuses, the error holds its `io::Error`, whatever `write` made of that.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failed = || format!("cannot write {}", path.display());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).with_context(failed)?;
    // The umask narrows these, as for any new file; a temporary file's default is private to its owner.
    let ordinary = Permissions::from_mode(0o666);
    let file = tempfile::Builder::new().permissions(ordinary).tempfile_in(folder).with_context(failed)?;
    fill(file.as_file(), write).with_context(failed)??;
    file.as_file().sync_all().with_context(failed)?;
    file.persist(path).map_err(|error| error.error).with_context(failed)?;
    File::open(folder).and_then(|folder| folder.sync_all()).with_context(failed)
}

/// The first of the names numbered from 1 that nothing has, for setting aside what would be replaced.
pub fn first_free(name: impl Fn(u64) -> PathBuf) -> PathBuf {
    (1..).map(name).find(|path| !path.exists()).expect("numbers go on")
}

/// The outer error is the file's, and the inner one is `write`'s own.
fn fill(file: &File, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> io::Result<Result<()>> {
    let mut writer = BufWriter::with_capacity(1 << 16, Watched { file, failure: None });
    let written = write(&mut writer).and_then(|()| Ok(writer.flush()?));
    writer.into_parts().0.failure.map_or(Ok(written), Err)
}

/// Keeps the file's error, since serialisers such as `serde_json` hide it in their own.
struct Watched<'a> {
    file: &'a File,
    failure: Option<io::Error>,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| match error.kind() {
            ErrorKind::Interrupted => error,
            _ => self.failure.insert(error).kind().into(),
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_told_from_the_writers_own_error() {
        let full = File::options().write(true).open("/dev/full").unwrap();
        // The one fails when it is flushed, and the other inside the serialiser.
        for numbers in [1, 100_000] {
            let written = fill(&full, |file| Ok(serde_json::to_writer(file, &vec![7; numbers])?));
            assert_eq!(written.unwrap_err().kind(), ErrorKind::StorageFull);
        }
        assert_eq!(fill(&full, |_| anyhow::bail!("no rows")).unwrap().unwrap_err().to_string(), "no rows");
    }
}

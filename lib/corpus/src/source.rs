//! Text as a user names it: `FILE|FOLDER|PATTERN[#COLUMN][#option=value]...`.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memchr::{memchr_iter, memrchr};
use serde::{Deserialize, Serialize};

use crate::listing::files_of;
use crate::options::Options;
use crate::read::name;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// As it was written, with its column and options. `-` is standard input.
    pub path: PathBuf,
    /// Serves unless the path names another, or the file has a byte-order mark.
    encoding: Option<String>,
    whole_lines: bool,
}

/// One file, and how to read it.
#[derive(Clone, Debug)]
pub(crate) struct TextFile {
    pub(crate) path: PathBuf,
    pub(crate) options: Options,
}

impl Source {
    pub fn with_encoding(self, encoding: Option<String>) -> Self {
        Self { encoding, ..self }
    }

    /// For a caller that parses the lines itself: a table with no column named is then read as plain text.
    pub fn whole_lines(self) -> Self {
        Self { whole_lines: true, ..self }
    }

    pub fn is_standard_input(&self) -> bool {
        self.split().0 == Path::new("-")
    }

    /// Whether it names a pipe, a device or a descriptor, which cannot be read again or by another process.
    pub fn is_stream(&self) -> bool {
        let place = self.split().0;
        // These name another file in every process, even where they lead to a regular one here.
        ["-", "/dev/stdin", "/dev/fd", "/proc/self"].iter().any(|prefix| place.starts_with(prefix))
            || place.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
    }

    /// Whether all of its text lies in regular files.
    pub fn is_stored(&self) -> bool {
        !self.is_stream() && self.files().is_ok_and(|files| files.iter().all(|file| file.path.is_file()))
    }

    /// Whether `file` holds some of its text, under any name.
    pub fn reads(&self, file: &Path) -> bool {
        let Ok(file) = file.canonicalize() else { return false };
        self.files().is_ok_and(|files| files.iter().any(|own| own.path.canonicalize().is_ok_and(|own| own == file)))
    }

    /// Whether a copy of the one file that it names would be read in the same way.
    pub fn is_whole_file(&self) -> bool {
        self.encoding.is_none() && !self.whole_lines && self.path.is_file()
    }

    /// In the order of reading; never empty.
    pub(crate) fn files(&self) -> Result<Vec<TextFile>> {
        let (place, options) = (self.split().0, self.options()?);
        Ok(files_of(place)?.into_iter().map(|path| TextFile { path, options: options.clone() }).collect())
    }

    pub(crate) fn options(&self) -> Result<Options> {
        Options::parse(&self.split().1.to_string_lossy(), self.encoding.as_deref(), self.whole_lines)
            .with_context(|| self.to_string())
    }

    /// The place, and what follows its `#`. A name that exists is taken as it is, whatever characters it has.
    pub(crate) fn split(&self) -> (&Path, &OsStr) {
        let bytes = self.path.as_os_str().as_bytes();
        let before = |at: usize| Path::new(OsStr::from_bytes(&bytes[..at]));
        let existing = memchr_iter(b'#', bytes).chain([bytes.len()]).rev().find(|&at| before(at).exists());
        let last_name = memrchr(b'/', bytes).unwrap_or(0);
        // A folder `a` does not make a column of the rest of `a#b/*.txt`.
        let existing = existing.filter(|&at| at >= last_name || before(at).is_file());
        let at = existing.or_else(|| memchr_iter(b'#', bytes).find(|&at| at > last_name)).unwrap_or(bytes.len());
        (before(at), OsStr::from_bytes(&bytes[at..]))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&name(&self.path))
    }
}

impl From<PathBuf> for Source {
    fn from(path: PathBuf) -> Self {
        Self { path, encoding: None, whole_lines: false }
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Source {
    fn from(path: &P) -> Self {
        path.as_ref().to_owned().into()
    }
}

impl From<&Source> for Source {
    fn from(source: &Source) -> Self {
        source.clone()
    }
}

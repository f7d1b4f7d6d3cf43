//! Binary files with a name, a version and a checksum: a padded line of text, the body, and the XXH3 of both.

use std::io::{self, Write};
use std::ops::Deref;
use std::path::Path;

use anyhow::Result;
use bincode::Options;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::damaged::{damaged, open_stored, other_version};
use crate::{Mmap, map_file, write_atomically};

/// The body is aligned for any number.
const HEADER_BYTES: usize = 32;
const CHECKSUM_BYTES: usize = 8;

#[derive(Clone, Copy)]
pub struct SealedFormat {
    pub name: &'static str,
    pub version: u64,
}

/// The mapped body of a file that is whole.
pub struct Sealed(Mmap);

impl Deref for Sealed {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[HEADER_BYTES..self.0.len() - CHECKSUM_BYTES]
    }
}

impl SealedFormat {
    pub fn write(self, path: &Path, body: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        write_atomically(path, |to| {
            let mut hashed = io::BufWriter::new(Hashed { to, hasher: Xxh3::new() });
            writeln!(hashed, "{:1$}", format!("patois-{} {}", self.name, self.version), HEADER_BYTES - 1)?;
            body(&mut hashed)?;
            let Hashed { to, hasher } = hashed.into_inner().map_err(io::IntoInnerError::into_error)?;
            Ok(to.write_all(&hasher.digest().to_le_bytes())?)
        })
    }

    pub fn open(self, path: &Path) -> Result<Sealed> {
        let map = map_file(&open_stored(path)?, path)?;
        let header = map.get(..HEADER_BYTES).and_then(|header| str::from_utf8(header).ok());
        let version = header.and_then(|header| header.strip_prefix(&format!("patois-{} ", self.name)));
        let Some(version) = version.and_then(|version| version.trim().parse().ok()) else {
            return Err(damaged(path, format!("it is not a Patois {}", self.name)));
        };
        let sealed = map.split_last_chunk::<CHECKSUM_BYTES>().filter(|(rest, _)| rest.len() >= HEADER_BYTES);
        match sealed.is_some_and(|(rest, checksum)| xxh3_64(rest) == u64::from_le_bytes(*checksum)) {
            false => Err(damaged(path, "it is truncated, or its checksum is wrong")),
            true if version != self.version => Err(other_version(path, version, self.version)),
            true => Ok(Sealed(map)),
        }
    }

    pub fn save(self, path: &Path, value: &impl Serialize) -> Result<()> {
        self.write(path, |to| Ok(bincode::options().serialize_into(to, value)?))
    }

    pub fn load<T: DeserializeOwned>(self, path: &Path) -> Result<T> {
        bincode::options().deserialize(&self.open(path)?).map_err(|error| damaged(path, error.to_string()))
    }
}

struct Hashed<'a> {
    to: &'a mut dyn Write,
    hasher: Xxh3,
}

impl Write for Hashed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.to.write(bytes).inspect(|&written| self.hasher.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}

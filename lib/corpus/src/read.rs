//! Lines of a text file, whatever its compression, line ends and composition of accents.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::text::composed;

/// A longer line is refused before the rest of it is read.
pub const MAX_LINE_BYTES: usize = 16 << 20;
const BUFFER_BYTES: usize = 1 << 16;

/// Yields every line in NFC, blank ones too, and ends at the first error. `-` is standard input.
pub fn read_lines(path: &Path) -> Result<impl Iterator<Item = Result<String>> + Send + use<>> {
    Lines::open(path)
}

/// What messages call the file.
pub(crate) fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

pub(crate) struct Lines {
    name: String,
    /// `None` after the end or an error.
    reader: Option<BufReader<Box<dyn Read + Send>>>,
    bytes: Vec<u8>,
    number: u64,
}

impl Lines {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let name = name(path);
        let source: Box<dyn Read + Send> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            ensure!(!path.is_dir(), "{name} is a directory: name a text file in it");
            Box::new(File::open(path).map_err(|error| anyhow!("cannot open {name}: {error}: check the path"))?)
        };
        let text = decompressed(source).with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, reader: Some(BufReader::with_capacity(BUFFER_BYTES, text)), bytes: Vec::new(), number: 0 })
    }

    fn read(&mut self) -> Result<Option<String>> {
        let Self { name, reader: Some(reader), bytes, number } = self else { return Ok(None) };
        bytes.clear();
        *number += 1;
        if let Err(error) = reader.take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', bytes) {
            bail!("{name}, line {number}: {error}: the file is truncated or damaged; copy or download it again");
        }
        if bytes.is_empty() {
            return Ok(None);
        }
        if *number == 1 {
            check_first_line(name, bytes)?;
        }
        let line = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        ensure!(
            line.len() <= MAX_LINE_BYTES,
            "{name}, line {number} is longer than the limit of {} MiB: put each sentence on a line of its own",
            MAX_LINE_BYTES >> 20
        );
        let line = str::from_utf8(line).map_err(|error| {
            anyhow!(
                "{name}, line {number}: invalid UTF-8 at byte {}: mend the line, or convert the file from its \
                 encoding, as in `iconv -f WINDOWS-1252 -t UTF-8`",
                error.valid_up_to() + 1
            )
        })?;
        Ok(Some(composed(line.trim_start_matches('\u{feff}').trim_end_matches('\r')).into_owned()))
    }
}

impl Iterator for Lines {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        let line = self.read().transpose();
        if !matches!(line, Some(Ok(_))) {
            self.reader = None;
        }
        line
    }
}

/// The crates that wrap these three lose text silently: niffler after the first stream of an xz file, and
/// autocompress at the end of a truncated archive.
fn decompressed(source: Box<dyn Read + Send>) -> io::Result<Box<dyn Read + Send>> {
    let mut source = BufReader::with_capacity(BUFFER_BYTES, source);
    Ok(match source.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(source)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Box::new(zstd::Decoder::with_buffer(source)?),
        _ => Box::new(source),
    })
}

/// Names the faults of a whole file, which would otherwise pass as text or be blamed on one line.
fn check_first_line(name: &str, bytes: &[u8]) -> Result<()> {
    let cure = "convert it with `iconv -f UTF-16 -t UTF-8`";
    ensure!(
        !matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]),
        "{name}, line 1: the file is UTF-16, not UTF-8: {cure}"
    );
    ensure!(
        !bytes.contains(&0),
        "{name}, line 1 holds NUL bytes, so the file is not UTF-8 text: unpack it if it is an archive other than \
         gz, zst or xz; if it is UTF-16, {cure}"
    );
    ensure!(
        bytes.ends_with(b"\n") || !bytes.trim_ascii_end().contains(&b'\r'),
        "{name}, line 1: the file's lines end in CR alone: convert it with `tr '\\r' '\\n'`"
    );
    Ok(())
}

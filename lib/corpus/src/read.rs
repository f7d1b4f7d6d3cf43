//! Lines of a text file, whatever its compression, line ends and composition of accents.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use memchr::memchr_iter;

use crate::blocks::{Blocks, line_ranges};
use crate::text::composed;

/// A longer line is refused before the rest of it is read.
pub const MAX_LINE_BYTES: usize = 16 << 20;
const BUFFER_BYTES: usize = 1 << 16;

/// Yields every line in NFC, blank ones too, and ends at the first error. `-` is standard input.
pub fn read_lines(path: &Path) -> Result<impl Iterator<Item = Result<String>> + Send + use<>> {
    let mut lines = read_passages(path)?.flat_map(|passage| match passage {
        Ok(passage) => passage.lines().map(|line| line.map(Cow::into_owned)).collect(),
        Err(error) => vec![Err(error)],
    });
    let mut failed = false;
    Ok(std::iter::from_fn(move || if failed { None } else { lines.next().inspect(|line| failed = line.is_err()) }))
}

/// What messages call the file.
pub(crate) fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// Successive lines of a file, as they lie in it. Any thread can check and normalise them.
pub(crate) struct Passage {
    file: Arc<str>,
    /// Counted from 1.
    pub(crate) first_line: u64,
    pub(crate) bytes: Vec<u8>,
}

/// The bytes of a file, unpacked if it is compressed. `-` is standard input.
pub fn open_bytes(path: &Path) -> Result<Box<dyn Read + Send>> {
    let name = name(path);
    let source: Box<dyn Read + Send> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        ensure!(!path.is_dir(), "{name} is a directory: name a text file in it");
        Box::new(File::open(path).map_err(|error| anyhow!("cannot open {name}: {error}: check the path"))?)
    };
    decompressed(source).with_context(|| format!("cannot read {name}"))
}

pub(crate) fn read_passages(path: &Path) -> Result<impl Iterator<Item = Result<Passage>> + Send + use<>> {
    let (name, text) = (name(path), open_bytes(path)?);
    let (file, mut next_line) = (Arc::<str>::from(name), 1);
    Ok(Blocks::up_to(text, MAX_LINE_BYTES).map(move |block| {
        let first_line = next_line;
        let bytes = block.map_err(|error| {
            anyhow!("{file}, line {first_line}: {error}: the file is truncated or damaged; copy or download it again")
        })?;
        next_line += memchr_iter(b'\n', &bytes).count() as u64;
        Ok(Passage { file: file.clone(), first_line, bytes })
    }))
}

impl Passage {
    /// In NFC, without line ends and byte-order marks.
    pub(crate) fn lines(&self) -> impl Iterator<Item = Result<Cow<'_, str>>> {
        let Self { file, first_line, bytes } = self;
        let valid = simdutf8::basic::from_utf8(bytes).ok();
        line_ranges(bytes).zip(*first_line..).map(move |(range, number)| {
            if number == 1 {
                check_first_line(file, &bytes[..bytes.len().min(range.end + 1)])?;
            }
            ensure!(
                range.len() <= MAX_LINE_BYTES,
                "{file}, line {number} is longer than the limit of {} MiB: put each sentence on a line of its own",
                MAX_LINE_BYTES >> 20
            );
            let line = match valid {
                Some(text) => &text[range],
                None => str::from_utf8(&bytes[range]).map_err(|error| {
                    anyhow!(
                        "{file}, line {number}: invalid UTF-8 at byte {}: mend the line, or convert the file from \
                         its encoding, as in `iconv -f WINDOWS-1252 -t UTF-8`",
                        error.valid_up_to() + 1
                    )
                })?,
            };
            Ok(composed(line.trim_start_matches('\u{feff}').trim_end_matches('\r')))
        })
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

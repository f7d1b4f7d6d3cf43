//! Lines of a text file, whatever its format, compression, encoding, line ends and composition of accents.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::iter::{from_fn, once};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use memchr::memchr_iter;

use crate::blocks::{Blocks, line_ranges};
use crate::decode::{Undecodable, decoded};
use crate::options::Format;
use crate::source::{Source, TextFile};
use crate::table::column_of;
use crate::text::{composed, is_blank};

/// A longer line is refused before the rest of it is read.
pub const MAX_LINE_BYTES: usize = 16 << 20;
const BUFFER_BYTES: usize = 1 << 16;
const FOR_ALL_FILES: &str = "or for all files with --encoding";

pub type Lines = Box<dyn Iterator<Item = Result<String>> + Send>;
pub(crate) type Passages = Box<dyn Iterator<Item = Result<Passage>> + Send>;

/// Yields every line in NFC, blank ones too, and ends at the first error. Of several files, each loses the blank lines
/// at its end, which would shift the next file's pairs.
pub fn read_lines(source: impl Into<Source>) -> Result<Lines> {
    let mut files = source.into().files()?;
    let mut lines = lines_of(&files.remove(0))?;
    if !files.is_empty() {
        let later = files.into_iter().map(|file| lines_of(&file).unwrap_or_else(|error| Box::new(once(Err(error)))));
        lines = Box::new(once(lines).chain(later).flat_map(without_last_blanks));
    }
    let mut failed = false;
    Ok(Box::new(from_fn(move || if failed { None } else { lines.next().inspect(|line| failed = line.is_err()) })))
}

fn lines_of(file: &TextFile) -> Result<Lines> {
    Ok(Box::new(read_passages(file)?.flat_map(|passage| match passage {
        Ok(passage) => passage.lines().map(|line| line.map(Cow::into_owned)).collect(),
        Err(error) => vec![Err(error)],
    })))
}

fn without_last_blanks(lines: Lines) -> impl Iterator<Item = Result<String>> {
    let mut blanks = 0;
    lines.flat_map(move |line| {
        let filled = Some(line).filter(|line| !line.as_ref().is_ok_and(|line| is_blank(line)));
        let before = if filled.is_some() { std::mem::take(&mut blanks) } else { 0 };
        blanks += usize::from(filled.is_none());
        (0..before).map(|_| Ok(String::new())).chain(filled)
    })
}

/// What messages call the file.
pub(crate) fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// Successive lines of a file, in UTF-8 if it is sound. Any thread can check and normalise them.
pub(crate) struct Passage {
    pub(crate) file: Arc<str>,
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

pub(crate) fn read_passages(TextFile { path, options }: &TextFile) -> Result<Passages> {
    let name = name(path);
    let format = options.format_of(path).with_context(|| name.clone())?;
    let text = decoded(open_bytes(path)?, options.encoding).map_err(|error| unreadable(&name, 1, &error))?;
    let (file, mut next_line) = (Arc::<str>::from(name.as_str()), 1);
    let passages = Box::new(Blocks::up_to(text, MAX_LINE_BYTES).map(move |block| {
        let first_line = next_line;
        let bytes = block.map_err(|error| unreadable(&file, first_line, &error))?;
        next_line += memchr_iter(b'\n', &bytes).count() as u64;
        Ok(Passage { file: file.clone(), first_line, bytes })
    }));
    Ok(if format == Format::Text { passages } else { column_of(passages, name, format, options.clone()) })
}

fn unreadable(file: &str, line: u64, error: &io::Error) -> anyhow::Error {
    match error.get_ref().filter(|cause| cause.is::<Undecodable>()) {
        Some(cause) => anyhow!("{file}, line {line}: {cause}"),
        None => anyhow!("{file}, line {line}: {error}: the file is truncated or damaged; copy or download it again"),
    }
}

impl Passage {
    /// In NFC.
    pub(crate) fn lines(&self) -> impl Iterator<Item = Result<Cow<'_, str>>> {
        self.written_lines().map(|line| line.map(composed))
    }

    /// Without line ends and byte-order marks.
    pub(crate) fn written_lines(&self) -> impl Iterator<Item = Result<&str>> {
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
                        "{file}, line {number}: invalid UTF-8 at byte {}: mend the line, or name the file's encoding \
                         after its name, as in `FILE#encoding=windows-1252`, {FOR_ALL_FILES}",
                        error.valid_up_to() + 1
                    )
                })?,
            };
            Ok(line.trim_start_matches('\u{feff}').trim_end_matches('\r'))
        })
    }
}

/// The crates that wrap these three lose text silently: niffler after the first stream of an xz file, and
/// autocompress at the end of a truncated archive.
fn decompressed(source: Box<dyn Read + Send>) -> io::Result<Box<dyn Read + Send>> {
    let mut source = BufReader::with_capacity(BUFFER_BYTES, source);
    Ok(match source.fill_buf()? {
        // A terminal would wait for a second end of input.
        [] => Box::new(io::empty()),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(source)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Box::new(zstd::Decoder::with_buffer(source)?),
        _ => Box::new(source),
    })
}

/// Names the faults of a whole file, which would otherwise pass as text or be blamed on one line.
fn check_first_line(name: &str, bytes: &[u8]) -> Result<()> {
    ensure!(
        !bytes.contains(&0),
        "{name}, line 1 holds NUL bytes, so the file is not text: unpack it if it is a tar (also .tar.gz), zip or \
         other archive; save a spreadsheet as CSV; if it is UTF-16 without a byte-order mark, say so after its name, \
         as in `FILE#encoding=utf-16le`, {FOR_ALL_FILES}"
    );
    ensure!(
        bytes.ends_with(b"\n") || !bytes.trim_ascii_end().contains(&b'\r'),
        "{name}, line 1: the file's lines end in CR alone: convert it with `tr '\\r' '\\n'`"
    );
    Ok(())
}

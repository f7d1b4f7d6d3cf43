//! From a file's encoding to UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

const BUFFER_BYTES: usize = 1 << 16;

/// By a label of the WHATWG Encoding Standard. Python's spellings, such as `latin-1` and `utf_16_le`, serve too.
pub(crate) fn encoding_named(label: &str) -> Result<&'static Encoding> {
    let hyphenated = label.to_lowercase().replace('_', "-").replace("16-", "16");
    ensure!(
        hyphenated.replace('-', "") != "utf8sig",
        "`{label}` need not be named: leave the encoding out, as UTF-8 is read with or without a byte-order mark"
    );
    let spellings = [label, &hyphenated, &hyphenated.replace('-', "")];
    spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes())).with_context(|| {
        format!(
            "`{label}` is no known encoding: use one such as windows-1250, iso-8859-2, koi8-r, shift_jis or utf-16le"
        )
    })
}

/// The standard name of an encoding.
pub fn parse_encoding(label: &str) -> Result<String> {
    Ok(encoding_named(label)?.name().to_lowercase())
}

/// A byte-order mark overrules `named`. UTF-8 is passed on unchecked, for other threads to check.
pub(crate) fn decoded(
    bytes: Box<dyn Read + Send>,
    named: Option<&'static Encoding>,
) -> io::Result<Box<dyn Read + Send>> {
    let mut bytes = BufReader::with_capacity(BUFFER_BYTES, bytes);
    let marked = Encoding::for_bom(bytes.fill_buf()?).map(|(encoding, _)| encoding);
    Ok(match marked.or(named).filter(|&encoding| encoding != UTF_8) {
        None => Box::new(bytes),
        Some(encoding) => {
            Box::new(Decoded { bytes, decoder: encoding.new_decoder(), text: Cursor::default(), end: None })
        }
    })
}

/// Bytes that mean nothing in the encoding.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Undecodable(&'static Encoding);

impl std::fmt::Display for Undecodable {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "invalid {}: mend the line, or name the file's real encoding", self.0.name())
    }
}

impl std::error::Error for Undecodable {}

/// `encoding_rs_io` is this reader, but puts U+FFFD for invalid bytes without a word.
struct Decoded {
    bytes: BufReader<Box<dyn Read + Send>>,
    decoder: Decoder,
    text: Cursor<Vec<u8>>,
    /// What follows `text`, once that is the last.
    end: Option<Result<(), Undecodable>>,
}

impl Read for Decoded {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty() {
            if let Some(end) = self.end {
                return end.map(|()| 0).map_err(io::Error::other);
            }
            let bytes = self.bytes.fill_buf()?;
            let (mut text, last) = (vec![0; 3 * bytes.len() + 16], bytes.is_empty());
            let (outcome, read, written) = self.decoder.decode_to_utf8_without_replacement(bytes, &mut text, last);
            self.end = match outcome {
                DecoderResult::Malformed(..) => Some(Err(Undecodable(self.decoder.encoding()))),
                _ => last.then_some(Ok(())),
            };
            self.bytes.consume(read);
            text.truncate(written);
            self.text = Cursor::new(text);
        }
        self.text.read(out)
    }
}

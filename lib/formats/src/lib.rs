//! The formats in which corpora are exchanged: CoNLL-U, TEI with its links, TMX and plain pairs.

mod annotation;
pub mod conllu;
mod convert;
mod corpus;
mod entities;
mod input;
mod links;
mod output;
mod sentence;
mod tei;
mod tmx;
mod tsv;
mod xml;

use std::path::Path;

pub use convert::{Conversion, Converted};
pub use corpus::{HoldOut, parse_language};
pub use input::{Input, Kind};
pub use output::{Format, OutputFile, save};

/// What messages call the file.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// The file's name without the ending of its compression.
fn plain_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    COMPRESSIONS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name).into()
}

/// In lower case, and not counting compression.
fn extension(path: &Path) -> String {
    plain_name(path).rsplit_once('.').map_or_else(String::new, |(_, extension)| extension.to_lowercase())
}

const COMPRESSIONS: [&str; 3] = [".gz", ".zst", ".xz"];

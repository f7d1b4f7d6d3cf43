//! What may follow a file's name: a column, and options that settle what the file leaves open.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;

use crate::decode::encoding_named;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    Text,
    Tsv,
    Csv,
    Jsonl,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Column {
    Named(String),
    /// Counted from 1, in a table that has no header.
    Numbered(usize),
}

/// What a line break within a cell becomes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Breaks {
    Space,
    Split,
}

pub(crate) const SEPARATORS: [(&str, u8); 4] = [("tab", b'\t'), ("semicolon", b';'), ("comma", b','), ("pipe", b'|')];
const FORMATS: [(&str, Format); 4] =
    [("text", Format::Text), ("tsv", Format::Tsv), ("csv", Format::Csv), ("jsonl", Format::Jsonl)];

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) column: Option<Column>,
    pub(crate) encoding: Option<&'static Encoding>,
    format: Option<Format>,
    pub(crate) separator: Option<u8>,
    pub(crate) quotes: Option<bool>,
    pub(crate) breaks: Option<Breaks>,
    /// Lines above the table.
    pub(crate) skip: u64,
}

impl Options {
    /// `written` is empty, or starts with `#`.
    pub(crate) fn parse(written: &str, encoding: Option<&str>, whole_lines: bool) -> Result<Self> {
        let mut options = Self { encoding: encoding.map(encoding_named).transpose()?, ..Self::default() };
        for part in written.split('#').skip(1) {
            match part.split_once('=') {
                None => options.name_column(Column::parse(part)?)?,
                Some(("column", name)) => options.name_column(Column::Named(name.into()))?,
                Some(("encoding", label)) => options.encoding = Some(encoding_named(label)?),
                Some((key @ "format", name)) => options.format = Some(one_of(key, name, &FORMATS)?),
                Some((key @ "separator", name)) => options.separator = Some(one_of(key, name, &SEPARATORS)?),
                Some((key @ "quotes", name)) => {
                    options.quotes = Some(one_of(key, name, &[("yes", true), ("no", false)])?)
                }
                Some((key @ "breaks", name)) => {
                    options.breaks = Some(one_of(key, name, &[("space", Breaks::Space), ("split", Breaks::Split)])?)
                }
                Some(("skip", lines)) => options.skip = lines.parse().ok().context("give `#skip` a number of lines")?,
                Some((key, _)) => {
                    bail!("`#{key}=` is no option: use column, encoding, format, separator, quotes, breaks or skip")
                }
            }
        }
        if whole_lines && options.column.is_none() {
            options.format = Some(Format::Text);
        }
        Ok(options)
    }

    fn name_column(&mut self, column: Column) -> Result<()> {
        ensure!(self.column.replace(column).is_none(), "two columns are named: name one, as in pairs.tsv#source");
        Ok(())
    }

    /// As the options say, or else the file's extension. Any other file is plain text, or TSV if a column is named.
    pub(crate) fn format_of(&self, file: &Path) -> Result<Format> {
        let format = self.format.unwrap_or(match extension(file).as_str() {
            "tsv" | "tab" => Format::Tsv,
            "csv" => Format::Csv,
            "jsonl" | "ndjson" | "json" => Format::Jsonl,
            _ if self.column.is_some() => Format::Tsv,
            _ => Format::Text,
        });
        let shapes_rows = self.separator.is_some() || self.quotes.is_some();
        let shapes_table = shapes_rows || self.column.is_some() || self.breaks.is_some() || self.skip > 0;
        ensure!(format != Format::Text || !shapes_table, "plain text takes only `#encoding`: name a table's column");
        ensure!(format != Format::Jsonl || !shapes_rows, "JSON Lines take neither `#separator` nor `#quotes`");
        Ok(format)
    }
}

/// In lower case, and before that of any compression.
pub(crate) fn extension(file: &Path) -> String {
    let last = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match (last.as_str(), file.file_stem()) {
        ("gz" | "zst" | "zstd" | "xz", Some(stem)) => extension(Path::new(stem)),
        _ => last,
    }
}

fn one_of<T: Copy>(key: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
    let chosen = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(name)).map(|(_, value)| *value);
    chosen.with_context(|| {
        let names = Vec::from_iter(choices.iter().map(|(choice, _)| *choice));
        format!("`#{key}={name}` is unknown: use one of {}", names.join(", "))
    })
}

impl Column {
    fn parse(written: &str) -> Result<Self> {
        ensure!(!written.is_empty(), "nothing follows a `#`: name a column, as in pairs.tsv#source");
        ensure!(written.parse() != Ok(0), "columns are counted from 1; for one that is called 0, write `#column=0`");
        Ok(written.parse().map_or_else(|_| Self::Named(written.into()), Self::Numbered))
    }
}

impl fmt::Display for Column {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Named(name) => out.write_str(name),
            Self::Numbered(number) => write!(out, "{number}"),
        }
    }
}

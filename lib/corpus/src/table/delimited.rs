//! TSV and CSV. The parser accepts any bytes, so whatever it would have to guess at is refused here.

use anyhow::{Result, bail, ensure};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder, Terminator};
use memchr::memchr_iter;

use super::listed;
use crate::is_blank;
use crate::options::{Column, Format, Options, SEPARATORS};
use crate::read::MAX_LINE_BYTES;
use crate::text::composed;

pub(super) const QUOTE_CURE: &str = "put the whole field in quotes and double those within it, or add `#quotes=no` to the file's name if quotes are text";
const SKIP_CURE: &str = "if a title stands above the table, add `#skip=N` to the file's name to pass over N lines";

pub(super) struct Delimited {
    parser: Reader,
    separator: u8,
    quoting: bool,
    /// The latest row as it is written, then its fields end to end, and where each ends.
    written: String,
    fields: Vec<u8>,
    ends: Vec<usize>,
    within_row: bool,
    /// Known from the first row.
    shape: Option<Shape>,
}

#[derive(Clone, Copy)]
struct Shape {
    width: usize,
    column: usize,
}

impl Delimited {
    pub(super) fn new(format: Format, options: &Options) -> Self {
        let separator = options.separator.unwrap_or(if format == Format::Csv { b',' } else { b'\t' });
        let quoting = options.quotes.unwrap_or(format == Format::Csv);
        let parser =
            ReaderBuilder::new().delimiter(separator).quoting(quoting).terminator(Terminator::Any(b'\n')).build();
        let (written, fields, ends) = Default::default();
        Self { parser, separator, quoting, written, fields, ends, within_row: false, shape: None }
    }

    pub(super) fn is_within_row(&self) -> bool {
        self.within_row
    }

    /// The column's cell, if the line ends a row of data.
    pub(super) fn cell(&mut self, line: &str, options: &Options) -> Result<Option<&str>> {
        // In a table of one column, a blank line is an empty cell, and may have a partner in another file.
        let empty_row = self.shape.is_some_and(|shape| shape.width == 1).then_some("");
        if !self.within_row && is_blank(line) {
            return Ok(empty_row);
        }
        self.parse(line)?;
        if self.within_row {
            return Ok(None);
        }
        let text = str::from_utf8(&self.fields)?;
        if is_blank(text) {
            return Ok(empty_row);
        }
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        let fields = Vec::from_iter(starts.zip(&self.ends).map(|(start, &end)| &text[start..end]));
        let is_first = self.shape.is_none();
        if is_first {
            self.check_separator(&fields, options)?;
        }
        let numbered = if let Some(Column::Numbered(number)) = options.column { Some(number - 1) } else { None };
        self.check_quotes(&fields, self.shape.map(|shape| shape.column).or(numbered), options)?;
        let shape = match self.shape {
            Some(shape) => shape,
            None => *self.shape.insert(Shape { width: fields.len(), column: find(&fields, options.column.as_ref())? }),
        };
        ensure!(
            fields.len() == shape.width,
            "the number of fields is {}, but {} in the first row: look for a missing {2}, or one within a field{3}; {SKIP_CURE}",
            fields.len(),
            shape.width,
            SEPARATORS.iter().find(|(_, byte)| *byte == self.separator).map_or("separator", |(name, _)| name),
            if self.quoting { " that is not in quotes" } else { "; if fields are in quotes, add `#quotes=yes`" }
        );
        Ok((!is_first || numbered.is_some()).then_some(fields[shape.column]))
    }

    fn parse(&mut self, line: &str) -> Result<()> {
        if !self.within_row {
            self.written.clear();
            self.fields.clear();
            self.ends.clear();
        }
        let (start, filled, ended) = (self.written.len(), self.fields.len(), self.ends.len());
        ensure!(
            start + line.len() <= MAX_LINE_BYTES,
            "a quote is still open after the limit of {} MiB for a row: {QUOTE_CURE}",
            MAX_LINE_BYTES >> 20
        );
        self.written.extend([line, "\n"]);
        let input = &self.written.as_bytes()[start..];
        self.fields.resize(filled + input.len() + 1, 0);
        self.ends.resize(ended + memchr_iter(self.separator, input).count() + 2, 0);
        let (outcome, _, bytes, ends) =
            self.parser.read_record(input, &mut self.fields[filled..], &mut self.ends[ended..]);
        self.fields.truncate(filled + bytes);
        self.ends.truncate(ended + ends);
        self.within_row = outcome != ReadRecordResult::Record;
        Ok(())
    }

    /// With the wrong separator, each row would pass for one field.
    fn check_separator(&self, first_row: &[&str], options: &Options) -> Result<()> {
        let for_excel = self.written.starts_with("sep=") && self.written.len() == "sep=;\n".len();
        ensure!(!for_excel, "this line tells Excel the separator: add `#skip=1`, and `#separator=` with its name");
        let ([only], None) = (first_row, options.separator) else { return Ok(()) };
        let mut others = SEPARATORS.iter().filter(|(_, byte)| *byte != self.separator);
        if let Some((name, _)) = others.find(|(_, byte)| only.as_bytes().contains(byte)) {
            bail!(
                "the first row is the one field {}: if a {name} separates the fields, add `#separator={name}` to the \
                 file's name; {SKIP_CURE}; for a single column, name the file's own `#separator=`",
                listed([only])
            );
        }
        Ok(())
    }

    /// Holds the fields against the row as it is written. `wanted` is None for a header, all of which matters.
    fn check_quotes(&self, fields: &[&str], wanted: Option<usize>, options: &Options) -> Result<()> {
        if options.quotes == Some(false) || !self.written.contains('"') {
            return Ok(());
        }
        let mut rest = self.written.as_str();
        for (at, field) in fields.iter().enumerate() {
            let mut length = field.len();
            if self.quoting && rest.starts_with('"') {
                let quoted = format!("\"{}\"", field.replace('"', "\"\""));
                ensure!(rest.starts_with(&quoted), "field {} goes on after its closing quote: {QUOTE_CURE}", at + 1);
                length = quoted.len();
            } else if wanted.is_none_or(|wanted| wanted == at) && looks_quoted(field.trim()) {
                ensure!(!self.quoting, "field {} has a space before its opening quote: remove the space", at + 1);
                bail!(
                    "field {} is in quotes, which may or may not be part of its text: add `#quotes=no` to the file's \
                     name if they are, or `#quotes=yes` if a spreadsheet or a CSV library wrote the file",
                    at + 1
                );
            }
            rest = rest.get(length + 1..).unwrap_or_default();
        }
        Ok(())
    }
}

/// Whether a writer of CSV could have made it. `"No," he said.` and `"a" or "b"` are surely text.
fn looks_quoted(field: &str) -> bool {
    let inside = field.strip_prefix('"').and_then(|field| field.strip_suffix('"'));
    inside.is_some_and(|inside| !inside.replace("\"\"", "").contains('"'))
}

/// A name is matched in any case, unless only case tells two columns apart.
fn find(first_row: &[&str], column: Option<&Column>) -> Result<usize> {
    let found = listed(first_row);
    let name = match column {
        Some(Column::Numbered(number)) if *number <= first_row.len() => return Ok(number - 1),
        Some(Column::Numbered(number)) => bail!("there is no column {number}; the first row is {found}: {SKIP_CURE}"),
        Some(Column::Named(name)) => composed(name.trim()),
        None => bail!(
            "no column is named; the first row is {found}: add `#NAME` to the file's name if that is a header, \
             `#NUMBER` (from 1) if it is data, or `#format=text` for whole lines"
        ),
    };
    let matching = |fold: fn(&str) -> String| {
        Vec::from_iter((0..first_row.len()).filter(|&at| fold(&composed(first_row[at].trim())) == fold(&name)))
    };
    match (&matching(str::to_owned)[..], &matching(str::to_lowercase)[..]) {
        ([at], _) | ([], [at]) => Ok(*at),
        (_, []) => bail!(
            "there is no column `{name}`; the first row is {found}: name one of those, or give a number from 1 if \
             there is no header; {SKIP_CURE}"
        ),
        (_, [first, ..]) => {
            bail!("several columns are called `{name}`: give its number, as in `#{}#skip=1`", first + 1)
        }
    }
}

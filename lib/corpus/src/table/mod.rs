//! One column of a table, as if it were a plain file.

mod delimited;
mod json;

use anyhow::{Context, Result, bail, ensure};

use self::delimited::Delimited;
use crate::options::{Breaks, Format, Options};
use crate::read::{MAX_LINE_BYTES, Passage, Passages};

const LINE_ENDS: [char; 2] = ['\n', '\r'];

/// The passages of the column's cells, a line for each row. Those before a fault are given first.
pub(crate) fn column_of(mut passages: Passages, file: String, format: Format, options: Options) -> Passages {
    let rows = (format != Format::Jsonl).then(|| Delimited::new(format, &options));
    let mut table = Table { file, options, rows, row_line: 1, next_line: 1 };
    let mut ended = false;
    let pieces = std::iter::from_fn(move || {
        let passage = if ended { return None } else { passages.next() };
        ended = passage.is_none();
        Some(match passage {
            Some(Ok(passage)) => table.cells(passage),
            Some(Err(error)) => vec![Err(error)],
            None => Vec::from_iter(table.finish().err().map(Err)),
        })
    });
    Box::new(pieces.flatten())
}

struct Table {
    file: String,
    options: Options,
    /// None for JSON Lines.
    rows: Option<Delimited>,
    /// Where in the file the latest row began.
    row_line: u64,
    /// Of the column.
    next_line: u64,
}

impl Table {
    fn cells(&mut self, mut passage: Passage) -> Vec<Result<Passage>> {
        // Spreadsheets still offer to end rows in CR alone.
        if passage.first_line == 1 && passage.bytes.len() <= MAX_LINE_BYTES && !passage.bytes.contains(&b'\n') {
            passage.bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        let (first_line, mut cells) = (self.next_line, String::new());
        let outcome = (passage.first_line..).zip(passage.written_lines()).try_for_each(|(number, line)| {
            if number <= self.options.skip {
                return line.map(drop);
            }
            if !self.is_within_row() {
                self.row_line = number;
            }
            self.push_cell(line?, &mut cells).with_context(|| self.place())
        });
        let cells = Passage { file: passage.file, first_line, bytes: cells.into_bytes() };
        [Ok(cells)].into_iter().chain(outcome.err().map(Err)).collect()
    }

    fn push_cell(&mut self, line: &str, cells: &mut String) -> Result<()> {
        let cell = match &mut self.rows {
            Some(rows) => rows.cell(line, &self.options)?.map(Into::into),
            None => json::cell(line, self.options.column.as_ref())?.map(std::borrow::Cow::from),
        };
        let Some(cell) = cell.as_deref().map(str::trim) else { return Ok(()) };
        // As a first line, it would be blamed on the file's encoding.
        ensure!(self.next_line > 1 || !cell.contains('\0'), "the text holds a NUL character: remove it");
        let mut push = |line: &str| {
            cells.extend([line, "\n"]);
            self.next_line += 1;
        };
        let pieces = cell.split(LINE_ENDS).map(str::trim).filter(|piece| !piece.is_empty());
        match self.options.breaks {
            _ if memchr::memchr2(b'\n', b'\r', cell.as_bytes()).is_none() => push(cell),
            Some(Breaks::Space) => push(&Vec::from_iter(pieces).join(" ")),
            Some(Breaks::Split) => pieces.for_each(push),
            None => bail!(
                "the text holds a line break, so it may be one sentence or several: add `#breaks=space` to the file's \
                 name to join its lines, or `#breaks=split` to read each by itself"
            ),
        }
        Ok(())
    }

    fn is_within_row(&self) -> bool {
        self.rows.as_ref().is_some_and(Delimited::is_within_row)
    }

    fn finish(&self) -> Result<()> {
        if self.is_within_row() {
            bail!("{}: a quote is opened and never closed: {}", self.place(), delimited::QUOTE_CURE);
        }
        Ok(())
    }

    fn place(&self) -> String {
        format!("{}, line {}", self.file, self.row_line)
    }
}

/// A few of the names, each cut short, for a message.
fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const MOST: usize = 12;
    let shown = |name: &str| match name.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &name[..end]),
        None => format!("{name:?}"),
    };
    let mut names = Vec::from_iter(names.into_iter().take(MOST + 1).map(|name| shown(name.as_ref())));
    if let Some(more) = names.get_mut(MOST) {
        *more = "…".into();
    }
    names.join(", ")
}

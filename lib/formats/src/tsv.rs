//! A sentence and its translations on each line, with tabs between them and no quoting.

use anyhow::{Result, bail, ensure};
use patois_corpus::is_blank;

use crate::corpus::{Corpus, Row, cell_of_text, text_of_cell};

pub(crate) fn read(name: &str, lines: &[String]) -> Result<Corpus> {
    let lines = Vec::from_iter(lines.iter().zip(1..).filter(|(line, _)| !is_blank(line)));
    let columns = lines.iter().map(|(line, _)| line.trim_end().split('\t').count()).max().unwrap_or(2);
    ensure!(columns > 1, "{name} has no tabs: put one between translations, or add --from text");
    let fields = || lines.iter().flat_map(|(line, number)| line.trim().split('\t').map(move |field| (field, number)));
    let all_quoted = fields().all(|(field, _)| within_quotes(field).is_some());
    let is_escaped = |text: &str| text.contains('"') && !text.replace("\"\"", "").contains('"');
    if let Some((_, number)) = fields().find(|(field, _)| all_quoted || within_quotes(field).is_some_and(is_escaped)) {
        bail!("{name}, line {number}: the text is quoted as a spreadsheet does it: save it without quoting");
    }
    let mut rows = Vec::new();
    for (line, number) in &lines {
        let row = Row::from_iter(line.split('\t').take(columns).map(|field| cell_of_text(field.trim().into())));
        ensure!(
            row.len() == columns,
            "{name}, line {number} has {} columns, and line {} has {columns}: put one tab between translations",
            row.len(),
            lines.iter().find(|(line, _)| line.split('\t').count() >= columns).map_or(0, |(_, number)| *number)
        );
        rows.push(row);
    }
    Ok(Corpus { languages: vec![None; columns], rows })
}

fn within_quotes(field: &str) -> Option<&str> {
    field.strip_prefix('"')?.strip_suffix('"')
}

pub(crate) fn write(rows: &[Row]) -> String {
    let fields = |row: &Row| Vec::from_iter(row.iter().map(|cell| text_of_cell(cell).replace('\t', " ")));
    rows.iter().map(|row| fields(row).join("\t") + "\n").collect()
}

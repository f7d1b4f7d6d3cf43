//! The files that a corpus becomes.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use patois_corpus::write_atomically;

use crate::corpus::{Corpus, Row, text_of_cell};
use crate::input::ROW_COMMENT;
use crate::sentence::Sentence;
use crate::{links, tei, tmx, tsv};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    Tsv,
    Tmx,
    Tei,
    Conllu,
    /// The ids that a link file joins, without their text.
    Links,
}

impl Format {
    /// What a file of this name holds. Any other name is a folder's.
    pub fn of_file(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_lowercase().as_str() {
            "txt" => Self::Text,
            "tsv" => Self::Tsv,
            "tmx" => Self::Tmx,
            "xml" => Self::Tei,
            "conllu" => Self::Conllu,
            _ => return None,
        })
    }
}

pub struct OutputFile {
    pub name: String,
    pub content: String,
}

pub(crate) fn render(corpus: &Corpus, part: &str, format: Format) -> Result<Vec<OutputFile>> {
    let (names, rows) = (corpus.names(), &corpus.rows);
    let file = |ending: &str, content| OutputFile { name: format!("{part}.{ending}"), content };
    let languages = names.iter().enumerate();
    Ok(match format {
        Format::Text => {
            let text = |column: usize| rows.iter().map(|row| text_of_cell(&row[column]) + "\n").collect();
            languages.map(|(column, name)| file(name, text(column))).collect()
        }
        Format::Tsv => vec![file("tsv", tsv::write(rows))],
        Format::Tmx => vec![file("tmx", tmx::write(corpus)?)],
        Format::Conllu => {
            let files = languages.map(|(column, name)| Ok(file(&format!("{name}.conllu"), conllu(rows, column)?)));
            files.collect::<Result<_>>()?
        }
        Format::Tei => {
            let mut files = Vec::new();
            for (column, name) in languages {
                let (language, cells) = (corpus.languages[column].as_deref(), rows.iter().map(|row| &row[column]));
                let text = file(&format!("{name}.xml"), tei::write(&format!("{part}.{name}"), language, cells)?);
                if let Some(OutputFile { name: first, .. }) = files.first() {
                    let links = links::write(rows, column, first, &text.name)?;
                    files.push(file(&format!("{}-{name}.xces", names[0]), links));
                }
                files.push(text);
            }
            files
        }
        Format::Links => unreachable!("links are written before any text is read"),
    })
}

fn conllu(rows: &[Row], column: usize) -> Result<String> {
    let mut out = String::new();
    let passages = rows.iter().zip(1..).flat_map(|(row, at)| row[column].iter().map(move |passage| (passage, row, at)));
    for ((passage, row, at), number) in passages.zip(1..) {
        let mut sentence = passage.analysis.as_deref().cloned().unwrap_or_else(|| Sentence::tokenize(&passage.text));
        if sentence.comment("sent_id").is_none() {
            sentence.comments.push(format!("# sent_id = {number}"));
        }
        if row.len() > 1 {
            sentence.comments.retain(|comment| !comment.starts_with(&format!("# {ROW_COMMENT} =")));
            sentence.comments.push(format!("# {ROW_COMMENT} = {at}"));
        }
        if sentence.comment("text").is_none() {
            sentence.comments.push(format!("# text = {}", sentence.text()));
        }
        write!(out, "{sentence}")?;
    }
    Ok(out)
}

/// Writes nothing if a file would be replaced by a different one, unless that is asked for.
pub fn save(files: &[(PathBuf, &str)], overwrite: bool) -> Result<()> {
    for (path, content) in files.iter().filter(|(path, _)| !overwrite && path.exists()) {
        let is_same = fs::read(path).is_ok_and(|old| old == content.as_bytes());
        ensure!(is_same, "{} exists: choose another --out, or add --overwrite", path.display());
    }
    files.iter().try_for_each(|(path, content)| write_atomically(path, |file| Ok(file.write_all(content.as_bytes())?)))
}

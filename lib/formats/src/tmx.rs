//! Translation memories.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};

use crate::corpus::{Corpus, Row, cell_of_text, parse_language, text_of_cell};
use crate::xml::{XmlFile, escaped};

/// These hold the formatting codes of the document that was translated.
const CODES: [&str; 5] = ["bpt", "ept", "it", "ph", "ut"];
const MAX_LANGUAGES: usize = 500;

pub(crate) fn read(file: &XmlFile) -> Result<Corpus> {
    let (mut parser, mut languages, mut rows) = (file.parse(), Vec::<String>::new(), Vec::new());
    let mut source = None;
    while let Some(element) = parser.element()? {
        if element.name == "header" {
            source = element.attribute("srclang").map(str::to_lowercase);
        }
        if element.name != "tu" {
            continue;
        }
        let (mut row, mut alternatives) = (Row::new(), Vec::new());
        for variant in parser.whole(element)?.elements().filter(|child| child.name == "tuv") {
            let fault = |cause: &str| file.fault(variant.offset, cause);
            let language = variant.attribute("lang").ok_or_else(|| fault("a <tuv> has no language: add xml:lang"))?;
            let language = parse_language(&language.to_lowercase()).map_err(|error| fault(&error.to_string()))?;
            let segment = variant.elements().find(|child| child.name == "seg");
            let segment = segment.ok_or_else(|| fault("a <tuv> has no <seg>: put its text in one"))?;
            let column = languages.iter().position(|known| *known == language).unwrap_or(languages.len());
            ensure!(
                column < MAX_LANGUAGES,
                fault(&format!("there are over {MAX_LANGUAGES} languages: split the file"))
            );
            if column == languages.len() {
                languages.push(language);
            }
            row.resize(row.len().max(column + 1), Vec::new());
            let cell = cell_of_text(segment.text(&CODES));
            if row[column].is_empty() { row[column] = cell } else { alternatives.push((column, cell)) }
        }
        rows.push(row.clone());
        // A second translation into the same language makes a second row.
        for (column, cell) in alternatives {
            row[column] = cell;
            rows.push(row.clone());
        }
    }
    let first = languages.iter().position(|language| Some(language) == source.as_ref()).unwrap_or(0);
    ensure!(!languages.is_empty(), "{} holds no translation units", file.name);
    languages[..=first].rotate_right(1);
    for row in &mut rows {
        row.resize(languages.len(), Vec::new());
        row[..=first].rotate_right(1);
    }
    Ok(Corpus { languages: languages.into_iter().map(Some).collect(), rows })
}

pub(crate) fn write(corpus: &Corpus) -> Result<String> {
    let languages: Option<Vec<&str>> = corpus.languages.iter().map(Option::as_deref).collect();
    let languages = languages.context("TMX needs the text's languages: name them, as in --languages en,mk")?;
    let mut out = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<tmx version=\"1.4\">\n<header creationtool=\"Patois\" \
         creationtoolversion=\"{}\" segtype=\"sentence\" o-tmf=\"Patois\" adminlang=\"en\" srclang=\"{}\" \
         datatype=\"plaintext\"/>\n<body>\n",
        env!("CARGO_PKG_VERSION"),
        languages[0]
    );
    for (row, number) in corpus.rows.iter().zip(1..) {
        out += "<tu>\n";
        for (cell, language) in row.iter().zip(&languages).filter(|(cell, _)| !cell.is_empty()) {
            let text = text_of_cell(cell);
            let text = escaped(&text).with_context(|| format!("{language}, row {number}"))?;
            writeln!(out, "  <tuv xml:lang=\"{language}\"><seg>{text}</seg></tuv>")?;
        }
        out += "</tu>\n";
    }
    Ok(out + "</body>\n</tmx>\n")
}

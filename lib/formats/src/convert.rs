//! From files in one format to files in others.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use crate::corpus::{Corpus, HoldOut, Row};
use crate::input::{Input, Kind, Sources};
use crate::output::{Format, OutputFile, render};

pub struct Conversion {
    pub inputs: Vec<Input>,
    pub from: Option<Kind>,
    /// Of the inputs that are not XML, which declares its own.
    pub encoding: Option<String>,
    pub to: Vec<Format>,
    /// Those to keep; empty keeps all.
    pub languages: Vec<String>,
    /// Where a link file's documents lie, if not beside it.
    pub documents: Option<PathBuf>,
    pub hold_out: Option<HoldOut>,
    /// The one part to write.
    pub only: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Converted {
    #[serde(skip)]
    pub files: Vec<OutputFile>,
    pub languages: Vec<String>,
    pub parts: Vec<Part>,
    /// Rows left out since they are blank, or lack a language.
    pub untranslated: usize,
    /// Training rows left out since they recur in a held-out part.
    pub repeated: usize,
    /// Passages left out since they lie outside a text's marked sentences.
    pub outside_sentences: usize,
}

#[derive(Serialize)]
pub struct Part {
    pub name: String,
    pub rows: usize,
}

impl Conversion {
    pub fn run(&self) -> Result<Converted> {
        let sources = Sources::read(&self.inputs, self.from, &self.encoding)?;
        if self.to.contains(&Format::Links) {
            let alone = self.to.len() == 1 && self.hold_out.is_none() && self.languages.is_empty();
            ensure!(alone, "--to links goes with no other format, --hold-out or --languages");
            let links = sources.links.context("--to links needs a link file: cesAlign, or TEI's <linkGrp>")?;
            let files = vec![OutputFile { name: "links.tsv".into(), content: links.table() }];
            let parts = vec![Part { name: "links".into(), rows: links.len() }];
            return Ok(Converted { files, parts, ..Converted::default() });
        }
        let (mut corpus, outside_sentences) = sources.join(self.documents.as_deref())?;
        // One side of a pair is chosen after the split, so that its parts are the pairs' parts.
        let choose_last = self.languages.len() == 1 && corpus.languages.len() == 2 && self.hold_out.is_some();
        if !choose_last && !self.languages.is_empty() {
            corpus.select(&self.languages)?;
        }
        let names = corpus.names();
        if let Some(twice) = (1..names.len()).find(|&at| names[..at].contains(&names[at])) {
            let cure = "name each file's own, as in en=a.txt mk=b.txt";
            bail!("two texts are in {}, but files that go together are translations: {cure}", names[twice]);
        }
        let untranslated = self.drop_incomplete(&mut corpus)?;
        let (mut parts, repeated) = match &self.hold_out {
            Some(hold_out) => corpus.split(hold_out)?,
            None => (vec![("all".into(), corpus)], 0),
        };
        if let Some(only) = &self.only {
            let all = Vec::from_iter(parts.iter().map(|(name, _)| name.as_str())).join(", ");
            parts.retain(|(name, _)| name == only);
            ensure!(!parts.is_empty(), "there is no part {only}: choose from {all}");
        }
        let mut converted = Converted { untranslated, repeated, outside_sentences, ..Converted::default() };
        for (name, mut corpus) in parts {
            if choose_last {
                corpus.select(&self.languages)?;
            }
            for &format in &self.to {
                converted.files.extend(render(&corpus, &name, format)?);
            }
            converted.languages = corpus.names();
            converted.parts.push(Part { name, rows: corpus.rows.len() });
        }
        Ok(converted)
    }

    /// TMX and TEI can say that a translation is missing; the other formats and held-out parts need whole rows.
    fn drop_incomplete(&self, corpus: &mut Corpus) -> Result<usize> {
        let read = corpus.rows.len();
        corpus.rows.retain(|row| row.iter().any(|cell| !cell.is_empty()));
        let (rows, inputs) = (corpus.rows.len(), self.inputs.iter().map(|input| crate::name(&input.path)));
        ensure!(rows > 0, "there is no text in {}", Vec::from_iter(inputs).join(" or "));
        if self.hold_out.is_none() && self.to.iter().all(|format| matches!(format, Format::Tmx | Format::Tei)) {
            return Ok(read - rows);
        }
        corpus.rows.retain(|row: &Row| row.iter().all(|cell| !cell.is_empty()));
        let (left, names) = (corpus.rows.len(), corpus.names());
        let is_chosen = names.len() <= 2 || !self.languages.is_empty();
        ensure!(
            left > 0 && (left == rows || is_chosen),
            "{left} of {rows} rows have text in all of {}: choose among them with --languages",
            names.join(", ")
        );
        Ok(read - left)
    }
}

//! Tells what each input is, and joins them into one corpus.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use patois_corpus::{Source, open_bytes, read_lines};

use crate::conllu::{Layout, Reader};
use crate::corpus::{Corpus, Passage, Row, cell_of_text, parse_language};
use crate::links::{Given, Links};
use crate::tei::Document;
use crate::xml::{XmlFile, encoding};
use crate::{extension, name, tmx, tsv};

/// The comment by which the sentences of CoNLL-U files keep their rows.
pub(crate) const ROW_COMMENT: &str = "row";

/// `FILE` or `LANGUAGE=FILE`.
#[derive(Clone, Debug)]
pub struct Input {
    pub language: Option<String>,
    pub path: PathBuf,
}

impl FromStr for Input {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = text.split_once('=').filter(|_| !Path::new(text).exists());
        Ok(match named.and_then(|(language, path)| Some((parse_language(language).ok()?, path))) {
            Some((language, path)) => Self { language: Some(language), path: path.into() },
            None => Self { language: None, path: text.into() },
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// TMX, a text or links, as its first elements tell.
    Xml,
    Conllu,
    /// A word and its tag on each line.
    Columns,
    /// A sentence and its translations on each line.
    Tsv,
    Text,
}

#[derive(Default)]
pub(crate) struct Sources {
    pub(crate) links: Option<Links>,
    link_folder: PathBuf,
    documents: Vec<Given>,
    /// Each input but the links, with its name.
    texts: Vec<(String, Corpus)>,
    outside_sentences: usize,
}

impl Sources {
    pub(crate) fn read(inputs: &[Input], kind: Option<Kind>, encoding: &Option<String>) -> Result<Self> {
        let mut sources = Self::default();
        for input in inputs {
            let is_xml = kind.map_or_else(|| looks_like_xml(&input.path), |kind| Ok(kind == Kind::Xml))?;
            let source = Source::from(&input.path).with_encoding(encoding.clone());
            let corpus = if is_xml { sources.read_xml(input)? } else { Some(read_plain(&source, kind)?) };
            let Some(mut corpus) = corpus else { continue };
            if let Some(language) = &input.language {
                let cure = "choose among them with --languages";
                ensure!(corpus.languages.len() == 1, "{} holds several languages: {cure}", name(&input.path));
                corpus.languages = vec![Some(language.clone())];
            }
            sources.texts.push((name(&input.path), corpus));
        }
        Ok(sources)
    }

    /// `None` for links.
    fn read_xml(&mut self, Input { language, path }: &Input) -> Result<Option<Corpus>> {
        let file = XmlFile::open(path)?;
        let mut parser = file.parse();
        let first = [parser.element()?, parser.element()?].map(|element| element.map_or("", |element| element.name));
        if first[0] == "tmx" {
            return tmx::read(&file).map(Some);
        }
        if first.iter().any(|name| matches!(*name, "cesAlign" | "linkList" | "linkGrp")) {
            ensure!(self.links.is_none(), "{} is a second link file: convert one at a time", file.name);
            self.links = Some(Links::read(file)?);
            self.link_folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(".".as_ref()).into();
            return Ok(None);
        }
        let known = matches!(first[0], "TEI" | "TEI.2" | "teiCorpus" | "cesDoc" | "cesAna" | "document" | "text");
        ensure!(known, "{} is <{}>, which is not TEI, XCES, cesAlign or TMX", file.name, first[0]);
        let mut document = Document::read(&file)?;
        document.language = language.clone().or(document.language);
        let (cells, left_out) = document.cells();
        self.outside_sentences += left_out;
        let rows = cells.into_iter().map(|cell| vec![cell]).collect();
        let corpus = Corpus { languages: vec![document.language.clone()], rows };
        self.documents.push(Given { path: path.clone(), document: document.into() });
        Ok(Some(corpus))
    }

    /// Also gives how many passages were left out for lying outside marked sentences.
    pub(crate) fn join(self, document_folder: Option<&Path>) -> Result<(Corpus, usize)> {
        if let Some(links) = &self.links {
            ensure!(self.texts.len() == self.documents.len(), "a link file goes only with texts in TEI or XCES");
            return Ok((links.resolve(&self.documents, document_folder.unwrap_or(&self.link_folder))?, 0));
        }
        let mut texts = self.texts.into_iter();
        let Some((first_name, mut joined)) = texts.next() else { bail!("there is nothing to convert") };
        for (name, corpus) in texts {
            let (ours, theirs) = (joined.rows.len(), corpus.rows.len());
            let written = |rows: &[Row]| rows.iter().rposition(|row| row.iter().any(|cell| !cell.is_empty()));
            // Editors leave blank lines at the end of either file.
            ensure!(
                written(&joined.rows).max(written(&corpus.rows)).is_none_or(|last| last < ours.min(theirs)),
                "{first_name} has {ours} sentences and {name} has {theirs}: files that are converted together must \
                 translate each other line by line, or come with their link file"
            );
            joined.rows.truncate(theirs);
            joined.rows.iter_mut().zip(corpus.rows).for_each(|(row, more)| row.extend(more));
            joined.languages.extend(corpus.languages);
        }
        Ok((joined, self.outside_sentences))
    }
}

/// A pipe can be read only once, so only a file is looked into.
fn looks_like_xml(path: &Path) -> Result<bool> {
    let is_named_so = matches!(extension(path).as_str(), "xml" | "tmx" | "xces" | "tei");
    if is_named_so || !path.is_file() {
        return Ok(is_named_so);
    }
    let mut start = Vec::new();
    // The reader proper explains a damaged file.
    let _ = open_bytes(path)?.take(256).read_to_end(&mut start);
    Ok(encoding(&start).map_or(true, |(encoding, _)| begins_as_xml(&encoding.decode(&start).0)))
}

fn begins_as_xml(text: &str) -> bool {
    ["<?xml", "<!DOCTYPE", "<tmx", "<TEI", "<ces", "<link"].iter().any(|start| text.trim_start().starts_with(start))
}

fn read_plain(source: &Source, kind: Option<Kind>) -> Result<Corpus> {
    let path = &source.path;
    let lines: Vec<String> = match kind {
        Some(Kind::Conllu) => return read_tagged(path, Reader::open(source, Some(Layout::Conllu))?),
        Some(Kind::Columns) => return read_tagged(path, Reader::open(source, Some(Layout::Columns))?),
        Some(_) => read_lines(source.clone().whole_lines())?.collect::<Result<_>>()?,
        None => match Reader::open(source, None)? {
            reader if reader.holds_tags() => return read_tagged(path, reader),
            reader => reader.into_lines().collect::<Result<_>>()?,
        },
    };
    let is_xml = kind.is_none() && lines.first().is_some_and(|line| begins_as_xml(line));
    ensure!(!is_xml, "{} is XML in a pipe: add --from xml", name(path));
    if kind.map_or(extension(path) == "tsv", |kind| kind == Kind::Tsv) {
        return tsv::read(&name(path), &lines);
    }
    let rows = lines.into_iter().map(|line| vec![cell_of_text(line)]).collect();
    Ok(Corpus { languages: vec![language_of_name(path)], rows })
}

/// `train.en` and `train.en.conllu` are in `en`.
fn language_of_name(path: &Path) -> Option<String> {
    let name = crate::plain_name(path);
    let (_, last) = name.trim_end_matches(".txt").trim_end_matches(".conllu").rsplit_once('.')?;
    let code = last.split('-').next()?;
    let is_code = (2..=3).contains(&code.len()) && code.bytes().all(|letter| letter.is_ascii_lowercase());
    parse_language(last).ok().filter(|_| is_code && !["src", "trg", "tgt", "tsv", "csv", "tok", "out"].contains(&code))
}

fn read_tagged(path: &Path, reader: Reader) -> Result<Corpus> {
    let (mut rows, mut last_row) = (Vec::<Row>::new(), None);
    for sentence in reader {
        let sentence = sentence?;
        let row = sentence.comment(ROW_COMMENT).map(String::from);
        let passage = Rc::new(Passage { text: sentence.text(), analysis: Some(sentence.into()) });
        match rows.last_mut() {
            _ if passage.text.is_empty() => continue,
            Some(last) if row.is_some() && row == last_row => last[0].push(passage),
            _ => rows.push(vec![vec![passage]]),
        }
        last_row = row;
    }
    Ok(Corpus { languages: vec![language_of_name(path)], rows })
}

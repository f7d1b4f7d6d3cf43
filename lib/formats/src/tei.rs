//! A text in TEI P5 or XCES.

use std::fmt::Write;
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use crate::annotation::{NOT_READ, read_word, write_word};
use crate::corpus::{Cell, Passage, parse_language};
use crate::sentence::{NO_SPACE, Sentence, Word};
use crate::xml::{Element, Node, Parser, XmlFile, escaped, one_line};

const NOT_TEXT: [&str; 9] = ["teiHeader", "cesHeader", "meta", "fw", "fLib", "fvLib", "facsimile", "standOff", "index"];
/// A passage ends where one of these begins or ends.
const BLOCKS: [&str; 26] = [
    "ab",
    "back",
    "body",
    "byline",
    "cell",
    "closer",
    "dateline",
    "div",
    "docAuthor",
    "docDate",
    "front",
    "head",
    "item",
    "l",
    "label",
    "lg",
    "opener",
    "p",
    "s",
    "salute",
    "signed",
    "speaker",
    "text",
    "titlePart",
    "trailer",
    "u",
];

#[derive(Default)]
pub(crate) struct Document {
    pub(crate) language: Option<String>,
    passages: Vec<Rc<Passage>>,
    /// For each `<s>`, its passage. An empty one has none, but keeps its row.
    sentences: Vec<Option<usize>>,
    /// `None` for an id that several elements have.
    ids: FxHashMap<String, Option<Range<usize>>>,
}

impl Document {
    pub(crate) fn read(file: &XmlFile) -> Result<Self> {
        let mut reader = Reader::default();
        reader.children(&mut file.parse())?;
        reader.end_passage(None);
        Ok(reader.document)
    }

    pub(crate) fn has(&self, id: &str) -> bool {
        self.ids.contains_key(id)
    }

    /// The passages within the element.
    pub(crate) fn find(&self, id: &str) -> Result<&[Rc<Passage>]> {
        let found = self.ids.get(id).with_context(|| format!("no sentence or paragraph has the id {id:?}"))?;
        Ok(&self.passages[found.clone().with_context(|| format!("several elements have the id {id:?}"))?])
    }

    /// Its sentences if it marks them, and how many other passages that leaves out; otherwise all its passages.
    pub(crate) fn cells(&self) -> (Vec<Cell>, usize) {
        let cell = |at: usize| vec![self.passages[at].clone()];
        match self.sentences.len() {
            0 => ((0..self.passages.len()).map(cell).collect(), 0),
            _ => {
                let cells = self.sentences.iter().map(|at| at.map(cell).unwrap_or_default());
                (cells.collect(), self.passages.len() - self.sentences.iter().flatten().count())
            }
        }
    }
}

#[derive(Default)]
struct Reader {
    document: Document,
    in_sentence: bool,
    /// Of the passage so far, and the text since the last of them.
    words: Vec<Word>,
    text: String,
    /// A line break within a word swallows the space around it.
    mid_word: bool,
}

impl Reader {
    fn children(&mut self, parser: &mut Parser) -> Result<()> {
        while let Some(node) = parser.child()? {
            match node {
                Node::Text(text) => self.add_text(&text),
                Node::Element(element) => self.element(element, parser)?,
            }
        }
        Ok(())
    }

    fn element<'a>(&mut self, element: Element<'a>, parser: &mut Parser<'a>) -> Result<()> {
        let name = element.name;
        let is_whole = matches!(name, "TEI" | "teiCorpus" | "text" | "body" | "cesDoc" | "cesAna" | "document");
        if let Some(language) = element.attribute("lang").filter(|_| is_whole && self.document.passages.is_empty()) {
            let language = parse_language(language).map_err(|error| parser.file.fault(element.offset, error))?;
            self.document.language = Some(language);
        }
        if matches!(name, "w" | "pc" | "c" | "tok" | "choice" | "lb" | "pb") || is_skipped(name) {
            self.inline(&parser.whole(element)?);
            return Ok(());
        }
        let id = element.attribute("id");
        let is_block = BLOCKS.contains(&name) || (name == "seg" && id.is_some());
        if self.in_sentence || !is_block {
            return self.children(parser);
        }
        self.end_passage(None);
        let first = self.document.passages.len();
        self.in_sentence = name == "s";
        self.children(parser)?;
        self.end_passage(id);
        self.in_sentence = false;
        if let Some(id) = id {
            let range = Some(first..self.document.passages.len());
            self.document.ids.entry(id.into()).and_modify(|range| *range = None).or_insert(range);
        }
        Ok(())
    }

    fn inline(&mut self, element: &Element) {
        match element.name {
            name if is_skipped(name) => {}
            "lb" | "pb" if element.attribute("break") == Some("no") => {
                self.text.truncate(self.text.trim_end().len());
                self.mid_word = true;
            }
            "lb" => self.add_text(" "),
            "choice" => {
                let edited = element.elements().find(|choice| matches!(choice.name, "corr" | "reg" | "expan"));
                edited.or(element.elements().next()).into_iter().for_each(|choice| self.inline(choice));
            }
            // In XCES, a <c> with elements in it is a chunk.
            name if matches!(name, "w" | "pc" | "tok") || (name == "c" && element.elements().next().is_none()) => {
                let Some(word) = read_word(element) else { return self.add_text(" ") };
                self.text_to_words();
                let joins = matches!(element.attribute("join"), Some("left" | "both"));
                if let Some(last) = self.words.last_mut().filter(|last| joins && last.space_after()) {
                    last.remark(NO_SPACE);
                }
                self.words.push(word);
            }
            _ => element.children.iter().for_each(|child| match child {
                Node::Text(text) => self.add_text(text),
                Node::Element(child) => self.inline(child),
            }),
        }
    }

    fn add_text(&mut self, text: &str) {
        let text = if self.mid_word { text.trim_start() } else { text };
        self.mid_word &= text.is_empty();
        self.text += text;
    }

    fn text_to_words(&mut self) {
        if !self.text.trim().is_empty() {
            self.words.extend(Sentence::tokenize(&one_line(&self.text)).words);
        }
        self.text.clear();
    }

    fn end_passage(&mut self, id: Option<&str>) {
        let passage = if self.words.is_empty() {
            Passage { text: one_line(&std::mem::take(&mut self.text)), analysis: None }
        } else {
            self.text_to_words();
            let comments = Vec::from_iter(id.map(|id| format!("# sent_id = {}", one_line(id))));
            let sentence = Sentence { comments, words: std::mem::take(&mut self.words), ..Sentence::default() };
            Passage { text: sentence.text(), analysis: Some(sentence.into()) }
        };
        let place = (!passage.text.trim().is_empty()).then_some(self.document.passages.len());
        self.document.sentences.extend(self.in_sentence.then_some(place));
        if place.is_some() {
            self.document.passages.push(passage.into());
        }
    }
}

fn is_skipped(name: &str) -> bool {
    NOT_TEXT.contains(&name) || NOT_READ.contains(&name)
}

/// The sentences get the ids `s1`, `s2` and so on.
pub(crate) fn write<'a>(title: &str, language: Option<&str>, cells: impl Iterator<Item = &'a Cell>) -> Result<String> {
    let language = language.map(|language| format!(" xml:lang=\"{language}\"")).unwrap_or_default();
    let mut out = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<TEI xmlns=\"http://www.tei-c.org/ns/1.0\">\n<teiHeader><fileDesc>\n  \
         <titleStmt><title>{title}</title></titleStmt>\n  <publicationStmt><p>Unpublished.</p></publicationStmt>\n  \
         <sourceDesc><p>Converted by Patois.</p></sourceDesc>\n</fileDesc></teiHeader>\n<text{language}><body><p>\n"
    );
    let passages = cells.zip(1..).flat_map(|(cell, row)| cell.iter().map(move |passage| (passage, row)));
    for ((passage, row), number) in passages.zip(1..) {
        write!(out, "<s xml:id=\"s{number}\">")?;
        let written = match &passage.analysis {
            Some(sentence) => sentence.words.iter().try_for_each(|word| write_word(word, &mut out)),
            None => escaped(&passage.text).map(|text| out += &text),
        };
        written.with_context(|| format!("{title}, row {row}"))?;
        out += "</s>\n";
    }
    Ok(out + "</p></body></text>\n</TEI>\n")
}

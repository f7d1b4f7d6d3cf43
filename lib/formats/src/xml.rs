//! Well-formed XML, piece by piece, with the line of every fault.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use patois_corpus::open_bytes;
use quick_xml::Reader;
use quick_xml::errors::IllFormedError;
use quick_xml::events::attributes::Attributes;
use quick_xml::events::{BytesStart, Event};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::entities::{BARE_AMPERSAND, Entities};
use crate::name;

const MAX_BYTES: u64 = 2 << 30;
const MAX_DEPTH: usize = 256;

/// A whole file, unpacked and decoded.
pub(crate) struct XmlFile {
    pub(crate) name: String,
    text: String,
}

impl XmlFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let (name, mut bytes) = (name(path), Vec::new());
        (open_bytes(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| anyhow!("{name}: {error}: the file is truncated or damaged; copy or download it again"))?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "{name} holds more than {} GiB of XML: split it", MAX_BYTES >> 30);
        let (encoding, mark) = encoding(&bytes).with_context(|| format!("{name}, line 1"))?;
        let mut decoder = encoding.new_decoder_without_bom_handling();
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
        let (outcome, _) = decoder.decode_to_string_without_replacement(&bytes[mark..], &mut text, true);
        let file = Self { name, text };
        if outcome != DecoderResult::InputEmpty {
            let cure = "name its encoding in the first line, as in <?xml version=\"1.0\" encoding=\"windows-1252\"?>";
            return Err(file.fault(file.text.len(), format!("the file is not {}: {cure}", encoding.name())));
        }
        Ok(file)
    }

    pub(crate) fn fault(&self, offset: usize, cause: impl Display) -> Error {
        anyhow!("{}, line {}: {cause}", self.name, self.line(offset))
    }

    fn line(&self, offset: usize) -> usize {
        let end = if self.text.contains('\n') { b'\n' } else { b'\r' };
        self.text.bytes().take(offset).filter(|&byte| byte == end).count() + 1
    }

    pub(crate) fn parse(&self) -> Parser<'_> {
        let mut reader = Reader::from_str(&self.text);
        reader.config_mut().expand_empty_elements = true;
        Parser { file: self, reader, entities: Entities::new(self.text.len()), open: Vec::new(), has_root: false }
    }
}

/// As the XML standard has it: the byte-order mark, else the declaration, else UTF-8. Also gives the mark's length.
pub(crate) fn encoding(bytes: &[u8]) -> Result<(&'static Encoding, usize)> {
    match (Encoding::for_bom(bytes), bytes) {
        (Some(marked), _) => return Ok(marked),
        (_, [b'<', 0, ..]) => return Ok((UTF_16LE, 0)),
        (_, [0, b'<', ..]) => return Ok((UTF_16BE, 0)),
        _ => {}
    }
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]);
    let Ok(Event::Decl(declaration)) = Reader::from_str(start.trim_start()).read_event() else { return Ok((UTF_8, 0)) };
    let Some(label) = declaration.encoding().transpose()? else { return Ok((UTF_8, 0)) };
    let declared = Encoding::for_label_no_replacement(label.as_bytes());
    let declared = declared.with_context(|| format!("the encoding {label:?} is unknown: save the file as UTF-8"))?;
    // A declaration that could be read as bytes is not in UTF-16, whatever it says.
    Ok((declared.output_encoding(), 0))
}

/// Names are without their prefixes.
pub(crate) struct Element<'a> {
    pub(crate) name: &'a str,
    pub(crate) offset: usize,
    attributes: Vec<(&'a str, Cow<'a, str>)>,
    /// Empty until [`Parser::whole`] has read them.
    pub(crate) children: Vec<Node<'a>>,
}

pub(crate) enum Node<'a> {
    Element(Element<'a>),
    Text(Cow<'a, str>),
}

impl<'a> Element<'a> {
    pub(crate) fn attribute(&self, name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|(key, _)| *key == name);
        found.map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
    }

    pub(crate) fn elements(&self) -> impl Iterator<Item = &Element<'a>> {
        self.children.iter().filter_map(|child| if let Node::Element(element) = child { Some(element) } else { None })
    }

    /// On one line, and without the elements that `skip` names.
    pub(crate) fn text(&self, skip: &[&str]) -> String {
        let mut text = String::new();
        self.append_text(skip, &mut text);
        one_line(&text)
    }

    fn append_text(&self, skip: &[&str], out: &mut String) {
        for child in &self.children {
            match child {
                Node::Text(text) => out.push_str(text),
                Node::Element(element) if skip.contains(&element.name) => {}
                Node::Element(element) => element.append_text(skip, out),
            }
        }
    }
}

/// In NFC, with one space for each run of XML's white space.
pub(crate) fn one_line(text: &str) -> String {
    let line = Vec::from_iter(text.split_ascii_whitespace()).join(" ");
    if is_nfc(&line) { line } else { line.nfc().collect() }
}

pub(crate) struct Parser<'a> {
    pub(crate) file: &'a XmlFile,
    reader: Reader<&'a [u8]>,
    entities: Entities<'a>,
    /// The name and offset of each element that has not ended.
    open: Vec<(&'a str, usize)>,
    has_root: bool,
}

impl<'a> Parser<'a> {
    /// The next child of the innermost open element, or `None` at its end. A child that is an element is then open.
    pub(crate) fn child(&mut self) -> Result<Option<Node<'a>>> {
        loop {
            let offset = self.reader.buffer_position() as usize;
            let event = self.reader.read_event().map_err(|error| {
                let cause = match error {
                    quick_xml::Error::IllFormed(IllFormedError::UnclosedReference) => BARE_AMPERSAND.into(),
                    error => error.to_string(),
                };
                self.file.fault(self.reader.error_position() as usize, cause)
            })?;
            let node = match event {
                Event::Start(tag) => self.start(&tag, offset).map(Node::Element),
                Event::Text(text) => Ok(Node::Text(text.into_inner())),
                Event::CData(text) => Ok(Node::Text(text.into_inner())),
                Event::GeneralRef(name) => {
                    let mut text = String::new();
                    self.entities.expand(&name, 0, &mut text).map(|()| Node::Text(text.into()))
                }
                Event::DocType(doctype) => {
                    self.entities.declare(self.in_file(&doctype));
                    continue;
                }
                Event::End(_) => {
                    self.open.pop();
                    return Ok(None);
                }
                Event::Eof => match self.open.last() {
                    Some((name, start)) => {
                        let line = self.file.line(*start);
                        Err(anyhow!("the file ends within the <{name}> of line {line}: it is cut short"))
                    }
                    None if self.has_root => return Ok(None),
                    None => Err(anyhow!("there is no XML element in the file")),
                },
                _ => continue,
            };
            match node.map_err(|error| self.file.fault(offset, error))? {
                Node::Text(text) if self.open.is_empty() => {
                    let blank = text.len() - text.trim_start().len();
                    if blank < text.len() {
                        return Err(self.file.fault(offset + blank, "text stands outside the root element: remove it"));
                    }
                }
                node => return Ok(Some(node)),
            }
        }
    }

    /// The next element at any depth.
    pub(crate) fn element(&mut self) -> Result<Option<Element<'a>>> {
        loop {
            let outside = self.open.is_empty();
            match self.child()? {
                Some(Node::Element(element)) => return Ok(Some(element)),
                None if outside => return Ok(None),
                _ => {}
            }
        }
    }

    /// Reads the children of the element that has just begun.
    pub(crate) fn whole(&mut self, mut element: Element<'a>) -> Result<Element<'a>> {
        while let Some(child) = self.child()? {
            element.children.push(match child {
                Node::Element(child) => Node::Element(self.whole(child)?),
                text => text,
            });
        }
        Ok(element)
    }

    fn start(&mut self, tag: &BytesStart, offset: usize) -> Result<Element<'a>> {
        let name = self.in_file(tag.local_name().into_inner());
        ensure!(name.starts_with(|first: char| first.is_alphabetic() || first == '_'), "a < begins no tag: write &lt;");
        ensure!(self.open.len() < MAX_DEPTH, "elements lie more than {MAX_DEPTH} deep: look for a missing end tag");
        ensure!(!(self.has_root && self.open.is_empty()), "<{name}> is a second root: give each document a file");
        let mut attributes = Vec::new();
        for attribute in Attributes::new(self.in_file(tag), tag.name().into_inner().len()) {
            let attribute = attribute.map_err(|error| anyhow!("an attribute of <{name}> is malformed: {error}"))?;
            let mut value = attribute.value;
            if value.contains('&') {
                let mut unescaped = String::new();
                self.entities.unescape(&value, 0, &mut unescaped)?;
                value = unescaped.into();
            }
            attributes.push((attribute.key.local_name().into_inner(), value));
        }
        self.open.push((name, offset));
        self.has_root = true;
        Ok(Element { name, offset, attributes, children: Vec::new() })
    }

    /// An event lends its text only while it lives, though that text is a part of the file's.
    fn in_file(&self, part: &str) -> &'a str {
        let start = part.as_ptr().addr() - self.file.text.as_ptr().addr();
        &self.file.text[start..start + part.len()]
    }
}

/// For an element's text or an attribute's value.
pub(crate) fn escaped(text: &str) -> Result<Cow<'_, str>> {
    let allowed = |character| matches!(character, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    if let Some(character) = text.chars().find(|&character| !allowed(character)) {
        bail!("XML cannot hold the character U+{:04X}: remove it", character as u32);
    }
    Ok(quick_xml::escape::escape(text))
}

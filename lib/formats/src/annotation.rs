//! The words of TEI and XCES with their lemmas and tags.

use std::fmt::Write;

use anyhow::Result;

use crate::sentence::{NO_SPACE, NONE, Word, is_universal};
use crate::xml::{Element, escaped, one_line};

/// The readings that an editor has rejected, and notes.
pub(crate) const NOT_READ: [&str; 3] = ["del", "note", "rdg"];

/// Of a `<w>`, `<pc>` or `<c>`, or of a `<tok>` that holds one beside its analyses. `None` if it is only space.
pub(crate) fn read_word(element: &Element) -> Option<Word> {
    let inner = element.elements().find(|child| matches!(child.name, "w" | "pc" | "c" | "orth"));
    let token = inner.filter(|_| element.name == "tok").unwrap_or(element);
    let mut word = Word::new(&token.text(&NOT_READ));
    let attribute = |names: &[&str]| names.iter().find_map(|name| token.attribute(name)).map(one_line);
    let (mut lemmas, mut tags) = (Vec::from_iter(attribute(&["lemma", "lem"])), Vec::new());
    tags.extend(token.attribute("ana").into_iter().flat_map(str::split_whitespace).map(tag_of_pointer));
    for analyses in element.elements().filter(|child| child.name == "ana") {
        collect_readings(analyses, &mut lemmas, &mut tags);
    }
    for values in [&mut lemmas, &mut tags] {
        values.retain(|value| !value.is_empty());
    }
    tags.sort();
    tags.dedup();

    let lower = word.form.to_lowercase();
    if let Some(lemma) = lemmas.iter().find(|lemma| lemma.to_lowercase() == lower).or(lemmas.first()) {
        word.lemma = lemma.clone();
        if lemmas.iter().any(|other| other != lemma) {
            word.remark(&format!("Lemmas={}", lemmas.join("/").replace('|', "\\p")));
        }
    }
    if let Some(first) = tags.first() {
        word.xpos = tags.join("/");
        if tags.iter().all(|tag| universal_tag(tag) == universal_tag(first)) {
            word.upos = universal_tag(first).into();
        }
    }
    if let Some(morphology) = attribute(&["msd", "feats"]) {
        let (tag, feats): (Vec<_>, Vec<_>) = morphology.split('|').partition(|feat| feat.starts_with("UPosTag="));
        if let Some((_, tag)) = tag.first().and_then(|tag| tag.split_once('=')).filter(|(_, tag)| !tag.is_empty()) {
            word.upos = tag.into();
        }
        if !feats.is_empty() {
            *(if morphology.contains('=') { &mut word.feats } else { &mut word.xpos }) = feats.join("|");
        }
    }
    word.upos = attribute(&["upos"]).unwrap_or(word.upos);
    match attribute(&["xpos", "pos"]) {
        Some(tag) if word.upos == NONE && is_universal(&tag) => word.upos = tag,
        Some(tag) if word.xpos == NONE => word.xpos = tag,
        _ => {}
    }
    let is_sign = matches!(token.name, "pc" | "c") && !word.form.contains(char::is_alphanumeric);
    if is_sign && word.upos == NONE && word.xpos == NONE {
        // Z is punctuation in MULTEXT-East, whose texts leave it untagged.
        (word.upos, word.xpos, word.lemma) = ("PUNCT".into(), "Z".into(), word.form.clone());
    }
    if matches!(token.attribute("join"), Some("right" | "both")) {
        word.remark(NO_SPACE);
    }
    (!word.form.trim().is_empty()).then_some(word)
}

/// From feature structures, whose alternatives may lie at any depth.
fn collect_readings(element: &Element, lemmas: &mut Vec<String>, tags: &mut Vec<String>) {
    if element.name == "f" && element.attribute("name") == Some("lemma") {
        return lemmas.push(element.text(&[]));
    }
    tags.extend(element.attribute("fVal").or(element.attribute("copyOf")).map(tag_of_pointer));
    element.elements().for_each(|child| collect_readings(child, lemmas, tags));
}

/// `#Ncns` and `mte:Ncns` both point to `Ncns`.
fn tag_of_pointer(pointer: &str) -> String {
    one_line(pointer.rsplit(['#', ':']).next().unwrap_or(pointer))
}

/// From the category and type of a MULTEXT tag. A tag of another shape has none.
fn universal_tag(tag: &str) -> &'static str {
    match tag.as_bytes() {
        [_, rest @ ..] if rest.iter().any(u8::is_ascii_uppercase) => NONE,
        [b'N', b'p', ..] => "PROPN",
        [b'N', ..] => "NOUN",
        [b'V', b'a' | b'o' | b'c', ..] => "AUX",
        [b'V', ..] => "VERB",
        [b'A', ..] => "ADJ",
        [b'P', ..] => "PRON",
        [b'D' | b'T', ..] => "DET",
        [b'R', ..] => "ADV",
        [b'S', ..] => "ADP",
        [b'C', b's', ..] => "SCONJ",
        [b'C', ..] => "CCONJ",
        [b'M', ..] => "NUM",
        [b'Q', ..] => "PART",
        [b'I', ..] => "INTJ",
        [b'Z', ..] => "PUNCT",
        [b'X' | b'Y', ..] => "X",
        _ => NONE,
    }
}

pub(crate) fn write_word(word: &Word, out: &mut String) -> Result<()> {
    let name = if word.upos == "PUNCT" { "pc" } else { "w" };
    let morphology = match (word.upos.as_str(), word.feats.as_str()) {
        (NONE, feats) => feats.into(),
        (upos, NONE) => format!("UPosTag={upos}"),
        (upos, feats) => format!("UPosTag={upos}|{feats}"),
    };
    let (join, space) = if word.space_after() { (NONE, " ") } else { ("right", "") };
    write!(out, "<{name}")?;
    for (key, value) in [("lemma", word.lemma.as_str()), ("pos", &word.xpos), ("msd", &morphology), ("join", join)] {
        if value != NONE {
            write!(out, " {key}=\"{}\"", escaped(value)?)?;
        }
    }
    Ok(write!(out, ">{}</{name}>{space}", escaped(&word.form)?)?)
}

//! The one normal form of text: NFC, with single spaces between words.

use std::borrow::Cow;

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// Unicode white space, and the four ASCII separators at which Python's tools also split words and lines.
fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{1c}'..='\u{1f}')
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_space).filter(|word| !word.is_empty())
}

/// Whether the line is empty or all white space.
pub fn is_blank(line: &str) -> bool {
    line.chars().all(is_space)
}

/// Appends the words of `text` with one space between them, and counts them.
pub(crate) fn push_single_spaced(out: &mut String, text: &str) -> usize {
    let mut count = 0;
    for word in words(text) {
        if count > 0 {
            out.push(' ');
        }
        out.push_str(word);
        count += 1;
    }
    count
}

pub(crate) fn single_spaced(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    push_single_spaced(&mut out, text);
    out
}

pub(crate) fn composed(text: &str) -> Cow<'_, str> {
    // NFC changes nothing below U+0300, whose first byte is 0xCC.
    if text.bytes().max() < Some(0xCC) || is_nfc_quick(text.chars()) == IsNormalized::Yes {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(text.nfc().collect())
    }
}

//! The one normal form of text: NFC, with single spaces between words.

use std::borrow::Cow;
use std::sync::LazyLock;

use unicode_normalization::char::canonical_combining_class;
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

/// The distinct characters of the lines, in order.
pub fn characters(lines: &[String]) -> String {
    let mut seen = vec![false; char::MAX as usize + 1];
    lines.iter().flat_map(|line| line.chars()).for_each(|character| seen[character as usize] = true);
    ('\0'..=char::MAX).filter(|&character| seen[character as usize]).collect()
}

/// Calls `test` on every byte and the one after it, a zero after the last, and counts where it holds. Nearly all the
/// bytes go through vector instructions.
fn count_bytes(text: &str, test: impl Fn(u8, u8) -> bool) -> usize {
    const LANES: usize = 16;
    let count = |bytes: &[u8; LANES + 1], from: u8| {
        let lanes = (0..LANES).map(|at| u8::from(test(bytes[at], bytes[at + 1]) & (at as u8 >= from)));
        usize::from(lanes.fold(0, u8::wrapping_add))
    };
    let Some((&last, _)) = text.as_bytes().split_last() else { return 0 };
    let (mut rest, mut total) = (text.as_bytes(), usize::from(test(last, 0)));
    let Some(tail) = rest.last_chunk() else {
        return total + rest.windows(2).filter(|pair| test(pair[0], pair[1])).count();
    };
    while let Some(head) = rest.first_chunk() {
        total += count(head, 0);
        rest = &rest[LANES..];
    }
    total + count(tail, (LANES + 1 - rest.len()) as u8)
}

/// Of text that is single-spaced and not blank.
pub(crate) fn count_words(text: &str) -> usize {
    1 + count_bytes(text, |byte, _| byte == b' ')
}

fn is_single_spaced(text: &str) -> bool {
    // Every other white space is a control character, or starts with one of the last four bytes.
    let doubtful = |byte: u8, next: u8| {
        (byte < b' ') | ((byte == b' ') & (next <= b' ')) | (byte == 0xC2) | (byte.wrapping_sub(0xE1) < 3)
    };
    let is_sound = || {
        count_bytes(text, |byte, next| (byte == b' ') & (next <= b' ')) == 0
            && !text.chars().any(|character| character != ' ' && is_space(character))
    };
    !text.is_empty() && !text.starts_with(' ') && (count_bytes(text, doubtful) == 0 || is_sound())
}

/// Appends the words of `text` with one space between them, and counts them.
pub(crate) fn push_single_spaced(out: &mut String, text: &str) -> usize {
    if is_single_spaced(text) {
        out.push_str(text);
        return count_words(text);
    }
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

/// Whether NFC leaves the character as it is, and never joins it to the one before.
fn is_settled(character: char) -> bool {
    canonical_combining_class(character) == 0 && is_nfc_quick([character].into_iter()) == IsNormalized::Yes
}

pub(crate) fn composed(text: &str) -> Cow<'_, str> {
    static SETTLED: LazyLock<Vec<bool>> =
        LazyLock::new(|| (0..=0xFFFF).map(|code| char::from_u32(code).is_some_and(is_settled)).collect());
    // All is settled below U+0300, whose first byte is 0xCC, and in the main Cyrillic letters.
    let is_composed = count_bytes(text, |byte, _| (byte >= 0xCC) & (byte >> 1 != 0xD0 >> 1)) == 0 || {
        let settled = &SETTLED[..];
        text.chars().all(|character| settled.get(character as usize) == Some(&true))
            || is_nfc_quick(text.chars()) == IsNormalized::Yes
    };
    if is_composed { Cow::Borrowed(text) } else { Cow::Owned(text.nfc().collect()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_checks_miss_no_character_at_any_place() {
        let check = |text: String| {
            let (mut spaced, expected) = (String::new(), Vec::from_iter(words(&text)));
            assert_eq!(push_single_spaced(&mut spaced, &text), expected.len(), "{text:?}");
            assert_eq!(spaced, expected.join(" "));
            assert_eq!(composed(&text), text.nfc().collect::<String>());
        };
        ('\0'..='\u{1ffff}').for_each(|character| check(format!("e{character}и")));
        for odd in [" ", "  ", "\t", "\u{a0}", "\u{3000}", "“ ", " \0", "\u{301}"] {
            for (before, after) in (0..36).flat_map(|before| (0..36).map(move |after| (before, after))) {
                check(format!("{}{odd}{}", "e".repeat(before), "e".repeat(after)));
            }
        }
    }
}

//! Chooses where to cut a line. A model that was trained on sentences stops after the first, and drops the rest.

use std::ops::Range;

use anyhow::{Result, ensure};
use unicode_normalization::char::is_combining_mark;

const SENTENCE_MARKS: &str = ".!?…।॥؟۔։።";
const CLAUSE_MARKS: &str = ",;:–—،؛";
/// These need no space after them.
const WIDE_SENTENCE_MARKS: &str = "。！？";
const WIDE_CLAUSE_MARKS: &str = "，、；：";
/// May follow the mark. Languages differ on which quotation marks close.
const CLOSERS: &str = "\"'“”‘’«»)]）」』";

/// What lies before a token, from the worst place to cut to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Boundary {
    InsideCharacter,
    BeforeAccent,
    Character,
    Word,
    Clause,
    Sentence,
}

/// Ranges of tokens that cover `text`, given each token's length in bytes. Every sentence gets its own, as in the
/// training text; one that is still too long is cut at the last of the best boundaries in reach.
pub(crate) fn pieces(text: &str, lengths: impl Iterator<Item = usize>, max_tokens: usize) -> Result<Vec<Range<usize>>> {
    let mut offset = 0;
    let mut boundaries = Vec::new();
    for length in lengths {
        boundaries.push(boundary(text, offset));
        offset += length;
    }
    let tokens = boundaries.len();
    boundaries.push(Boundary::Sentence);

    let mut pieces = Vec::new();
    let mut start = 0;
    while start < tokens {
        let reach = start + 1..=tokens.min(start + max_tokens);
        let sentence_end = reach.clone().find(|&end| boundaries[end] == Boundary::Sentence);
        let end = sentence_end.or_else(|| reach.max_by_key(|&end| boundaries[end])).unwrap_or(start);
        ensure!(
            end > start && boundaries[end] > Boundary::InsideCharacter,
            "a piece of {max_tokens} tokens cannot hold a character, which may take 4"
        );
        pieces.push(start..end);
        start = end;
    }
    Ok(pieces)
}

/// A line's sentences, each with the space before it.
pub fn sentences(line: &str) -> impl Iterator<Item = &str> {
    let ends = line.char_indices().map(|(at, _)| at).filter(|&at| boundary(line, at) == Boundary::Sentence);
    ends.chain([line.len()]).scan(0, |start, end| Some(&line[std::mem::replace(start, end)..end]))
}

fn boundary(text: &str, offset: usize) -> Boundary {
    let Some((before, after)) = text.split_at_checked(offset) else { return Boundary::InsideCharacter };
    let mark = before.chars().rev().take(3).find(|&character| !CLOSERS.contains(character));
    let follows = |marks: &str| mark.is_some_and(|mark| marks.contains(mark));
    let spaced = after.starts_with(' ');
    let opens = spaced || after.starts_with(char::is_alphanumeric);
    if opens && follows(WIDE_SENTENCE_MARKS) {
        Boundary::Sentence
    } else if spaced && follows(SENTENCE_MARKS) {
        let goes_on = after[1..].starts_with(char::is_lowercase) || ends_in_abbreviation(before);
        if goes_on { Boundary::Clause } else { Boundary::Sentence }
    } else if (spaced && follows(CLAUSE_MARKS)) || (opens && follows(WIDE_CLAUSE_MARKS)) {
        Boundary::Clause
    } else if spaced {
        Boundary::Word
    } else if after.starts_with(is_combining_mark) {
        Boundary::BeforeAccent
    } else {
        Boundary::Character
    }
}

/// An initial, a title or an ordinal: "J.", "Dr.", "21.".
fn ends_in_abbreviation(text: &str) -> bool {
    let Some(text) = text.strip_suffix('.') else { return false };
    let word: Vec<char> = text.chars().rev().take_while(|character| character.is_alphanumeric()).take(3).collect();
    matches!(word[..], [first] | [_, first] if first.is_uppercase() || first.is_numeric())
}

//! Splits raw text into words and marks.

use unicode_normalization::char::is_combining_mark;

pub const APOSTROPHES: [char; 2] = ['\'', '’'];
const LONGEST_WORD: usize = 40;

pub struct Token<'a> {
    /// The white space before it.
    pub gap: &'a str,
    pub text: &'a str,
    /// The lower-cased word, the punctuation mark, or "0" for anything else that is only copied.
    pub key: String,
    /// A sentence's first word, whose capital says nothing about the word.
    pub initial: bool,
}

/// Whether a key is translated, rather than copied.
pub fn is_word(key: &str) -> bool {
    key.chars().any(char::is_alphabetic)
}

pub fn tokenize(line: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut rest, mut initial) = (Vec::<Token>::new(), line, true);
    while !rest.trim_start().is_empty() {
        let (gap, from) = rest.split_at(rest.len() - rest.trim_start().len());
        let address = (!gap.is_empty() || tokens.is_empty())
            .then(|| from.split_whitespace().next())
            .flatten()
            .filter(|chunk| chunk.contains('@') || chunk.contains("://") || chunk.starts_with("www."));
        let after_word = gap.is_empty() && tokens.last().is_some_and(|last| is_word(&last.key));
        let text = address.unwrap_or_else(|| &from[..token_length(from, after_word)]);
        let placeholder = gap.is_empty() && tokens.last().is_some_and(|last| last.text == "%");
        let copied = address.is_some()
            || placeholder
            || text.chars().any(char::is_numeric)
            || text.chars().count() > LONGEST_WORD;
        let key = if copied { "0".into() } else { text.to_lowercase() };
        let next_initial = matches!(text, "." | "!" | "?" | ":" | "„" | "«") || (initial && !copied && !is_word(&key));
        tokens.push(Token { gap, text, key, initial });
        (rest, initial) = (&from[text.len()..], next_initial);
    }
    tokens
}

/// Hyphens join words. An apostrophe splits them and stays with the shorter part: `l'` `homme`, `man` `'s`.
fn token_length(text: &str, after_word: bool) -> usize {
    let letters = |text: &str| text.find(|c: char| !c.is_alphanumeric() && !is_combining_mark(c)).unwrap_or(text.len());
    let first = text.chars().next().map_or(0, char::len_utf8);
    let mut end = letters(text);
    if end == 0 {
        return first + if after_word && text.starts_with(APOSTROPHES) { letters(&text[first..]) } else { 0 };
    }
    while let Some(more @ 1..) = text[end..].strip_prefix('-').map(letters) {
        end += 1 + more;
    }
    match text[end..].strip_prefix(APOSTROPHES) {
        Some(after) if letters(after) >= end.max(2) => text.len() - after.len(),
        _ => end,
    }
}

pub fn is_capitalised(word: &str) -> bool {
    word.starts_with(char::is_uppercase)
}

pub fn capitalise(word: &str) -> String {
    word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect()
}

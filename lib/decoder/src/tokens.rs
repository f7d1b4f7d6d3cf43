//! Splits raw text into words and marks.

use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::char::is_combining_mark;

pub const APOSTROPHES: [char; 2] = ['\'', '’'];
const LONGEST_WORD: usize = 40;

/// What is one token although it holds marks.
static COMPOSITE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) ^(?:
        % (?:[0-9]+\$|\([A-Za-z0-9_]+\))? (?:-?[0-9]*\.?[0-9]+)? [A-Za-z]+ | %[0-9]+     # printf
      | \$? \{+ [^\s{}]{0,40} \}+ | \$\([A-Za-z0-9_]+\) | \$[A-Za-z_][A-Za-z0-9_]*      # variables
      | </?[A-Za-z][A-Za-z0-9:-]* (?:\s[^<>=]*=[^<>]*)? \s?/?> | &\#?[A-Za-z0-9]+;      # markup
      | \x1b\[[0-9;]*m                                                                  # colour
      | (?:~|\.\.?)? (?:/[A-Za-z0-9_.-]*[A-Za-z0-9_]){2,} /? | --[a-z][a-z0-9-]*        # paths and options
      | (?:\p{L}\.){2,}                                                                 # initials
      | [A-Za-z0-9]+ (?:_[A-Za-z0-9]+|\.[a-z]{2,4}(?-u:\b))+                            # identifiers and files
    )";
    Regex::new(pattern).expect("the pattern is valid")
});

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
        let simple = &from[..token_length(from, after_word)];
        let whole = composite(from, simple, after_word).filter(|found| found.starts_with('<') || address.is_none());
        let text = whole.or(address).unwrap_or(simple);
        let copied =
            whole.or(address).is_some() || text.chars().any(char::is_numeric) || text.chars().count() > LONGEST_WORD;
        let key = if copied { "0".into() } else { text.to_lowercase() };
        let next_initial = matches!(text, "." | "!" | "?" | ":" | "„" | "«") || (initial && !copied && !is_word(&key));
        tokens.push(Token { gap, text, key, initial });
        (rest, initial) = (&from[text.len()..], next_initial);
    }
    tokens
}

fn composite<'a>(text: &'a str, simple: &str, after_word: bool) -> Option<&'a str> {
    let rest = &text[simple.len()..];
    let goes_on = |rest: &str| rest.starts_with(|next: char| !next.is_whitespace());
    let may_be = match simple {
        "/" | "." | "-" => !after_word && goes_on(rest),
        "%" | "$" | "{" | "<" | "&" | "~" | "\x1b" => goes_on(rest),
        _ => rest.strip_prefix(['.', '_']).is_some_and(goes_on),
    };
    may_be.then(|| COMPOSITE.find(text)).flatten().map(|found| found.as_str())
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

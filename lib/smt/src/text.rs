//! Raw text to tokens and back. A mark that touches its neighbour carries a joiner, so spacing is translated too.

use patois_decoder::tokens::tokenize;
use patois_tag::Tagger;
use serde::{Deserialize, Serialize};

const JOINER: char = '￭';
/// Stands for a joiner that the text itself holds.
const LITERAL_JOINER: &str = "■";
/// In Moses's tables a bar parts fields and factors. A space occurs in markup.
const ESCAPES: [[&str; 2]; 2] = [["|", "&#124;"], [" ", "&#32;"]];
/// CoNLL-U's mark for a missing value.
const MISSING: &str = "_";

/// Tokens with their case.
pub fn split(line: &str) -> Vec<String> {
    let mut tokens = Vec::<String>::new();
    for token in tokenize(line) {
        let mut text = token.text.to_owned();
        if !text.chars().all(char::is_alphanumeric) {
            let plain = text.replace(JOINER, LITERAL_JOINER).replace(char::is_whitespace, " ");
            text = ESCAPES.iter().fold(plain, |text, [plain, escaped]| text.replace(plain, escaped));
        }
        match tokens.last_mut().filter(|_| token.gap.is_empty()) {
            Some(last) if text.starts_with(char::is_alphanumeric) => last.push(JOINER),
            Some(_) => text.insert(0, JOINER),
            None => {}
        }
        tokens.push(text);
    }
    tokens
}

pub fn join(tokens: &[String]) -> String {
    let (mut line, mut touches) = (String::new(), true);
    for token in tokens {
        let text = ESCAPES.iter().fold(bare(token).to_owned(), |text, [plain, escaped]| text.replace(escaped, plain));
        line.extend([if touches || token.starts_with(JOINER) { "" } else { " " }, &text]);
        touches = token.ends_with(JOINER);
    }
    line
}

pub fn bare(token: &str) -> &str {
    token.trim_matches(JOINER)
}

/// A placeholder, markup, a path or an address, which a translation must have exactly as its source has it.
pub fn is_verbatim(token: &str) -> bool {
    let text = bare(token);
    let has_signs = text.contains(['%', '$', '{', '<', '&', '/', '_', '@', '.', '\x1b']) || text.starts_with("--");
    let is_initials = text.ends_with('.') && !text.contains(['/', '@']);
    text.len() > 1 && has_signs && !is_initials
}

/// It encloses words, which must not move across it.
pub fn is_markup(token: &str) -> bool {
    is_verbatim(token) && bare(token).starts_with(['<', '\x1b'])
}

pub fn lowercase(token: &str) -> String {
    if is_verbatim(token) { token.into() } else { token.to_lowercase() }
}

/// A line as the tables and the language model know it.
pub fn tokenize_line(line: &str) -> String {
    Vec::from_iter(split(line).iter().map(|token| lowercase(token))).join(" ")
}

/// A token as the tables know it, in lower case. Without a tagger, its lemma is its form and its tag is empty.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Factors {
    pub form: String,
    pub lemma: String,
    pub tag: String,
}

impl Factors {
    pub fn plain(form: String) -> Self {
        Self { lemma: form.clone(), form, tag: String::new() }
    }
}

pub fn analyse(tokens: &[String], tagger: Option<&Tagger>) -> Vec<Factors> {
    let mut words = Vec::from_iter(tokens.iter().map(|token| Factors::plain(lowercase(token))));
    let Some(tagger) = tagger else { return words };
    let analyses = tagger.tag(&Vec::from_iter(tokens.iter().map(|token| bare(token))));
    let one_token = |text: &str| text.replace(char::is_whitespace, MISSING);
    for (word, analysis) in words.iter_mut().zip(analyses) {
        word.tag = one_token(if analysis.xpos == MISSING { &analysis.upos } else { &analysis.xpos });
        let inflects =
            !is_verbatim(&word.form) && word.form.chars().all(|letter| letter != JOINER && !letter.is_numeric());
        if inflects && word.form.contains(char::is_alphabetic) && !["", MISSING].contains(&analysis.lemma.as_str()) {
            word.lemma = one_token(&analysis.lemma.to_lowercase());
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn placeholders_markup_and_paths_are_single_tokens_that_keep_their_case() {
        let line =
            "See %1$s, %(N)d or {Name} in <a href=\"X\">the U.S.</a>: /Home/a.txt my_Dog --red &amp; and/or end.";
        let verbatim = Vec::from_iter(split(line).into_iter().filter(|token| is_verbatim(token)));
        assert_eq!(join(&verbatim), "%1$s %(N)d {Name} <a href=\"X\"></a> /Home/a.txt my_Dog --red &amp;");
        assert!(tokenize_line(line).starts_with("see %1$s ￭, %(N)d or {Name} in "));
    }

    #[test]
    fn joining_undoes_splitting() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let pieces =
            ["a", "Bc", "ž", "1", " ", " ", ".", ",", "'", "’", "-", "„", "|", "<s>", "@", "%", "你", "\u{301}"];
        for _ in 0..5_000 {
            let line = String::from_iter((0..random.random_range(0..12)).map(|_| *pieces.choose(&mut random).unwrap()));
            assert_eq!(join(&split(&line)), Vec::from_iter(line.split_whitespace()).join(" "));
        }
    }
}

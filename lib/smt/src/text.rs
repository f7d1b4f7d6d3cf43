//! Raw text to tokens and back. A mark that touches its neighbour carries a joiner, so spacing is translated too.

use patois_decoder::tokens::tokenize;
use patois_tag::Tagger;
use serde::{Deserialize, Serialize};

const JOINER: char = '￭';
/// Stands for a joiner that the text itself holds.
const LITERAL_JOINER: &str = "■";
/// In Moses's tables a bar parts fields and factors.
const BAR: [&str; 2] = ["|", "&#124;"];
/// CoNLL-U's mark for a missing value.
const MISSING: &str = "_";

/// Tokens with their case.
pub fn split(line: &str) -> Vec<String> {
    let mut tokens = Vec::<String>::new();
    for token in tokenize(line) {
        let mut text = token.text.replace(JOINER, LITERAL_JOINER).replace(BAR[0], BAR[1]);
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
        line.extend([
            if touches || token.starts_with(JOINER) { "" } else { " " },
            &bare(token).replace(BAR[1], BAR[0]),
        ]);
        touches = token.ends_with(JOINER);
    }
    line
}

pub fn bare(token: &str) -> &str {
    token.trim_matches(JOINER)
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
    let mut words = Vec::from_iter(tokens.iter().map(|token| Factors::plain(token.to_lowercase())));
    let Some(tagger) = tagger else { return words };
    let analyses = tagger.tag(&Vec::from_iter(tokens.iter().map(|token| bare(token))));
    let one_token = |text: &str| text.replace(char::is_whitespace, MISSING);
    for (word, analysis) in words.iter_mut().zip(analyses) {
        word.tag = one_token(if analysis.xpos == MISSING { &analysis.upos } else { &analysis.xpos });
        let inflects = word.form.chars().all(|letter| letter != JOINER && !letter.is_numeric());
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

//! Writing decoded words with the source's case, punctuation and spacing.

use patois_decoder::tokens::{APOSTROPHES, capitalise, is_capitalised};

use crate::choices::Step;
use crate::words::{Token, Vocabulary, is_word};

/// `ids` are the tokens' in the source's vocabulary.
pub fn render(
    line: &str,
    tokens: &[Token],
    ids: &[u32],
    steps: &[Step],
    source: &Vocabulary,
    target: &Vocabulary,
) -> String {
    let mut text = String::with_capacity(line.len() + 16);
    // Words move only between copied tokens, so the first word written after one takes the place of the first read.
    let mut opening = tokens.first();
    for step in steps {
        let (token, word) = match *step {
            Step::Translate(at, _) if !is_word(&tokens[at].key) => {
                text.extend([tokens[at].gap, tokens[at].text]);
                opening = tokens.get(at + 1);
                continue;
            }
            Step::Translate(_, candidate) if candidate.is_drop() => continue,
            Step::Translate(at, candidate) => {
                let token = &tokens[at];
                (
                    Some(token),
                    recase(token, candidate.text(target), target.form(candidate.word.id), source.form(ids[at])),
                )
            }
            Step::Insert(id) => (None, target.form(id).unwrap_or(&target.words[id as usize]).to_owned()),
        };
        let place = opening.take();
        text.push_str(match place {
            Some(first) => first.gap,
            None if text.ends_with(APOSTROPHES) || word.starts_with(APOSTROPHES) => "",
            None => token.map(|token| token.gap).filter(|gap| !gap.is_empty()).unwrap_or(" "),
        });
        let opens_sentence = place.is_some_and(|first| first.initial && is_capitalised(first.text));
        text.push_str(&if opens_sentence { capitalise(&word) } else { word });
    }
    text + &line[line.trim_end().len()..]
}

/// A word cased as usual becomes one cased as usual, as German nouns need. Any other casing is carried over.
fn recase(token: &Token, word: &str, usual: Option<&str>, source_form: Option<&str>) -> String {
    let mixed = token.text.chars().skip(1).any(char::is_uppercase);
    match usual {
        Some(usual) if source_form == Some(token.text) && word != token.key => usual.into(),
        _ if word == token.key && (mixed || !token.initial) => token.text.into(),
        _ if mixed && !token.text.chars().any(char::is_lowercase) => word.to_uppercase(),
        _ if token.initial => usual.unwrap_or(word).into(),
        _ if is_capitalised(token.text) => capitalise(word),
        _ => word.into(),
    }
}

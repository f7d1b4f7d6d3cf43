//! A model cannot write a character that it never read. Such text goes round the model, and comes back at the same
//! relative place in the line. So do a terminal's colour codes.

use std::borrow::Cow;
use std::collections::HashSet;

use anstream::adapter::strip_str;

/// A longer run of letters is a phrase of a script without spaces, and is not given up for one character.
const LONGEST_WORD: usize = 24;

/// These open tags, placeholders and handles, which are not words.
const MARKUP: &str = "<{@#%$";

pub struct Alphabet(HashSet<char>);

#[derive(Clone, Copy, PartialEq)]
enum Join {
    Alone,
    ToNext,
    ToPrevious,
}

#[derive(Default)]
pub struct Withheld {
    /// Each after so many of the words that the model reads.
    pieces: Vec<(usize, Join, String)>,
    words: usize,
}

impl Alphabet {
    pub fn new(characters: &str) -> Self {
        Self(characters.chars().collect())
    }

    /// The line as the model should read it, and what was taken out.
    pub fn withhold(&self, line: &str) -> (String, Withheld) {
        let unseen = |character: char| !self.0.contains(&character);
        let unseen_mark = |character: char| unseen(character) && !character.is_alphanumeric();
        let (mut words, mut pieces) = (Vec::new(), Vec::new());
        for coloured in line.split_whitespace() {
            let (opening_codes, word, closing_codes) = without_codes(coloured);
            let unopened = word.trim_start_matches(unseen_mark);
            let core = unopened.trim_end_matches(unseen_mark);
            let kept: String = core.chars().filter(|&character| !unseen(character)).collect();
            let markup = word.starts_with(|first| unseen(first) && MARKUP.contains(first));
            if kept.is_empty() || markup || (kept.len() < core.len() && core.chars().count() <= LONGEST_WORD) {
                pieces.push((words.len(), Join::Alone, coloured.to_owned()));
                continue;
            }
            let closing: String = unopened.chars().filter(|&character| unseen(character)).collect();
            pieces.push((words.len(), Join::ToNext, opening_codes + &word[..word.len() - unopened.len()]));
            words.push(kept);
            pieces.push((words.len(), Join::ToPrevious, closing + &closing_codes));
        }
        pieces.retain(|piece| !piece.2.is_empty());
        (words.join(" "), Withheld { pieces, words: words.len() })
    }
}

/// A terminal's codes before the word's first letter or digit, the word as it is seen, and its other codes.
fn without_codes(word: &str) -> (String, Cow<'_, str>, String) {
    let (mut opening, mut seen, mut closing) = (String::new(), String::new(), String::new());
    if !word.contains('\x1b') {
        return (opening, word.into(), closing);
    }
    let mut end = 0;
    for part in strip_str(word) {
        let start = part.as_ptr().addr() - word.as_ptr().addr();
        let codes = if seen.contains(char::is_alphanumeric) { &mut closing } else { &mut opening };
        codes.push_str(&word[end..start]);
        seen.push_str(part);
        end = start + part.len();
    }
    (opening, seen.into(), closing + &word[end..])
}

impl Withheld {
    pub fn restore(&self, translation: &str) -> String {
        let words: Vec<_> = translation.split_whitespace().collect();
        let place = |after: usize| (after * words.len() + self.words / 2) / self.words.max(1);
        let mut parts: Vec<_> =
            self.pieces.iter().map(|(after, join, text)| (place(*after), *join, text.as_str())).collect();
        parts.extend(words.iter().enumerate().map(|(at, &word)| (at, Join::Alone, word)));
        parts.sort_by_key(|part| part.0);
        let (mut line, mut previous) = (String::new(), Join::ToNext);
        for (_, join, text) in parts {
            if previous != Join::ToNext && join != Join::ToPrevious {
                line.push(' ');
            }
            line.push_str(text);
            previous = join;
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use super::Alphabet;

    fn through(line: &str, translate: impl Fn(&str) -> String) -> String {
        let (known, withheld) = Alphabet::new("abcdefghijklmnopqrstuvwxyz.").withhold(line);
        assert!(known.chars().all(|character| character.is_ascii_lowercase() || " .".contains(character)));
        withheld.restore(&translate(&known))
    }

    #[test]
    fn unseen_text_returns_to_its_place() {
        assert_eq!(
            through("she said “hello” to ærø 😀 today.", str::to_uppercase),
            "SHE SAID “HELLO” TO ærø 😀 TODAY."
        );
        assert_eq!(through("東京 😀", str::to_uppercase), "東京 😀");
        assert_eq!(through("a <b> c <mask>", str::to_uppercase), "A <b> C <mask>");
        assert_eq!(through("", str::to_uppercase), "");
    }

    #[test]
    fn colour_codes_go_round_the_model_and_their_words_through_it() {
        for (line, expected) in [
            ("a \x1b[1;31mred\x1b[0m \x1b[32mgreen day\x1b[m.", "A \x1b[1;31mRED\x1b[0m \x1b[32mGREEN DAY.\x1b[m"),
            ("\x1b[01;31m\x1b[Kgr\x1b[m\x1b[Kep \x1b[0m", "\x1b[01;31m\x1b[KGREP\x1b[m\x1b[K \x1b[0m"),
            ("to \x1b[4mærø\x1b(B\x1b[m now\x1b", "TO \x1b[4mærø\x1b(B\x1b[m NOW\x1b"),
        ] {
            assert_eq!(through(line, str::to_uppercase), expected);
        }
    }

    #[test]
    fn the_place_is_relative() {
        assert_eq!(through("a § b€", |_| "w x y z".into()), "w x § y z€");
    }
}

//! A model cannot write a character that it never read. Such text goes round the model, and comes back at the same
//! relative place in the line.

use std::collections::HashSet;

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
        for word in line.split_whitespace() {
            let unopened = word.trim_start_matches(unseen_mark);
            let core = unopened.trim_end_matches(unseen_mark);
            let kept: String = core.chars().filter(|&character| !unseen(character)).collect();
            let markup = word.starts_with(|first| unseen(first) && MARKUP.contains(first));
            if kept.is_empty() || markup || (kept.len() < core.len() && core.chars().count() <= LONGEST_WORD) {
                pieces.push((words.len(), Join::Alone, word.to_owned()));
                continue;
            }
            let closing: String = unopened.chars().filter(|&character| unseen(character)).collect();
            pieces.push((words.len(), Join::ToNext, word[..word.len() - unopened.len()].to_owned()));
            words.push(kept);
            pieces.push((words.len(), Join::ToPrevious, closing));
        }
        pieces.retain(|piece| !piece.2.is_empty());
        (words.join(" "), Withheld { pieces, words: words.len() })
    }
}

impl Withheld {
    pub fn restore(self, translation: &str) -> String {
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
    fn the_place_is_relative() {
        assert_eq!(through("a § b€", |_| "w x y z".into()), "w x § y z€");
    }
}

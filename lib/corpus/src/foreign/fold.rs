//! From text as it is written to what an original tokenizer's normalisation leaves of it.

use std::sync::LazyLock;

use fancy_regex::Regex;
use unicode_normalization::UnicodeNormalization;

static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\p{Cc}\p{Cf}\p{Co}\x{FFFD}]").expect("it is valid"));
static ACCENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\p{Mn}").expect("it is valid"));

#[derive(Clone, Copy)]
pub struct Fold {
    pub lowercase: bool,
    pub strip_accents: bool,
    pub moses_punctuation: bool,
}

fn is_in(class: &Regex, character: char) -> bool {
    class.is_match(&*character.encode_utf8(&mut [0; 4])).unwrap_or(false)
}

impl Fold {
    pub fn text(self, text: &str) -> String {
        let mut folded = String::new();
        text.chars().for_each(|character| self.push(character, &mut folded));
        folded
    }

    pub fn push(self, character: char, folded: &mut String) {
        match character {
            ' ' => {}
            '!'..='~' => folded.push(if self.lowercase { character.to_ascii_lowercase() } else { character }),
            '“' | '”' | '„' | '«' | '»' | '《' | '》' | '「' | '」' if self.moses_punctuation => {
                folded.push('"')
            }
            '‘' | '’' | '‚' if self.moses_punctuation => folded.push('\''),
            '–' | '—' if self.moses_punctuation => folded.push('-'),
            '。' if self.moses_punctuation => folded.push('.'),
            '、' if self.moses_punctuation => folded.push(','),
            '…' | '！'..='？' if self.moses_punctuation => folded.extend(character.nfkc()),
            _ if is_in(&INVISIBLE, character) => {}
            _ => {
                let mut text = String::from(character);
                if self.strip_accents {
                    text = text.nfd().filter(|&part| !is_in(&ACCENT, part)).collect();
                }
                folded.push_str(&if self.lowercase { text.to_lowercase() } else { text });
            }
        }
    }
}

//! Words as sacreBLEU finds them.

use std::str::FromStr;

const ENTITIES: [(&str, &str); 4] = [("&quot;", "\""), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")];
/// By their ISO 639 codes.
const CHINESE: [&str; 9] = ["zh", "zho", "chi", "cmn", "yue", "wuu", "nan", "hak", "lzh"];
const WITHOUT_SPACES: [&str; 12] = ["ja", "jpn", "th", "tha", "lo", "lao", "km", "khm", "my", "mya", "bo", "bod"];

/// How BLEU cuts a line into words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tokenisation {
    /// That of mteval-v13a.
    #[default]
    V13a,
    /// Each Chinese character is a word, and the rest is cut much as by 13a.
    Zh,
    Char,
    /// At white space alone.
    None,
}

impl Tokenisation {
    pub const ALL: [Self; 4] = [Self::V13a, Self::Zh, Self::Char, Self::None];

    /// sacreBLEU's.
    pub fn name(self) -> &'static str {
        match self {
            Self::V13a => "13a",
            Self::Zh => "zh",
            Self::Char => "char",
            Self::None => "none",
        }
    }

    /// 13a would take a whole clause of a script without spaces for one word. Names such as `zh-TW` count too.
    pub fn of_language(name: &str) -> Self {
        match name.split(['-', '_']).next().unwrap_or(name).to_lowercase().as_str() {
            code if CHINESE.contains(&code) => Self::Zh,
            code if WITHOUT_SPACES.contains(&code) => Self::Char,
            _ => Self::V13a,
        }
    }

    /// The line with white space between its words.
    pub(crate) fn spaced(self, line: &str) -> String {
        match self {
            Self::V13a => {
                let mut line = format!(" {} ", line.trim_end_matches(is_space));
                for (old, new) in [("<skipped>", ""), ("-\n", "")].into_iter().chain(ENTITIES) {
                    if line.contains(old) {
                        line = line.replace(old, new);
                    }
                }
                with_points_apart(&apart(&line, is_mark))
            }
            Self::Zh => with_points_apart(&apart(line.trim_matches(is_space), |it| is_mark(it) || is_chinese(it))),
            Self::Char => apart(line, |_| true),
            Self::None => line.to_owned(),
        }
    }
}

impl FromStr for Tokenisation {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let unknown = || format!("use one of {}", Self::ALL.map(Self::name).join(", "));
        Self::ALL.into_iter().find(|tokenisation| tokenisation.name() == name).ok_or_else(unknown)
    }
}

/// White space as Python has it, which adds four ASCII separators to Unicode's.
pub(crate) fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{1c}'..='\u{1f}')
}

pub(crate) fn split(line: &str) -> impl Iterator<Item = &str> {
    line.split(is_space).filter(|word| !word.is_empty())
}

/// Punctuation that is a word wherever it stands.
fn is_mark(character: char) -> bool {
    character.is_ascii_punctuation() && !matches!(character, '\'' | ',' | '-' | '.')
}

/// sacreBLEU means its first range to be U+20000 to U+2A6D6, but Python reads only four digits of each bound.
/// Published scores include that slip.
fn is_chinese(character: char) -> bool {
    matches!(u32::from(character),
        0x2001..=0x2a6d | 0x2e80..=0x2fdf | 0x2ff0..=0x303f | 0x3100..=0x312f | 0x31a0..=0x31ef | 0x3200..=0x4db5
        | 0x4e00..=0x9fbb | 0xf900..=0xfa2d | 0xfa30..=0xfa6a | 0xfa70..=0xfad9 | 0xfe10..=0xfe1f | 0xfe30..=0xfe4f
        | 0xff00..=0xffef)
}

fn apart(line: &str, is_word: impl Fn(char) -> bool) -> String {
    let mut text = String::with_capacity(2 * line.len());
    for character in line.chars() {
        if is_word(character) {
            text.extend([' ', character, ' ']);
        } else {
            text.push(character);
        }
    }
    text
}

/// Sets off full stops and commas outside numbers, and dashes after them.
fn with_points_apart(text: &str) -> String {
    let is_point = |byte| matches!(byte, b'.' | b',');
    let text =
        rewrite_pairs(text.as_bytes(), |a, b| (is_point(b) && !a.is_ascii_digit()).then_some([a, b' ', b, b' ']));
    let text = rewrite_pairs(&text, |a, b| (is_point(a) && !b.is_ascii_digit()).then_some([b' ', a, b' ', b]));
    let text = rewrite_pairs(&text, |a, b| (b == b'-' && a.is_ascii_digit()).then_some([a, b' ', b, b' ']));
    String::from_utf8(text).expect("spaces are only put next to ASCII")
}

/// Matches never overlap, as in the original's regular expressions; it shows in runs such as "..5".
fn rewrite_pairs(mut text: &[u8], rewrite: impl Fn(u8, u8) -> Option<[u8; 4]>) -> Vec<u8> {
    let mut out = Vec::with_capacity(2 * text.len());
    while let [first, second, ..] = *text {
        if let Some(replacement) = rewrite(first, second) {
            out.extend(replacement);
            text = &text[2..];
        } else {
            out.push(first);
            text = &text[1..];
        }
    }
    out.extend(text);
    out
}

//! Words as sacreBLEU finds them.

const ENTITIES: [(&str, &str); 4] = [("&quot;", "\""), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")];

/// White space as Python has it, which adds four ASCII separators to Unicode's.
pub(crate) fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{1c}'..='\u{1f}')
}

/// The tokenisation of mteval-v13a.
pub(crate) fn words_13a(line: &str) -> Vec<String> {
    let line = line.trim_end_matches(is_space).replace("<skipped>", "").replace("-\n", "");
    let line = ENTITIES.iter().fold(line, |line, (entity, character)| line.replace(entity, character));
    let mut text = vec![' '];
    for character in line.chars() {
        if character.is_ascii_punctuation() && !matches!(character, '\'' | ',' | '-' | '.') {
            text.extend([' ', character, ' ']);
        } else {
            text.push(character);
        }
    }
    text.push(' ');
    let is_point = |character| matches!(character, '.' | ',');
    let text = rewrite_pairs(&text, |a, b| (!a.is_ascii_digit() && is_point(b)).then_some([a, ' ', b, ' ']));
    let text = rewrite_pairs(&text, |a, b| (is_point(a) && !b.is_ascii_digit()).then_some([' ', a, ' ', b]));
    let text = rewrite_pairs(&text, |a, b| (a.is_ascii_digit() && b == '-').then_some([a, ' ', b, ' ']));
    text.split(|&character| is_space(character)).filter(|word| !word.is_empty()).map(String::from_iter).collect()
}

/// Matches never overlap, as in the original's regular expressions; it shows in runs such as "..5".
fn rewrite_pairs(mut text: &[char], rewrite: impl Fn(char, char) -> Option<[char; 4]>) -> Vec<char> {
    let mut out = Vec::with_capacity(text.len());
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

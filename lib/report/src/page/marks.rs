//! Two sentences, each with the words marked that the other lacks.

use maud::{Markup, html};
use similar::{Algorithm, DiffOp, capture_diff_slices};
use unicode_segmentation::UnicodeSegmentation;

/// In characters. The rest of a line is not shown.
const LONGEST: usize = 600;

/// Runs of text, and whether each is marked.
type Runs = Vec<(bool, String)>;

pub fn shortened(line: &str) -> String {
    line.char_indices().nth(LONGEST).map_or_else(|| line.to_owned(), |(end, _)| format!("{} …", &line[..end]))
}

pub fn marked(one: &str, other: &str) -> [Markup; 2] {
    runs(&shortened(one), &shortened(other))
        .map(|runs| html! { @for (is_marked, text) in &runs { @if *is_marked { mark { (text) } } @else { (text) } } })
}

fn runs(one: &str, other: &str) -> [Runs; 2] {
    let is_word = |part: &&str| !part.trim().is_empty();
    let words = [one, other].map(|line| Vec::from_iter(line.split_word_bounds().filter(is_word)));
    let mut differ = words.each_ref().map(|words| vec![true; words.len()]);
    for change in capture_diff_slices(Algorithm::Myers, &words[0], &words[1]) {
        if let DiffOp::Equal { old_index, new_index, len } = change {
            differ[0][old_index..][..len].fill(false);
            differ[1][new_index..][..len].fill(false);
        }
    }
    [0, 1].map(|side| {
        let (mut runs, mut next) = (Runs::new(), 0);
        for part in [one, other][side].split_word_bounds() {
            let differs = |at: usize| differ[side].get(at) == Some(&true);
            // A space is marked only between marked words.
            let is_marked = differs(next) && (is_word(&part) || next.checked_sub(1).is_some_and(differs));
            next += usize::from(is_word(&part));
            match runs.last_mut() {
                Some((was_marked, text)) if *was_marked == is_marked => text.push_str(part),
                _ => runs.push((is_marked, part.to_owned())),
            }
        }
        runs
    })
}

#[cfg(test)]
mod tests {
    use super::marked;

    #[test]
    fn only_what_differs_is_marked() {
        let both = |one, other| marked(one, other).map(|markup| markup.into_string());
        assert_eq!(
            both("A big red dog <ran>.", "A  cat <ran>!"),
            ["A <mark>big red dog</mark> &lt;ran&gt;<mark>.</mark>", "A  <mark>cat</mark> &lt;ran&gt;<mark>!</mark>"]
        );
        assert_eq!(both("我爱猫", "我爱狗"), ["我爱<mark>猫</mark>", "我爱<mark>狗</mark>"]);
        assert_eq!(both("", "a"), ["", "<mark>a</mark>"]);
    }
}

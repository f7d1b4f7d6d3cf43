//! What the tagger sees of each word and its neighbours.

use crate::labels::{Labels, Views};
use crate::lexicon::{Lexicon, Slices};
use crate::{hash, mix, prefix, suffix};

pub(crate) struct Token {
    /// Rows of the field's weights.
    pub(crate) features: Vec<u32>,
    /// The labels that the word is known to have, each with a feature that says how well.
    pub(crate) known: Vec<(u16, u64)>,
}

#[derive(Default)]
struct Facts {
    lower: String,
    word: u64,
    shape: u64,
    /// Of 1, 2 and 3 letters.
    endings: [u64; 3],
    known: Vec<(u16, Slices)>,
    /// The sets of categories and of roles that it is known to have.
    categories: u64,
    roles: u64,
}

/// `row` gives a feature's row, if it has one.
pub(crate) fn observe(
    forms: &[&str],
    lexicon: &Lexicon,
    labels: &Labels,
    visible: Slices,
    mut row: impl FnMut(u64) -> Option<u32>,
) -> Vec<Token> {
    let facts = Vec::from_iter(forms.iter().map(|form| Facts::new(form, lexicon, labels, visible)));
    let edge = Facts::default();
    let token = |(at, this): (usize, &Facts)| {
        let near = |offset| at.checked_add_signed(offset).and_then(|at| facts.get(at)).unwrap_or(&edge);
        let (before, after) = (near(-1), near(1));
        let mut features = Vec::with_capacity(48);
        let mut add = |name: &str, values: &[u64]| features.extend(row(values.iter().copied().fold(hash(name), mix)));
        let starts = u64::from(!before.lower.contains(char::is_alphanumeric) && before.lower != ",");
        let spread = this.known.iter().fold(0, |all, (_, slices)| all | slices).count_ones();
        let familiarity = u64::from(spread.next_power_of_two().min(8) * spread.min(1));

        add("bias", &[]);
        add("shape", &[this.shape, starts, familiarity.min(1)]);
        add("categories", &[this.categories]);
        if spread > 0 {
            add("word", &[this.word]);
            add("word shape", &[this.word, this.shape, starts]);
            add("word before", &[this.word, before.word]);
            add("word after", &[this.word, after.word]);
            add("word categories before", &[this.word, before.categories]);
            add("word categories after", &[this.word, after.categories]);
            add("roles", &[this.roles]);
        }
        if spread < 8 {
            let letters = this.lower.chars().count();
            (1..=letters.min(6)).for_each(|length| add("suffix", &[hash(suffix(&this.lower, length))]));
            (1..=letters.min(4)).for_each(|length| add("prefix", &[hash(prefix(&this.lower, length))]));
            add("length", &[letters.min(10) as u64]);
            add("shape ending", &[this.shape, starts, this.endings[0]]);
            add("shape long ending", &[this.shape, starts, this.endings[1]]);
            for (label, _) in &this.known {
                add("seen as", &[labels.views(*label).whole]);
                add("seen in paradigm", &[labels.views(*label).paradigm]);
            }
            if let Some((paradigms, ending)) = lexicon.paradigms(&this.lower, visible).filter(|_| spread < 3) {
                let stem = (letters - ending.chars().count()).min(6) as u64;
                for (paradigm, _) in paradigms.iter().take(6) {
                    add("stem", &[*paradigm, stem]);
                    add("stem ending", &[*paradigm, hash(ending), this.endings[0]]);
                }
            }
        }
        for offset in [-2, -1, 1, 2] {
            add("near word", &[offset as u64, near(offset).word]);
        }
        for (side, other) in [(0, before), (1, after)] {
            add("near shape", &[side, other.shape, this.shape]);
            add("near ending", &[side, other.endings[1]]);
            add("near long ending", &[side, other.endings[2]]);
            add("near categories", &[side, other.categories]);
            add("endings", &[side, other.endings[0], this.endings[0]]);
            add("long endings", &[side, other.endings[1], this.endings[1]]);
        }
        add("ending word before", &[before.word, this.endings[0]]);
        let how_well = |slices: Slices| mix(familiarity, u64::from(4 * slices.count_ones() / spread));
        Token { features, known: this.known.iter().map(|&(label, slices)| (label, how_well(slices))).collect() }
    };
    facts.iter().enumerate().map(token).collect()
}

impl Facts {
    fn new(form: &str, lexicon: &Lexicon, labels: &Labels, visible: Slices) -> Self {
        let lower = form.to_lowercase();
        let known = lexicon.labels(&lower, visible);
        let set = |view: fn(&Views) -> u64| {
            let mut values = Vec::from_iter(known.iter().map(|(label, _)| view(labels.views(*label))));
            values.sort_unstable();
            values.dedup();
            values.into_iter().fold(1, mix)
        };
        let (categories, roles) = (set(|views| views.category), set(|views| views.role));
        let endings = [1, 2, 3].map(|letters| hash(suffix(&lower, letters)));
        Self { word: hash(&lower), shape: shape(form), endings, categories, roles, known, lower }
    }
}

/// `Zagreb` is `Aa`, `HDZ-a` is `AA-a` and `1984.` is `00.`.
fn shape(form: &str) -> u64 {
    let mut classes = Vec::new();
    for character in form.chars() {
        let (class, longest_run) = match character {
            _ if character.is_uppercase() => ('A', 2),
            _ if character.is_alphabetic() => ('a', 1),
            _ if character.is_numeric() => ('0', 2),
            _ => (character, 1),
        };
        if !classes.ends_with(&[class; 2][..longest_run]) {
            classes.push(class);
        }
    }
    classes.into_iter().map(u64::from).fold(1, mix)
}

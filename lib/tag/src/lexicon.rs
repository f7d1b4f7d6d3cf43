//! The labels that training saw with each word and stem.
//!
//! Training text is cut into slices, and a sentence is shown only what the other slices hold. So the weights are
//! learned on words that are as unfamiliar as those of new text.

use patois_formats::conllu::Sentence;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::labels::Labels;
use crate::{hash, suffix};

const SLICES: usize = 16;
/// A bit for each slice.
pub(crate) type Slices = u16;
const SHORTEST_STEM: usize = 3;
const LONGEST_ENDING: usize = 3;

/// The slice of each sentence. A repeat lies in the slice of the first, or its words would pass for familiar.
pub(crate) fn slices(sentences: &[Sentence]) -> Vec<Slices> {
    let mut distinct = FxHashMap::default();
    let places = Vec::from_iter(sentences.iter().map(|sentence| {
        let next = distinct.len();
        *distinct.entry(sentence.forms()).or_insert(next)
    }));
    places.into_iter().map(|place| 1 << (place * SLICES / distinct.len())).collect()
}

/// A form of the training text with one of its analyses.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) form: String,
    /// `None` if its tags were missing.
    pub(crate) label: Option<u16>,
    pub(crate) lemma: String,
    pub(crate) count: u32,
    pub(crate) slices: Slices,
}

#[derive(Default)]
pub(crate) struct Lexicon {
    /// By the hash of the form in lower case.
    words: FxHashMap<u64, Vec<(u16, Slices)>>,
    /// The paradigms of the words that begin with a stem.
    stems: FxHashMap<u64, Vec<(u64, Slices)>>,
}

impl Lexicon {
    pub(crate) fn new(entries: &[Entry], labels: &Labels) -> Self {
        let mut lexicon = Self::default();
        for entry in entries {
            let Some(label) = entry.label else { continue };
            let lower = entry.form.to_lowercase();
            note(lexicon.words.entry(hash(&lower)).or_default(), label, entry.slices);
            for (stem, _) in stems(&lower) {
                note(lexicon.stems.entry(hash(stem)).or_default(), labels.views(label).paradigm, entry.slices);
            }
        }
        lexicon
    }

    /// Each with the slices that have it.
    pub(crate) fn labels(&self, lower: &str, visible: Slices) -> Vec<(u16, Slices)> {
        seen(self.words.get(&hash(lower)), visible)
    }

    /// Of the longest stem that the word shares with others, and the word's ending after it.
    pub(crate) fn paradigms<'a>(&self, lower: &'a str, visible: Slices) -> Option<(Vec<(u64, Slices)>, &'a str)> {
        let mut found = stems(lower).map(|(stem, ending)| (seen(self.stems.get(&hash(stem)), visible), ending));
        found.find(|(paradigms, _)| !paradigms.is_empty())
    }
}

fn stems(word: &str) -> impl Iterator<Item = (&str, &str)> {
    let endings = 0..(word.chars().count() + 1).saturating_sub(SHORTEST_STEM).min(LONGEST_ENDING + 1);
    endings.map(|letters| word.split_at(word.len() - suffix(word, letters).len()))
}

fn note<T: PartialEq>(list: &mut Vec<(T, Slices)>, item: T, slices: Slices) {
    match list.iter_mut().find(|(known, _)| *known == item) {
        Some((_, known)) => *known |= slices,
        None => list.push((item, slices)),
    }
}

fn seen<T: Copy>(list: Option<&Vec<(T, Slices)>>, visible: Slices) -> Vec<(T, Slices)> {
    let masked = list.into_iter().flatten().map(|&(item, slices)| (item, slices & visible));
    masked.filter(|(_, slices)| *slices != 0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_text_is_sliced_like_one_copy() {
        let once = Vec::from_iter((0..40).map(|number| Sentence::from_forms([number.to_string().as_str()])));
        assert_eq!(slices(&once).iter().fold(0, |all, slice| all | slice), Slices::MAX);
        assert_eq!(slices(&[&once[..], &once[..]].concat()), slices(&once).repeat(2));
    }
}

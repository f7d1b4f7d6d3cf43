//! A language's words as strings of letters: which rewritings of a foreign word exist in it, and which could.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::spelling::Outcomes;
use crate::words::Vocabulary;

const ORDER: usize = 6;
const KNOWN_BEAM: usize = 24;
const KNOWN_FLOOR: f32 = 0.00001;
const NOVEL_BEAM: usize = 5;
/// Offsets the character model's liking for short words; about its cost for a letter.
const LETTER_BONUS: f32 = 1.5;
const EDGE: char = ' ';

#[derive(Default, Serialize, Deserialize)]
pub struct Letters {
    /// A trie of the vocabulary: (node, letter) to node, and (node, `EDGE`) to word id.
    trie: FxHashMap<(u32, char), u32>,
    /// A trie of n-grams, rooted at the empty one.
    longer: FxHashMap<(u32, char), u32>,
    /// For each n-gram: its count, its continuations' count, and their number.
    grams: Vec<[u32; 3]>,
}

impl Letters {
    pub fn new(vocabulary: &Vocabulary) -> Self {
        let mut this = Self { grams: vec![[0; 3]], ..Self::default() };
        for (id, word) in vocabulary.translatable() {
            let node = word.chars().fold(0, |node, letter| {
                let new = this.trie.len() as u32 + 1;
                *this.trie.entry((node, letter)).or_insert(new)
            });
            this.trie.insert((node, EDGE), id);
            let padded: Vec<char> = [EDGE].into_iter().chain(word.chars()).chain([EDGE]).collect();
            (0..padded.len()).for_each(|start| this.count(padded[start..].iter().take(ORDER)));
        }
        this
    }

    fn count<'a>(&mut self, letters: impl Iterator<Item = &'a char>) {
        let mut gram = 0;
        for &letter in letters {
            let next = *self.longer.entry((gram as u32, letter)).or_insert_with(|| {
                self.grams[gram][2] += 1;
                self.grams.push([0; 3]);
                self.grams.len() as u32 - 1
            }) as usize;
            self.grams[gram][1] += 1;
            self.grams[next][0] += 1;
            gram = next;
        }
    }

    /// The words of the vocabulary that the rules can spell, with their probabilities.
    pub fn known(&self, outcomes: &[Outcomes]) -> Vec<(u32, f32)> {
        let child = |node, letter| self.trie.get(&(node, letter)).copied();
        let (mut beam, mut next, mut floor) = (vec![(0, 1.0)], Vec::new(), KNOWN_FLOOR);
        for choices in outcomes {
            floor *= choices.first().map_or(1.0, |best| best.1);
            for &(node, before) in &beam {
                for &(piece, probability) in choices.iter().take_while(|choice| before * choice.1 > floor) {
                    next.extend(piece.letters().try_fold(node, child).map(|node| (node, before * probability)));
                }
            }
            keep_best(&mut next, KNOWN_BEAM);
            beam.clear();
            beam.append(&mut next);
        }
        beam.into_iter().filter_map(|(node, probability)| Some((child(node, EDGE)?, probability))).collect()
    }

    /// The rules' likeliest spellings, words or not, with their probabilities.
    pub fn novel(outcomes: &[Outcomes]) -> Vec<(String, f32)> {
        let mut beam = vec![(String::new(), 1.0f32)];
        for choices in outcomes {
            let floor = 0.02 * beam.first().zip(choices.first()).map_or(0.0, |(a, b)| a.1 * b.1);
            let mut next = Vec::new();
            for (text, before) in &beam {
                for &(piece, probability) in choices.iter().take_while(|choice| before * choice.1 > floor) {
                    let mut text = text.clone();
                    text.extend(piece.letters());
                    next.push((text, before * probability));
                }
            }
            keep_best(&mut next, NOVEL_BEAM);
            beam = next;
        }
        beam
    }

    /// How much the text looks like a word of the language, by a Witten-Bell character model, in nats.
    pub fn plausibility(&self, text: &str) -> f32 {
        let mut contexts = [None; ORDER];
        (contexts[0], contexts[1]) = (Some(0), self.longer.get(&(0, EDGE)).copied());
        let mut score = 0.0;
        for letter in text.chars().chain([EDGE]) {
            let grams = contexts.map(|context| self.longer.get(&(context?, letter)).copied());
            let mut probability = 0.01;
            for (context, gram) in contexts.iter().map_while(|&context| context).zip(grams) {
                let [_, total, kinds] = self.grams[context as usize].map(|count| count as f32);
                let count = gram.map_or(0, |gram| self.grams[gram as usize][0]) as f32;
                probability = (count + (kinds + 1.0) * probability) / (total + kinds + 1.0);
            }
            score += probability.ln() + LETTER_BONUS;
            contexts[1..].copy_from_slice(&grams[..ORDER - 1]);
        }
        score
    }
}

/// Adds up the paths that have met, and keeps the likeliest.
fn keep_best<T: Ord>(paths: &mut Vec<(T, f32)>, most: usize) {
    paths.sort_by(|a, b| a.0.cmp(&b.0));
    paths.dedup_by(|later, kept| {
        let same = later.0 == kept.0;
        kept.1 += if same { later.1 } else { 0.0 };
        same
    });
    paths.sort_by(|a, b| b.1.total_cmp(&a.1));
    paths.truncate(most);
}

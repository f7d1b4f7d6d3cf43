//! A Kneser-Ney trigram model that backs off to word endings, so that even unseen words can agree.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::words::{BOUNDARY, UNKNOWN, Vocabulary, is_word};

const DISCOUNT: f32 = 0.9;
/// The most frequent words are classes of their own; the others share one by their last two letters.
const OWN_CLASSES: usize = 200;
const CLASSES: usize = 600;
const CLASS_SMOOTHING: f32 = 2.0;
/// How many of the most frequent words may be inserted or dropped.
pub const FUNCTION_WORDS: usize = 30;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Word {
    pub id: u32,
    class: u16,
}

/// All that the model remembers of the words so far.
#[derive(Clone, Copy, PartialEq)]
pub struct State {
    last: Word,
    /// The index of the last two words, or `UNKNOWN`.
    bigram: u32,
}

impl State {
    pub const START: Self = Self { last: Word { id: BOUNDARY, class: 0 }, bigram: UNKNOWN };
}

/// An n-gram's discounted probability, and the weight that it gives the lower order when it is the context.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Gram {
    probability: f32,
    backoff: f32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct LanguageModel {
    words: Vec<Word>,
    endings: FxHashMap<String, u16>,
    /// How much likelier one class is after another than anywhere.
    agreement: Vec<f32>,
    frequencies: Vec<f32>,
    unigrams: Vec<Gram>,
    bigrams: Vec<Gram>,
    bigram_ids: FxHashMap<(u32, u32), u32>,
    trigrams: FxHashMap<(u32, u32), f32>,
    /// The function word most often seen between two words.
    bridges: FxHashMap<(u32, u32), u32>,
}

impl LanguageModel {
    pub fn train(vocabulary: &Vocabulary, sentences: &[Vec<u32>]) -> Self {
        let mut model = Self::default();
        model.classify(vocabulary);
        model.frequencies = vocabulary.counts.iter().map(|&count| count as f32 / vocabulary.total).collect();

        // The start is padded once, so a first word's trigram has no context and only feeds its bigram.
        let mut trigrams = Vec::new();
        for sentence in sentences {
            let padded = [&[UNKNOWN, BOUNDARY], &sentence[..], &[BOUNDARY]].concat();
            trigrams.extend(padded.windows(3).map(|words| [words[0], words[1], words[2]]));
        }
        trigrams.sort_unstable();
        let mut continuations = Vec::new();
        for same in trigrams.chunk_by(|a, b| a == b) {
            let weight = if same[0][0] == UNKNOWN { same.len() } else { 1 };
            continuations.extend(std::iter::repeat_n((same[0][1], same[0][2]), weight));
        }
        continuations.sort_unstable();
        model.count_bigrams(&continuations);
        model.count_trigrams(&trigrams, vocabulary);
        model
    }

    fn classify(&mut self, vocabulary: &Vocabulary) {
        for (id, text) in vocabulary.words.iter().enumerate() {
            let next = OWN_CLASSES + self.endings.len();
            if id >= OWN_CLASSES && next < CLASSES - 1 {
                self.endings.entry(ending(text).into()).or_insert(next as u16);
            }
            let class = if id < OWN_CLASSES { id as u16 } else { self.word(UNKNOWN, text).class };
            self.words.push(Word { id: id as u32, class });
        }
    }

    fn count_bigrams(&mut self, sorted: &[(u32, u32)]) {
        self.unigrams = vec![Gram::default(); self.words.len()];
        self.agreement = vec![0.0; CLASSES * CLASSES];
        let (mut before, mut after) = (vec![0.0; CLASSES], vec![0.0; CLASSES]);
        for context in sorted.chunk_by(|a, b| a.0 == b.0) {
            for same in context.chunk_by(|a, b| a == b) {
                let probability = (same.len() as f32 - DISCOUNT) / context.len() as f32;
                self.bigram_ids.insert(same[0], self.bigrams.len() as u32);
                self.bigrams.push(Gram { probability, backoff: 1.0 });
                let [first, second] = [same[0].0, same[0].1].map(|id| id as usize);
                self.unigrams[first].backoff += DISCOUNT / context.len() as f32;
                self.unigrams[second].probability += 1.0;
                let [first, second] = [first, second].map(|id| usize::from(self.words[id].class));
                self.agreement[first * CLASSES + second] += 1.0;
                before[first] += 1.0;
                after[second] += 1.0;
            }
        }
        let total = self.bigrams.len() as f32;
        self.unigrams.iter_mut().for_each(|unigram| unigram.probability /= total);
        for (at, count) in self.agreement.iter_mut().enumerate() {
            let expected = before[at / CLASSES] * after[at % CLASSES] / total;
            *count = (*count + CLASS_SMOOTHING) / (expected + CLASS_SMOOTHING);
        }
    }

    fn count_trigrams(&mut self, sorted: &[[u32; 3]], vocabulary: &Vocabulary) {
        let mut bridges = FxHashMap::<(u32, u32), (usize, u32)>::default();
        for context in sorted.chunk_by(|a, b| a[..2] == b[..2]) {
            let Some(&bigram) = self.bigram_ids.get(&(context[0][0], context[0][1])) else { continue };
            let mut backoff = 0.0;
            for same in context.chunk_by(|a, b| a == b) {
                let [first, middle, last] = same[0];
                self.trigrams.insert((bigram, last), (same.len() as f32 - DISCOUNT) / context.len() as f32);
                backoff += DISCOUNT / context.len() as f32;
                if (middle as usize) < FUNCTION_WORDS && is_word(&vocabulary.words[middle as usize]) {
                    let best = bridges.entry((first, last)).or_default();
                    *best = (same.len(), middle).max(*best);
                }
            }
            self.bigrams[bigram as usize].backoff = backoff;
        }
        self.bridges = bridges.into_iter().map(|(ends, best)| (ends, best.1)).collect();
    }

    /// The text matters only for a word outside the vocabulary.
    pub fn word(&self, id: u32, text: &str) -> Word {
        let class = || self.endings.get(ending(text)).copied().unwrap_or(CLASSES as u16 - 1);
        self.words.get(id as usize).copied().unwrap_or_else(|| Word { id, class: class() })
    }

    /// ln P(word | state) / P(word), and the state after the word. The ratio treats rare and common words alike.
    pub fn step(&self, state: State, word: Word) -> (f32, State) {
        let id = word.id as usize;
        let (frequency, unigram) = self.frequencies.get(id).map_or((1.0, 1.0), |&f| (f, self.unigrams[id].probability));
        let agreement = self.agreement[usize::from(state.last.class) * CLASSES + usize::from(word.class)];
        let backoff = self.unigrams.get(state.last.id as usize).map_or(1.0, |last| last.backoff);
        let bigram = self.bigram_ids.get(&(state.last.id, word.id)).copied();
        let mut probability = backoff * agreement * unigram;
        probability += bigram.map_or(0.0, |bigram| self.bigrams[bigram as usize].probability);
        if let Some(context) = self.bigrams.get(state.bigram as usize) {
            let trigram = bigram.and_then(|_| self.trigrams.get(&(state.bigram, word.id)));
            probability = context.backoff * probability + trigram.unwrap_or(&0.0);
        }
        ((probability / frequency).ln(), State { last: word, bigram: bigram.unwrap_or(UNKNOWN) })
    }

    /// A function word that could stand between the state and the word.
    pub fn bridge(&self, state: State, word: Word) -> Option<Word> {
        self.bridges.get(&(state.last.id, word.id)).map(|&id| self.words[id as usize])
    }
}

fn ending(text: &str) -> &str {
    &text[text.char_indices().rev().nth(1).map_or(0, |(at, _)| at)..]
}

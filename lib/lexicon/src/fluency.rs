//! A language's n-gram models: of its words, and of their endings, so that even unseen words can agree.

use anyhow::Result;
use patois_decoder::MODELS;
use patois_ngram::{Model, Settings, State};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::words::{UNKNOWN, Vocabulary, is_word};

const ORDERS: [usize; MODELS] = [3, 2];
/// Of natural logarithms.
const WEIGHTS: [f32; MODELS] = [0.7, 0.45];
/// The most frequent words are classes of their own; the others share one by their last two letters.
const OWN_CLASSES: usize = 200;
const CLASSES: usize = 600;
/// How many of the most frequent words may be inserted or dropped.
pub const FUNCTION_WORDS: usize = 30;
/// How many of them may be inserted before any one word.
const OPENERS: usize = 2;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Word {
    pub id: u32,
    pub factors: patois_decoder::Word,
    /// Its weighted score without context. Scores count from this, which treats rare and common words alike.
    pub usual: f32,
}

#[derive(Serialize, Deserialize)]
pub struct Fluency {
    models: [Model; MODELS],
    words: Vec<Word>,
    /// An unseen word, by its ending.
    endings: FxHashMap<String, Word>,
    unseen: Word,
    /// For each word, the function words most often seen before it, each with the pair's score above the usual.
    openers: Vec<Vec<(u32, f32)>>,
}

impl Fluency {
    pub fn train(vocabulary: &Vocabulary, sentences: &[Vec<u32>]) -> Result<Self> {
        let mut endings = FxHashMap::default();
        let class = |(id, text): (usize, &String)| match OWN_CLASSES + endings.len() {
            _ if id < OWN_CLASSES => id,
            next if next < CLASSES => *endings.entry(ending(text).to_owned()).or_insert(next),
            _ => endings.get(ending(text)).copied().unwrap_or(CLASSES),
        };
        let classes = Vec::from_iter(vocabulary.words.iter().enumerate().map(class));
        let mut class_counts = vec![0.0; CLASSES + 1];
        classes.iter().zip(&vocabulary.counts).for_each(|(&class, &count)| class_counts[class] += count as f32);

        let names = [Vec::from_iter(0..classes.len()), classes.clone()];
        let names = names.map(|numbers| Vec::from_iter(numbers.iter().map(usize::to_string)));
        let [of_words, of_classes] = [0, 1].map(|factor| {
            let line = |ids: &Vec<u32>| Vec::from_iter(ids.iter().map(|&id| &*names[factor][id as usize])).join(" ");
            Model::train(sentences.iter().map(line).map(Ok), &Settings { order: ORDERS[factor], ..Settings::default() })
        });
        let models = [of_words?, of_classes?];
        let word = |id: u32, class: usize| {
            let factors = [models[0].id(&id.to_string()), models[1].id(&class.to_string())];
            let counts = [vocabulary.occurrences(id), class_counts[class]];
            let usual = |factor: usize| match counts[factor] {
                0.0 => models[factor].step(&State::EMPTY, factors[factor]).0 * std::f32::consts::LN_10,
                count => (count / vocabulary.total).ln(),
            };
            Word { id, factors, usual: (0..MODELS).map(|factor| WEIGHTS[factor] * usual(factor)).sum() }
        };
        let words = (0..).zip(&classes).map(|(id, &class)| word(id, class)).collect();
        let endings = endings.into_iter().map(|(ending, class)| (ending, word(UNKNOWN, class))).collect();
        let unseen = word(UNKNOWN, CLASSES);
        Ok(Self { models, words, endings, unseen, openers: openers(vocabulary, sentences) })
    }

    pub fn models(&self) -> [Option<(&Model, f32)>; MODELS] {
        [0, 1].map(|factor| Some((&self.models[factor], WEIGHTS[factor] * std::f32::consts::LN_10)))
    }

    /// The text matters only for a word outside the vocabulary.
    pub fn word(&self, id: u32, text: &str) -> Word {
        *self.words.get(id as usize).or_else(|| self.endings.get(ending(text))).unwrap_or(&self.unseen)
    }

    pub fn openers(&self, word: Word) -> impl Iterator<Item = (Word, f32)> {
        self.openers.get(word.id as usize).into_iter().flatten().map(|&(id, fit)| (self.words[id as usize], fit))
    }
}

fn openers(vocabulary: &Vocabulary, sentences: &[Vec<u32>]) -> Vec<Vec<(u32, f32)>> {
    let is_function_word = |id: u32| (id as usize) < FUNCTION_WORDS && is_word(&vocabulary.words[id as usize]);
    let mut counts = vec![[0u32; FUNCTION_WORDS]; vocabulary.words.len()];
    for pair in sentences.iter().flat_map(|sentence| sentence.windows(2)).filter(|pair| is_function_word(pair[0])) {
        counts[pair[1] as usize][pair[0] as usize] += 1;
    }
    let likeliest = |(id, counts): (u32, [u32; FUNCTION_WORDS])| {
        let mut seen = Vec::from_iter((0..).zip(counts).filter(|&(_, count)| count > 0));
        seen.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let by_chance = |opener| vocabulary.occurrences(opener) * vocabulary.occurrences(id) / vocabulary.total;
        let fit = |&(opener, count): &(u32, u32)| (opener, WEIGHTS[0] * (count as f32 / by_chance(opener)).ln());
        seen.iter().take(OPENERS).map(fit).collect()
    };
    (0..).zip(counts).map(likeliest).collect()
}

fn ending(text: &str) -> &str {
    &text[text.char_indices().rev().nth(1).map_or(0, |(at, _)| at)..]
}

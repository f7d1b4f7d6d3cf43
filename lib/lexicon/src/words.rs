//! Counts a sample's words.

pub use patois_decoder::tokens::{Token, is_word, tokenize};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The id of a sentence's start and end.
pub const BOUNDARY: u32 = 0;
/// The id of any word that the sample lacked.
pub const UNKNOWN: u32 = u32::MAX;

/// One language's keys, most frequent first after [`BOUNDARY`].
#[derive(Serialize, Deserialize)]
pub struct Vocabulary {
    pub words: Vec<String>,
    pub counts: Vec<u32>,
    /// How a word is nearly always cased inside a sentence, where the sample shows that.
    pub forms: Vec<Option<String>>,
    pub total: f32,
    ids: FxHashMap<String, u32>,
}

impl Vocabulary {
    /// Counts the lines' words, and also returns each line as ids.
    pub fn count<'a>(lines: impl Iterator<Item = &'a String>) -> (Self, Vec<Vec<u32>>) {
        #[derive(Default)]
        struct Seen<'a> {
            id: u32,
            count: u32,
            forms: Vec<(&'a str, u32)>,
        }
        let mut seen = FxHashMap::<String, Seen>::default();
        let mut sentences = Vec::new();
        for tokens in lines.map(|line| tokenize(line)) {
            let ids = tokens.into_iter().map(|token| {
                let (id, shows_case) = (seen.len() as u32, !token.initial && is_word(&token.key));
                let word = seen.entry(token.key).or_insert_with(|| Seen { id, ..Seen::default() });
                word.count += 1;
                match word.forms.iter_mut().find(|form| form.0 == token.text) {
                    _ if !shows_case => {}
                    Some(form) => form.1 += 1,
                    None => word.forms.push((token.text, 1)),
                }
                word.id
            });
            sentences.push(ids.collect::<Vec<_>>());
        }
        let mut seen: Vec<_> = seen.into_iter().collect();
        seen.sort_unstable_by(|a, b| b.1.count.cmp(&a.1.count).then_with(|| a.0.cmp(&b.0)));

        let mut ranks = vec![0; seen.len()];
        let (mut words, mut counts, mut forms) = (vec![String::new()], vec![sentences.len() as u32], vec![None]);
        for (key, word) in seen {
            ranks[word.id as usize] = words.len() as u32;
            let inside: u32 = word.forms.iter().map(|form| form.1).sum();
            let usual = word.forms.iter().find(|form| form.1 as f32 >= 0.9 * inside as f32);
            words.push(key);
            counts.push(word.count);
            let shouted = |form: &&str| form.chars().count() > 1 && !form.chars().any(char::is_lowercase);
            forms.push(usual.map(|form| form.0).filter(|form| !shouted(form)).map(str::to_owned));
        }
        sentences.iter_mut().flatten().for_each(|id| *id = ranks[*id as usize]);
        let total = counts.iter().map(|&count| u64::from(count)).sum::<u64>() as f32;
        let ids = words.iter().cloned().zip(0..).collect();
        (Self { words, counts, forms, total, ids }, sentences)
    }

    pub fn id(&self, key: &str) -> u32 {
        self.ids.get(key).copied().unwrap_or(UNKNOWN)
    }

    pub fn occurrences(&self, id: u32) -> f32 {
        self.counts.get(id as usize).map_or(0.0, |&count| count as f32)
    }

    pub fn form(&self, id: u32) -> Option<&str> {
        self.forms.get(id as usize)?.as_deref()
    }

    /// The words that are translated, with their ids.
    pub fn translatable(&self) -> impl Iterator<Item = (u32, &str)> {
        (0..).zip(self.words.iter().map(String::as_str)).filter(|(_, key)| is_word(key))
    }
}

//! Restores case: the decoder chooses among each word's known spellings, with a model of cased text.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use patois_corpus::SealedFormat;
use patois_decoder::tokens::{capitalise, is_capitalised};
use patois_decoder::{Chart, Choice, Decoder};
use patois_ngram::{Model, Settings};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::text::{is_markup, is_verbatim, lowercase, split};

const FORMAT: SealedFormat = SealedFormat { name: "casing", version: 1 };
const ORDER: usize = 3;
const MOST_SPELLINGS: usize = 3;
const BEAM: usize = 6;

#[derive(Serialize, Deserialize)]
pub struct Casing {
    /// Most frequent first, for the words that are not always in lower case.
    spellings: BTreeMap<String, Vec<String>>,
    model: Model,
    /// Most sentences open with a capital.
    capitalises: bool,
}

fn first_word(tokens: &[String]) -> Option<usize> {
    tokens.iter().position(|token| token.contains(char::is_alphanumeric) && !is_markup(token))
}

impl Casing {
    pub fn train(lines: &[String]) -> Result<Self> {
        let sentences = || lines.iter().flat_map(|line| patois_corpus::sentences(line)).map(split);
        // How often a spelling is seen inside a sentence, and at its start, where a capital says little.
        let mut counts = FxHashMap::<String, [u32; 2]>::default();
        let mut capitals = 0i64;
        for tokens in sentences() {
            let first = first_word(&tokens);
            capitals += first.map_or(0, |first| if is_capitalised(&tokens[first]) { 1 } else { -1 });
            for (at, token) in tokens.into_iter().enumerate() {
                counts.entry(token).or_default()[usize::from(first == Some(at))] += 1;
            }
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        let mut spellings = BTreeMap::<_, Vec<_>>::new();
        for (spelling, [inside, _]) in counts {
            let known = spellings.entry(lowercase(&spelling)).or_default();
            if known.is_empty() || (inside > 0 && known.len() < MOST_SPELLINGS) {
                known.push(spelling);
            }
        }
        let as_inside = |mut tokens: Vec<String>| {
            if let Some(first) = first_word(&tokens) {
                tokens[first] = spellings[&lowercase(&tokens[first])][0].clone();
            }
            Ok(tokens.join(" "))
        };
        let model = Model::train(sentences().map(as_inside), &Settings { order: ORDER, ..Settings::default() })?;
        spellings.retain(|word, spellings| *spellings != [word.as_str()]);
        Ok(Self { spellings, model, capitalises: capitals > 0 })
    }

    /// Cases a sentence, but for the words that were copied from its `source`.
    pub fn restore(&self, words: &[(&str, bool)], source: &[String]) -> Vec<String> {
        let mut chart = Chart::new(vec![true; words.len()]);
        for (at, &(word, is_copied)) in words.iter().enumerate() {
            let known = self.spellings.get(word).filter(|_| !is_copied);
            for payload in known.into_iter().flatten().map(String::as_str).chain(known.is_none().then_some(word)) {
                let choice = Choice { span: at..at + 1, score: 0.0, fluency: 0.0, orientation: [0.0; 6], payload };
                chart.add(choice, [[self.model.id(payload), 0]]);
            }
        }
        let (models, pops) = ([Some((&self.model, 1.0)), None], BEAM * MOST_SPELLINGS);
        let path = Decoder { models, distortion: 0.0, reach: 0, pops, beam: BEAM, width: 4.0 }.decode(&chart).best();
        let mut tokens = Vec::from_iter(path.into_iter().map(|number| chart.choice(number).payload.to_owned()));
        // A source with no capital at all may come from a corpus without them, and so says nothing.
        let opens_small = first_word(source).is_some_and(|first| source[first].starts_with(char::is_lowercase))
            && source.iter().any(|token| is_capitalised(token));
        let first = first_word(&tokens).filter(|&first| !is_verbatim(&tokens[first]));
        if let Some(first) = first.filter(|_| self.capitalises && !opens_small) {
            tokens[first] = capitalise(&tokens[first]);
        }
        let letters = || source.iter().filter(|token| !is_verbatim(token)).flat_map(|token| token.chars());
        if !letters().any(char::is_lowercase) && letters().filter(|letter| letter.is_uppercase()).count() > 1 {
            tokens.iter_mut().filter(|token| !is_verbatim(token)).for_each(|token| *token = token.to_uppercase());
        }
        tokens
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        FORMAT.save(path, self)
    }

    pub fn load(path: &Path) -> Result<Self> {
        FORMAT.load(path)
    }
}

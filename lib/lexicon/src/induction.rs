//! Rounds of translating both samples, and learning from the links on which the two directions agree.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::candidates::Proposer;
use crate::decoder::{Decoder, Slot, Step};
use crate::language::Language;
use crate::language_model::FUNCTION_WORDS;
use crate::mapping::{Mapping, Pair, Space, mutual};
use crate::spelling::{Rules, similarity};
use crate::translator::Translator;
use crate::vectors;
use crate::words::{BOUNDARY, UNKNOWN, is_word};

const ROUNDS: usize = 4;
/// How much of each sample a round translates.
const ROUND_TOKENS: usize = 100000;
const MOST_ENTRIES: usize = 100000;
/// Languages less close than this are taken to differ in word order and function words too.
const DISTANT: f32 = 0.5;
const ONE_SIDED: f32 = 0.05;
const BACKWARD: f32 = 0.5;
/// The share of a function word's uses that is presumed to have no counterpart.
const UNLINKED: f32 = 0.05;

/// For each source word, how often it stood for each target word, or for none (`BOUNDARY`).
type Links = Vec<Vec<(u32, f32)>>;

struct Round<'a> {
    languages: &'a [Language; 2],
    space: Space,
    pairs: Vec<Pair>,
    links: [Links; 2],
    reorders: bool,
}

/// Both directions, and the languages' closeness.
pub fn induce(languages: &[Language; 2], samples: &[Vec<Vec<u32>>; 2], seed: u64) -> ([Translator; 2], f64) {
    let vocabularies = [&languages[0].vocabulary, &languages[1].vocabulary];
    let mapping = Mapping::new(vocabularies, both(|side| vectors::train(vocabularies[side], &samples[side], seed)));
    let space = mapping.self_learn();
    let mut round = Round { languages, pairs: space.pairs(), space, links: Default::default(), reorders: false };
    round.reorders = round.closeness() < DISTANT;
    for number in 0..ROUNDS {
        let parts = both(|side| {
            let stride = (vocabularies[side].total as usize).div_ceil(ROUND_TOKENS);
            samples[side].iter().skip(number % stride).step_by(stride).collect::<Vec<_>>()
        });
        let translators = both(|side| {
            let mut used = vec![false; vocabularies[side].words.len()];
            parts[side].iter().copied().flatten().for_each(|&id| used[id as usize] = true);
            round.translator(side, &used)
        });
        let counts = both(|side| round.count_links(side, &translators[side], &parts[side]));
        round.links = both(|side| round.agree(side, &counts));
        round.pairs = mutual(&both(|side| {
            round.links[side].iter().map(|links| links.iter().map(|link| link.0).take(1).collect()).collect()
        }));
        round.space = mapping.fit(&round.pairs, usize::MAX);
    }
    let entries = |side: usize| vec![true; vocabularies[side].words.len().min(MOST_ENTRIES)];
    (both(|side| round.translator(side, &entries(side))), round.closeness().into())
}

pub fn both<T: Send>(work: impl Fn(usize) -> T + Sync) -> [T; 2] {
    rayon::join(|| work(0), || work(1)).into()
}

impl Round<'_> {
    fn spelled_pairs(&self, side: usize) -> impl Iterator<Item = (u32, &str, &str)> {
        let text = |side: usize, pair: &Pair| self.languages[side].vocabulary.words[pair[side] as usize].as_str();
        let pairs = self.pairs.iter().map(move |pair| (pair[side], text(side, pair), text(1 - side, pair)));
        pairs.filter(|(_, word, other)| is_word(word) && is_word(other))
    }

    fn closeness(&self) -> f32 {
        let (mut alike, mut total) = (0.0, 0.0);
        for (id, word, other) in self.spelled_pairs(0) {
            let count = self.languages[0].vocabulary.occurrences(id);
            alike += count * similarity(word, other);
            total += count;
        }
        alike / total.max(1.0)
    }

    fn translator(&self, side: usize, wanted: &[bool]) -> Translator {
        let (source, target) = (&self.languages[side], &self.languages[1 - side]);
        let rules = Rules::learn(&self.spelled_pairs(side).map(|(_, word, other)| (word, other)).collect::<Vec<_>>());
        let proposer = Proposer { source, target, rules: &rules, space: Some((&self.space, side)) };
        let table = wanted.par_iter().zip(&source.vocabulary.words).enumerate().map(|(id, (&wanted, key))| {
            if wanted { proposer.propose(key, &self.links_of(side, id)) } else { Vec::new() }
        });
        let table = table.collect();
        let insertion = |id| {
            let links = self.links_of(1 - side, id);
            let unlinked = links.iter().find(|link| link.0 == BOUNDARY).map_or(0.0, |link| link.1);
            let share = unlinked / (links.iter().map(|link| link.1).sum::<f32>() + 1.0);
            (share.max(UNLINKED) * target.vocabulary.occurrences(id as u32) / target.vocabulary.total).ln()
        };
        Translator {
            table,
            rules,
            decoder: Decoder { reorders: self.reorders, insertions: (0..FUNCTION_WORDS).map(insertion).collect() },
        }
    }

    fn links_of(&self, side: usize, id: usize) -> Vec<(u32, f32)> {
        let mut links = self.links[side].get(id).cloned().unwrap_or_default();
        if self.reorders && id < FUNCTION_WORDS {
            links.push((BOUNDARY, UNLINKED * links.iter().map(|link| link.1).sum::<f32>().max(2.0)));
        }
        links
    }

    /// How often each pair was linked, scaled up to the smaller of the two whole samples.
    fn count_links(&self, side: usize, translator: &Translator, sentences: &[&Vec<u32>]) -> FxHashMap<Pair, f32> {
        let (source, target) = (&self.languages[side], &self.languages[1 - side]);
        let links = sentences.par_iter().flat_map_iter(|sentence| {
            let slots = sentence.iter().map(|&id| Slot {
                candidates: &translator.table[id as usize],
                movable: is_word(&source.vocabulary.words[id as usize]),
            });
            translator.decoder.decode(&target.model, &slots.collect::<Vec<_>>()).into_iter().map(|step| match step {
                Step::Translate(at, candidate) => [sentence[at], candidate.word.id],
                Step::Insert(id) => [BOUNDARY, id],
            })
        });
        let mut counts = FxHashMap::default();
        for link in links.filter(|link| link[1] != UNKNOWN).collect::<Vec<_>>() {
            *counts.entry(link).or_default() += 1.0;
        }
        counts
    }

    /// The geometric mean of both directions' counts, so that neither can funnel many words into a common one.
    fn agree(&self, side: usize, counts: &[FxHashMap<Pair, f32>; 2]) -> Links {
        let mut links = vec![Vec::new(); self.languages[side].vocabulary.words.len()];
        let reversed = counts[1 - side].keys().map(|&[other, word]| [word, other]);
        for [word, other] in
            counts[side].keys().copied().chain(reversed.filter(|link| !counts[side].contains_key(link)))
        {
            let forward = counts[side].get(&[word, other]).unwrap_or(&0.0);
            let backward = counts[1 - side].get(&[other, word]).unwrap_or(&0.0);
            let count = forward.powf(1.0 - BACKWARD) * backward.powf(BACKWARD) + ONE_SIDED * (forward + backward);
            links[word as usize].push((other, count));
        }
        links.iter_mut().for_each(|links| links.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))));
        links
    }
}

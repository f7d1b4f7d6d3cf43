//! Rounds of translating both samples, and learning from the links on which the two directions agree.

use rayon::prelude::*;

use crate::candidates::Proposer;
use crate::choices::{Chooser, Slot, Step};
use crate::fluency::FUNCTION_WORDS;
use crate::language::Language;
use crate::links::{Counts, Links, agree};
use crate::mapping::{Mapping, Pair, Space, mutual};
use crate::spelling::{Rules, similarity};
use crate::translator::Translator;
use crate::vectors;
use crate::words::{BOUNDARY, UNKNOWN, is_word};

const ROUNDS: usize = 6;
/// How much of each sample a round translates.
const ROUND_TOKENS: usize = 100_000;
/// The decoder's trust in the lexicon rises from this to 1, so that early mistakes can be undone.
const FIRST_TRUST: f32 = 0.6;
/// Rarer words get their candidates when they are met, by spelling alone.
const MOST_ENTRIES: usize = 100_000;
/// Languages less close than this are taken to differ in word order and function words too.
const DISTANT: f32 = 0.45;
/// The share of a function word's uses that is presumed to have no counterpart.
const UNLINKED: f32 = 0.05;

/// What has been learned so far.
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
    let sizes = vocabularies.map(|vocabulary| vocabulary.words.len());
    let mapping = Mapping::new(vocabularies, both(|side| vectors::train(vocabularies[side], &samples[side], seed)));
    let space = mapping.self_learn();
    let mut round = Round { languages, pairs: space.pairs(), space, links: Default::default(), reorders: false };
    round.reorders = round.closeness() < DISTANT;
    for number in 0..ROUNDS {
        let trust = FIRST_TRUST + (1.0 - FIRST_TRUST) * number as f32 / (ROUNDS - 1) as f32;
        let counts = both(|side| {
            let stride = (vocabularies[side].total as usize).div_ceil(ROUND_TOKENS).min(samples[side].len());
            let part: Vec<_> = samples[side].iter().skip(number % stride).step_by(stride).collect();
            let mut counts = Counts::default();
            round.link(side, &part, trust).into_iter().for_each(|link| *counts.entry(link).or_default() += 1.0);
            counts
        });
        round.links = both(|side| agree(&counts[side], &counts[1 - side], sizes[side]));
        let first_choices = |links: &Links| links.iter().map(|links| links.first().map(|link| link.0)).collect();
        round.pairs = mutual(round.links.each_ref().map(first_choices));
        round.space = mapping.refit(&round.pairs);
    }
    let translators = both(|side| round.translator(side, &vec![true; sizes[side].min(MOST_ENTRIES)]));
    (translators, round.closeness().into())
}

pub fn both<T: Send>(work: impl Fn(usize) -> T + Sync) -> [T; 2] {
    rayon::join(|| work(0), || work(1)).into()
}

impl Round<'_> {
    /// The pairs of words as (source id, source, target).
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

    /// A translator with candidates for the wanted source ids.
    fn translator(&self, side: usize, wanted: &[bool]) -> Translator {
        let (source, target) = (&self.languages[side], &self.languages[1 - side]);
        let rules = Rules::learn(&self.spelled_pairs(side).map(|(_, word, other)| (word, other)).collect::<Vec<_>>());
        let proposer = Proposer { source, target, rules: &rules, space: Some((&self.space, side)) };
        let candidates = |id: usize| proposer.propose(&source.vocabulary.words[id], &self.links_of(side, id));
        let table = (0..wanted.len()).into_par_iter().map(|id| if wanted[id] { candidates(id) } else { Vec::new() });
        let table = table.collect();

        // A word is inserted in this direction as often as it is dropped in the other.
        let insertion = |id| {
            let links = self.links_of(1 - side, id);
            let unlinked = links.iter().find(|link| link.0 == BOUNDARY).map_or(0.0, |link| link.1);
            let share = unlinked / (links.iter().map(|link| link.1).sum::<f32>() + 1.0);
            (share.max(UNLINKED) * target.vocabulary.occurrences(id as u32) / target.vocabulary.total).ln()
        };
        let insertions = (0..FUNCTION_WORDS).map(insertion).collect();
        let chooser = Chooser { reorders: self.reorders, trust: 1.0, insertions };
        Translator { table, rules, chooser, unlisted: Default::default() }
    }

    fn links_of(&self, side: usize, id: usize) -> Vec<(u32, f32)> {
        let mut links = self.links[side].get(id).cloned().unwrap_or_default();
        if self.reorders && id < FUNCTION_WORDS {
            links.push((BOUNDARY, UNLINKED * links.iter().map(|link| link.1).sum::<f32>().max(2.0)));
        }
        links
    }

    /// Translates the sentences, and lists what each word became.
    fn link(&self, side: usize, sentences: &[&Vec<u32>], trust: f32) -> Vec<Pair> {
        let (source, target) = (&self.languages[side].vocabulary, &self.languages[1 - side].fluency);
        let mut used = vec![false; source.words.len()];
        sentences.iter().copied().flatten().for_each(|&id| used[id as usize] = true);
        let Translator { table, chooser, .. } = self.translator(side, &used);
        let chooser = Chooser { trust, ..chooser };
        let slot = |&id: &u32| Slot { candidates: &table[id as usize], movable: is_word(&source.words[id as usize]) };
        let links = sentences.par_iter().flat_map_iter(|sentence| {
            chooser.choose(target, &sentence.iter().map(slot).collect::<Vec<_>>()).into_iter().map(|step| match step {
                Step::Translate(at, candidate) => [sentence[at], candidate.word.id],
                Step::Insert(id) => [BOUNDARY, id],
            })
        });
        links.filter(|link| link[1] != UNKNOWN).collect()
    }
}

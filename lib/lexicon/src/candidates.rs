//! A word's possible translations, weighed by spelling, context, frequency and the decoder's earlier choices.

use serde::{Deserialize, Serialize};

use crate::fluency::Word;
use crate::language::Language;
use crate::letters::Letters;
use crate::mapping::Space;
use crate::spelling::{Rules, similarity};
use crate::words::{BOUNDARY, UNKNOWN, Vocabulary, is_word};

// Weights of the prior's features, in nats.
const CONTEXT: f32 = 15.0;
const SIMILARITY: f32 = 4.0;
const FREQUENCY: f32 = 1.0;
const KNOWN: f32 = 3.5;
const PLAUSIBILITY: f32 = 0.3;
/// The CSLS that speaks neither for a pair nor against it.
const NEUTRAL_CSLS: f32 = -0.2;
/// The vector of a word seen this often is half believed.
const DOUBT: f32 = 5.0;
/// The spelling probability granted to any pair, since not every translation is a cognate.
const UNRELATED: f32 = 0.001;
/// The prior is worth this many sightings, plus this share of the word's.
const PRIOR_COUNT: f32 = 1.0;
const PRIOR_SHARE: f32 = 0.1;
const MOST_CANDIDATES: usize = 6;
const WIDEST_GAP: f32 = 5.0;

#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    pub word: Word,
    /// The spelling of a word outside the target's vocabulary.
    novel: Option<Box<str>>,
    /// ln P(candidate | source word).
    pub score: f32,
}

impl Candidate {
    fn new(target: &Language, id: u32, text: &str, score: f32) -> Self {
        Self { word: target.fluency.word(id, text), novel: (id == UNKNOWN).then(|| text.into()), score }
    }

    pub fn is_drop(&self) -> bool {
        self.word.id == BOUNDARY
    }

    pub fn text<'a>(&'a self, target: &'a Vocabulary) -> &'a str {
        self.novel.as_deref().unwrap_or_else(|| &target.words[self.word.id as usize])
    }
}

pub struct Proposer<'a> {
    pub source: &'a Language,
    pub target: &'a Language,
    pub rules: &'a Rules,
    /// The shared space and the source's side of it, while the lexicon is being induced.
    pub space: Option<(&'a Space, usize)>,
}

impl Proposer<'_> {
    /// Best first, with a word among them. `links` counts what the word was translated as, `BOUNDARY` meaning nothing.
    pub fn propose(&self, key: &str, links: &[(u32, f32)]) -> Vec<Candidate> {
        if !is_word(key) {
            return vec![Candidate::new(self.target, self.target.vocabulary.id(key), key, 0.0)];
        }
        let mut candidates = self.prior(key);
        let linked: f32 = links.iter().map(|link| link.1).sum();
        let weight = PRIOR_COUNT + PRIOR_SHARE * linked;
        let best = candidates.iter().map(|candidate| candidate.score).fold(f32::MIN, f32::max);
        let total: f32 = candidates.iter().map(|candidate| (candidate.score - best).exp()).sum();
        candidates.iter_mut().for_each(|candidate| candidate.score = weight * (candidate.score - best).exp() / total);
        for &(id, count) in links {
            match candidates.iter_mut().find(|candidate| candidate.word.id == id) {
                Some(candidate) => candidate.score += count,
                None => candidates.push(Candidate::new(self.target, id, "", count)),
            }
        }
        candidates.iter_mut().for_each(|candidate| candidate.score = (candidate.score / (weight + linked)).ln());
        candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
        let floor =
            candidates.iter().find(|candidate| !candidate.is_drop()).map_or(0.0, |best| best.score) - WIDEST_GAP;
        candidates.into_iter().take(MOST_CANDIDATES).filter(|candidate| candidate.score >= floor).collect()
    }

    fn prior(&self, key: &str) -> Vec<Candidate> {
        let (source, target) = (&self.source.vocabulary, &self.target.vocabulary);
        let (word, outcomes) = (source.id(key), self.rules.apply(key));
        let mut known = self.target.letters.known(&outcomes);
        let shortlist = self.space.map_or(&[][..], |(space, side)| space.shortlist(side, word));
        for &id in shortlist.iter().chain(&[target.id(key)]) {
            if id != UNKNOWN && is_word(&target.words[id as usize]) && known.iter().all(|other| other.0 != id) {
                known.push((id, 0.0));
            }
        }
        let mut novel = Letters::novel(&outcomes);
        novel.retain(|(text, _)| is_word(text) && target.id(text) == UNKNOWN);
        if novel.is_empty() && known.is_empty() {
            novel.push((key.into(), 0.0));
        }

        let smaller = source.total.min(target.total);
        let log_count = |words: &Vocabulary, id| (words.occurrences(id) * smaller / words.total + 1.0).ln();
        let candidate = |id: u32, text: &str, spelled: f32, bonus: f32| {
            let context = self.space.and_then(|(space, side)| space.csls(side, word, id));
            let evidence = source.occurrences(word).min(target.occurrences(id));
            let score = (spelled + UNRELATED).ln()
                + SIMILARITY * (similarity(key, text) - 0.3).max(0.0)
                + CONTEXT * context.map_or(0.0, |csls| csls - NEUTRAL_CSLS) * evidence / (evidence + DOUBT)
                - FREQUENCY * (log_count(source, word) - log_count(target, id)).abs();
            Candidate::new(self.target, id, text, score + bonus)
        };
        let looks: Vec<f32> = novel.iter().map(|(text, _)| self.target.letters.plausibility(text)).collect();
        let best = looks.iter().copied().fold(f32::MIN, f32::max);
        let novel = novel.iter().zip(looks);
        let novel =
            novel.map(|((text, spelled), looks)| candidate(UNKNOWN, text, *spelled, PLAUSIBILITY * (looks - best)));
        let known = known.iter().map(|&(id, spelled)| candidate(id, &target.words[id as usize], spelled, KNOWN));
        known.chain(novel).collect()
    }
}

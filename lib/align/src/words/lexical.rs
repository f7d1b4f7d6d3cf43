//! Which words translate which: counts of links between words, smoothed by those between their prefixes.

use rustc_hash::FxHashMap;

use super::side::Side;
use super::spelling::bare_letters;

/// The weight of a certain link. Whole numbers add up alike in any order, and can be taken away exactly.
pub const CERTAIN: f32 = 1024.0;
/// The links that each known translation of a word adds to its doubt.
const NOVELTY: f32 = 2.0;

/// A link that the last round believed in.
#[derive(Clone, Copy)]
pub struct SoftLink {
    /// In the source and in the target.
    pub positions: [u16; 2],
    pub weight: u16,
}

/// One side's words, grouped by a prefix.
struct Groups {
    of_word: Vec<u32>,
    /// The side's tokens for each of the group's.
    surprise: Vec<f32>,
    /// The weight of each group's links.
    linked: Vec<u64>,
    /// The weight that each group gives to the coarser level.
    doubt: Vec<f32>,
}

impl Groups {
    fn new(side: &Side, letters: Option<usize>) -> Self {
        let mut numbers = FxHashMap::default();
        let of_word = Vec::from_iter(side.words.iter().map(|word| {
            let prefix = letters.map_or_else(|| word.clone(), |letters| bare_letters(word).take(letters).collect());
            let next = numbers.len() as u32;
            *numbers.entry(prefix).or_insert(next)
        }));
        let mut counts = vec![0; numbers.len()];
        of_word.iter().zip(&side.counts).for_each(|(&group, count)| counts[group as usize] += count);
        let surprise = counts.iter().map(|&count| side.token_count() as f32 / count as f32).collect();
        Self { of_word, surprise, linked: vec![0; counts.len()], doubt: vec![CERTAIN; counts.len()] }
    }
}

/// A token as a level sees it, without the links of the token's own pair.
struct Token {
    group: u32,
    /// The first position of the same group in the sentence.
    first: usize,
    surprise: f32,
    /// The probability that a unit of weight gives.
    share: f32,
    /// The probability that is left for the coarser level.
    rest: f32,
}

/// The counts at one length of prefix. Both directions share them.
pub struct Level {
    groups: [Groups; 2],
    /// By the source's group, then the target's.
    weights: Vec<FxHashMap<u32, u32>>,
}

impl Level {
    /// Of whole words, if `letters` is `None`.
    pub fn new(sides: &[Side; 2], letters: Option<usize>) -> Self {
        let groups = sides.each_ref().map(|side| Groups::new(side, letters));
        Self { weights: vec![FxHashMap::default(); groups[0].linked.len()], groups }
    }

    pub fn recount(&mut self, sides: &[Side; 2], links: &[Vec<SoftLink>]) {
        self.weights.fill_with(FxHashMap::default);
        for groups in &mut self.groups {
            groups.linked.fill(0);
            groups.doubt.fill(CERTAIN);
        }
        for (pair, links) in links.iter().enumerate() {
            let sentences = sides.each_ref().map(|side| side.sentence(pair));
            for link in links {
                let [source, target] = [0, 1].map(|side| {
                    let groups = &mut self.groups[side];
                    let group = groups.of_word[sentences[side][usize::from(link.positions[side])] as usize];
                    groups.linked[group as usize] += u64::from(link.weight);
                    group
                });
                let weight = self.weights[source as usize].entry(target).or_default();
                *weight = weight.saturating_add(link.weight.into());
            }
        }
        // As in Witten-Bell smoothing, a word with many translations is likelier to have yet another.
        for (source, row) in self.weights.iter().enumerate() {
            for (&target, &weight) in row {
                let novelty = NOVELTY * (weight as f32).min(CERTAIN);
                self.groups[0].doubt[source] += novelty;
                self.groups[1].doubt[target as usize] += novelty;
            }
        }
    }

    fn tokens(&self, side: usize, sentence: &[u32], own: &[SoftLink]) -> Vec<Token> {
        let groups = &self.groups[side];
        let numbers = Vec::from_iter(sentence.iter().map(|&word| groups.of_word[word as usize]));
        let firsts = Vec::from_iter(numbers.iter().map(|group| numbers.iter().take_while(|&n| n != group).count()));
        let mut own_weights = vec![0; sentence.len()];
        for link in own {
            own_weights[firsts[usize::from(link.positions[side])]] += u64::from(link.weight);
        }
        let token = |(&group, first): (&u32, usize)| {
            let index = group as usize;
            let share = 1.0 / ((groups.linked[index] - own_weights[first]) as f32 + groups.doubt[index]);
            Token { group, first, surprise: groups.surprise[index], share, rest: groups.doubt[index] * share }
        };
        numbers.iter().zip(firsts).map(token).collect()
    }

    /// Refines the coarser level's `odds`, `[source, target]`: how much likelier than its frequency the source token
    /// makes the target token, and the reverse.
    ///
    /// The pair's `own` links are left out of the counts. Otherwise a rare word would confirm whatever it was first
    /// linked to.
    pub fn refine(&self, sentences: [&[u32]; 2], own: &[SoftLink], odds: &mut [[f32; 2]]) {
        let [sources, targets] = [0, 1].map(|side| self.tokens(side, sentences[side], own));
        let mut own_weights = vec![0u32; odds.len()];
        for &SoftLink { positions: [source, target], weight } in own {
            let cell = sources[usize::from(source)].first * targets.len() + targets[usize::from(target)].first;
            own_weights[cell] += u32::from(weight);
        }
        for (source, odds) in sources.iter().zip(odds.chunks_exact_mut(targets.len())) {
            let (row, own) = (&self.weights[source.group as usize], &own_weights[source.first * targets.len()..]);
            for (target, [forward, reverse]) in targets.iter().zip(odds) {
                let weight = row.get(&target.group).map_or(0, |weight| weight - own[target.first]) as f32;
                *forward = weight * source.share * target.surprise + source.rest * *forward;
                *reverse = weight * target.share * source.surprise + target.rest * *reverse;
            }
        }
    }
}

//! Spelling rules: what each letter becomes between its neighbours, learned from pairs of words.

use rapidfuzz::distance::levenshtein;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The letters that a rule sees, in the order in which it takes them in.
const OFFSETS: [isize; 6] = [0, 1, -1, 2, -2, 3];
const LONGEST_PIECE: usize = 3;
const ALIGNMENT_ROUNDS: usize = 3;
/// How many sightings the shorter context is worth, for each outcome seen in the longer.
const BACKOFF: f32 = 3.0;
const MOST_RULES: usize = 10;
const RAREST_RULE: f32 = 0.001;

/// What one letter becomes: up to three letters, padded with NUL.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Piece([char; LONGEST_PIECE]);

impl Piece {
    fn new(letters: &[char]) -> Self {
        Self(std::array::from_fn(|at| letters.get(at).copied().unwrap_or('\0')))
    }

    pub fn letters(self) -> impl Iterator<Item = char> {
        self.0.into_iter().take_while(|&letter| letter != '\0')
    }
}

/// A letter's outcomes with their probabilities, likeliest first.
pub type Outcomes = Vec<(Piece, f32)>;

#[derive(Default, Serialize, Deserialize)]
pub struct Rules(FxHashMap<u128, Outcomes>);

impl Rules {
    /// Pairs that are not related by spelling are found out and ignored.
    pub fn learn(pairs: &[(&str, &str)]) -> Self {
        let pairs: Vec<[Vec<char>; 2]> =
            pairs.iter().map(|(a, b)| [a.chars().collect(), b.chars().collect()]).collect();
        let mut sightings: Vec<(Vec<u128>, Piece)> = Vec::new();
        for (word, pieces) in align_related(&pairs) {
            sightings.extend(pieces.into_iter().enumerate().map(|(at, piece)| (contexts(word, at).collect(), piece)));
        }
        sightings.sort_unstable();

        let mut rules = FxHashMap::<u128, Outcomes>::default();
        for depth in 0..OFFSETS.len() {
            for group in sightings.chunk_by(|a, b| a.0[depth] == b.0[depth]) {
                let mut seen: Vec<_> = group.iter().map(|sighting| sighting.1).collect();
                seen.sort_unstable();
                let seen: Vec<_> = seen.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as f32)).collect();
                let shorter = depth.checked_sub(1).map(|shorter| &rules[&group[0].0[shorter]][..]);
                let outcomes = interpolate(seen, shorter.unwrap_or_default());
                rules.insert(group[0].0[depth], outcomes);
            }
        }
        Self(rules)
    }

    /// Each letter's outcomes. A letter that no rule knows stays as it is.
    pub fn apply(&self, word: &str) -> Vec<Outcomes> {
        let word: Vec<char> = word.chars().collect();
        let outcomes = |at| match contexts(&word, at).map_while(|context| self.0.get(&context)).last() {
            Some(outcomes) => outcomes.clone(),
            None => vec![(Piece::new(&word[at..=at]), 1.0)],
        };
        (0..word.len()).map(outcomes).collect()
    }
}

/// Ever longer contexts of one letter, packed at 21 bits a letter.
fn contexts(word: &[char], at: usize) -> impl Iterator<Item = u128> {
    OFFSETS.iter().scan(0, move |context, &offset| {
        let letter = at.checked_add_signed(offset).and_then(|at| word.get(at)).unwrap_or(&' ');
        *context = *context << 21 | u128::from(*letter);
        Some(*context)
    })
}

/// Witten-Bell smoothing of counts towards a shorter context's probabilities.
fn interpolate(mut outcomes: Outcomes, shorter: &[(Piece, f32)]) -> Outcomes {
    let weight = BACKOFF * outcomes.len() as f32;
    for &(piece, probability) in shorter {
        match outcomes.iter_mut().find(|outcome| outcome.0 == piece) {
            Some(outcome) => outcome.1 += weight * probability,
            None => outcomes.push((piece, weight * probability)),
        }
    }
    let total: f32 = outcomes.iter().map(|outcome| outcome.1).sum();
    outcomes.sort_by(|a, b| b.1.total_cmp(&a.1));
    let shares = outcomes.into_iter().map(|(piece, count)| (piece, count / total));
    shares.take(MOST_RULES).filter(|outcome| outcome.1 > RAREST_RULE).collect()
}

/// Viterbi training of the letter alignments, keeping the pairs that they explain better than chance does.
fn align_related(pairs: &[[Vec<char>; 2]]) -> Vec<(&[char], Vec<Piece>)> {
    const CHANCE: f32 = -2.0;
    let mut learned = FxHashMap::<(char, Piece), f32>::default();
    let mut aligned = Vec::new();
    for round in 0..ALIGNMENT_ROUNDS {
        let score = |letter: char, piece: &[char]| {
            let edits = piece.len().max(1) - usize::from(piece.contains(&letter));
            let untrained = -3.0 * edits as f32 - if piece.len() == 1 { 0.0 } else { 1.0 };
            learned.get(&(letter, Piece::new(piece))).copied().unwrap_or(untrained - 4.0 * round.min(1) as f32)
        };
        let related = pairs.par_iter().filter_map(|[word, other]| {
            let (pieces, score) = align(word, other, score)?;
            (round == 0 || score > CHANCE * other.len() as f32).then_some((&word[..], pieces))
        });
        aligned = related.collect();
        let mut totals = FxHashMap::<char, f32>::default();
        learned.clear();
        for (&letter, &piece) in aligned.iter().flat_map(|(word, pieces)| word.iter().zip(pieces)) {
            *learned.entry((letter, piece)).or_default() += 1.0;
            *totals.entry(letter).or_default() += 1.0;
        }
        learned.iter_mut().for_each(|((letter, _), count)| *count = ((*count - 0.9) / totals[letter]).ln());
    }
    aligned
}

/// The best way to cut `other` into a piece for each letter of `word`.
fn align(word: &[char], other: &[char], score: impl Fn(char, &[char]) -> f32) -> Option<(Vec<Piece>, f32)> {
    let width = other.len() + 1;
    let mut best = vec![(f32::NEG_INFINITY, 0); (word.len() + 1) * width];
    best[0].0 = 0.0;
    for (at, &letter) in word.iter().enumerate() {
        for start in at.saturating_sub(4)..width.min(at + 5) {
            let before = best[at * width + start].0;
            for end in (start..width).take(LONGEST_PIECE + 1).filter(|_| before.is_finite()) {
                let (total, cell) = (before + score(letter, &other[start..end]), &mut best[(at + 1) * width + end]);
                if total > cell.0 {
                    *cell = (total, start);
                }
            }
        }
    }
    let total = best.last().map(|cell| cell.0).filter(|total| total.is_finite())?;
    let (mut pieces, mut end) = (Vec::new(), other.len());
    for at in (1..=word.len()).rev() {
        let start = best[at * width + end].1;
        pieces.push(Piece::new(&other[start..end]));
        end = start;
    }
    pieces.reverse();
    Some((pieces, total))
}

/// The word in plain Latin letters, so that accents and scripts do not hide a likeness.
pub fn romanise(word: &str) -> Vec<u8> {
    deunicode::deunicode(word).to_ascii_lowercase().into_bytes()
}

/// Normalised Levenshtein similarity of the romanised words.
pub fn similarity(a: &str, b: &str) -> f32 {
    levenshtein::normalized_similarity(romanise(a), romanise(b)) as f32
}

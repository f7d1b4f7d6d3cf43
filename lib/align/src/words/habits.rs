//! What words do in one direction, whatever they translate: go without an origin, jump, and have fertility.

use std::array::from_fn;

use super::hmm::{JUMPS, Jumps, REACH, Step, sum};
use super::tally::Tally;

/// The commonest words have habits of their own. All others share the last class.
const CLASSES: usize = 512;
/// A token is the origin of 0, 1, 2 or 3 tokens, or of more.
const FERTILITIES: usize = 5;
/// Links below this posterior do not count towards fertility.
const NEGLIGIBLE: f32 = 0.01;
/// The odds of one more token for an origin that has the highest fertility.
const YET_ANOTHER: f32 = 0.2;
/// In word-for-word text, an origin without links would otherwise draw every token to itself at once.
const MOST_WELCOME: f32 = 20.0;
/// The average token's odds of having no origin. If it were learned, it would absorb every word that is still unknown.
const ALONE: f32 = 0.05;

type Fertility = [f32; FERTILITIES];

fn class(word: u32) -> usize {
    (word as usize).min(CLASSES - 1)
}

/// The distribution of all classes together, and that of each, smoothed towards it.
fn estimate<const N: usize>(tallies: &[Tally<N>], guess: [f32; N]) -> ([f32; N], Vec<[f32; N]>) {
    let mut all = Tally::default();
    tallies.iter().for_each(|tally| all.merge(tally));
    let overall = all.smoothed(guess, 100.0);
    (overall, tallies.iter().map(|tally| tally.smoothed(overall, 20.0)).collect())
}

/// By class.
pub struct Observed {
    alone: Vec<Tally<2>>,
    jumps: Vec<Tally<JUMPS>>,
    fertility: Vec<Tally<FERTILITIES>>,
}

impl Default for Observed {
    fn default() -> Self {
        Self {
            alone: vec![Tally::default(); CLASSES],
            jumps: vec![Tally::default(); CLASSES],
            fertility: vec![Tally::default(); CLASSES],
        }
    }
}

impl Observed {
    /// `posteriors` is `[emitted, origins]`.
    pub fn add(&mut self, origins: &[u32], emitted: &[u32], posteriors: &[f32], jumped: &[Jumps]) {
        for ((&word, row), &jumps) in emitted.iter().zip(posteriors.chunks_exact(origins.len())).zip(jumped) {
            let linked = sum(row);
            self.alone[class(word)].add([1.0 - linked, linked]);
            self.jumps[class(word)].add(jumps);
        }
        for (origin, &word) in origins.iter().enumerate() {
            let column = posteriors[origin..].iter().step_by(origins.len());
            self.fertility[class(word)].add(fertility(column.copied()));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for class in 0..CLASSES {
            self.alone[class].merge(&other.alone[class]);
            self.jumps[class].merge(&other.jumps[class]);
            self.fertility[class].merge(&other.fertility[class]);
        }
    }
}

/// The distribution of the number of links that come true.
fn fertility(posteriors: impl Iterator<Item = f32>) -> Fertility {
    posteriors.filter(|&link| link > NEGLIGIBLE).fold(from_fn(|count| f32::from(count == 0)), |before, link| {
        from_fn(|count| {
            let stays = if count == FERTILITIES - 1 { 1.0 } else { (1.0 - link).max(0.0) };
            before[count] * stays + count.checked_sub(1).map_or(0.0, |fewer| before[fewer] * link)
        })
    })
}

pub struct Habits {
    alone: Vec<f32>,
    jumps: Vec<Jumps>,
    /// The jumps of all words together.
    pub usual_jumps: Jumps,
    fertility: Vec<Fertility>,
}

impl Habits {
    pub fn new(observed: &Observed) -> Self {
        // The guesses matter only in the first round, and for a handful of pairs.
        let mostly_onward =
            from_fn(|jump| if jump == JUMPS - 1 { 0.2 } else { 0.35f32.powi(jump.abs_diff(REACH + 1) as i32) });
        let (usual_jumps, jumps) = estimate(&observed.jumps, mostly_onward);
        let ([usually_alone, _], alone) = estimate(&observed.alone, [0.1, 0.9]);
        let alone = alone.iter().map(|[alone, _]| ALONE * alone / usually_alone).collect();
        let (_, fertility) = estimate(&observed.fertility, [0.2, 0.65, 0.11, 0.03, 0.01]);
        Self { alone, jumps, usual_jumps, fertility }
    }

    pub fn steps(&self, emitted: &[u32]) -> Vec<Step<'_>> {
        emitted.iter().map(|&word| Step { alone: self.alone[class(word)], jumps: &self.jumps[class(word)] }).collect()
    }

    /// Scales the odds of each link by how welcome one more token is to its origin, given the posteriors of that
    /// origin's other links. This is one step of belief propagation; the exact sum is intractable.
    pub fn weigh_fertility(&self, origins: &[u32], posteriors: &[f32], odds: &mut [f32]) {
        let mut rivals = Vec::new();
        for (origin, &word) in origins.iter().enumerate() {
            let liking = &self.fertility[class(word)];
            let column = (origin..odds.len()).step_by(origins.len());
            rivals.clear();
            rivals.extend(column.clone().filter(|&cell| posteriors[cell] > NEGLIGIBLE));
            let welcome = |cell: usize| {
                let others = fertility(rivals.iter().filter(|&&rival| rival != cell).map(|&rival| posteriors[rival]));
                let with: f32 = (1..FERTILITIES).map(|count| others[count - 1] * liking[count]).sum();
                let without: f32 = (0..FERTILITIES).map(|count| others[count] * liking[count]).sum();
                ((with + others[FERTILITIES - 1] * liking[FERTILITIES - 1] * YET_ANOTHER) / without).min(MOST_WELCOME)
            };
            let newcomer = welcome(usize::MAX);
            column.for_each(|cell| odds[cell] *= if posteriors[cell] > NEGLIGIBLE { welcome(cell) } else { newcomer });
        }
    }
}

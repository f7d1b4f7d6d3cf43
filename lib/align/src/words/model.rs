//! Both directions' model, and what it believes of one pair.

use rayon::prelude::*;

use super::habits::{Habits, Observed};
use super::hmm::{self, JUMPS};
use super::lexical::{Level, SoftLink};
use super::side::Side;
use super::spelling::{self, DEGREES, Shape};

/// The letters that count at each level, the coarsest first. The last has whole words.
const PREFIXES: [Option<usize>; 3] = [Some(3), Some(5), None];
/// How sharply the odds fall away from the diagonal, until jumps take over.
const TENSION: f32 = 4.0;

/// How much of the model a round uses. Each stage is the start of the next.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Words, and nearness to the diagonal.
    Lexical,
    /// Words and jumps.
    Jumps,
    /// Words, jumps and fertility.
    Fertility,
}

/// What a round saw, besides the links.
#[derive(Default)]
pub struct Evidence {
    habits: [Observed; 2],
    spelling: spelling::Observed,
}

impl Evidence {
    pub fn merged(mut self, other: Self) -> Self {
        self.habits.iter_mut().zip(&other.habits).for_each(|(habits, other)| habits.merge(other));
        self.spelling.merge(&other.spelling);
        self
    }
}

/// The posterior of every link of a pair, `[source, target]`.
pub struct Posteriors {
    pub targets: usize,
    /// Each target token has at most one source token.
    pub forward: Vec<f32>,
    /// Each source token has at most one target token.
    pub reverse: Vec<f32>,
}

impl Posteriors {
    /// The probability that both directions make the link.
    pub fn both(&self, cell: usize) -> f32 {
        self.forward[cell] * self.reverse[cell]
    }

    /// The geometric mean of the two directions.
    pub fn mean(&self, cell: usize) -> f32 {
        self.both(cell).sqrt()
    }
}

pub struct Model<'a> {
    sides: &'a [Side; 2],
    shapes: [Vec<Shape>; 2],
    spelling: [f32; DEGREES],
    levels: Vec<Level>,
    /// Forward and reverse.
    habits: [Habits; 2],
}

impl<'a> Model<'a> {
    pub fn new(sides: &'a [Side; 2]) -> Self {
        Self {
            sides,
            shapes: sides.each_ref().map(Shape::all),
            spelling: spelling::Observed::default().odds(),
            levels: PREFIXES.par_iter().map(|&letters| Level::new(sides, letters)).collect(),
            habits: [(); 2].map(|()| Habits::new(&Observed::default())),
        }
    }

    pub fn learn(&mut self, links: &[Vec<SoftLink>], evidence: &Evidence) {
        self.levels.par_iter_mut().for_each(|level| level.recount(self.sides, links));
        self.spelling = evidence.spelling.odds();
        self.habits = evidence.habits.each_ref().map(Habits::new);
    }

    /// The pair must not be empty. `own` are its links in the counts.
    pub fn infer(&self, pair: usize, own: &[SoftLink], stage: Stage, evidence: &mut Evidence) -> Posteriors {
        let sentences = self.sides.each_ref().map(|side| side.sentence(pair));
        let [source, target] = sentences;
        let shapes = [0, 1].map(|side| Vec::from_iter(sentences[side].iter().map(|&w| self.shapes[side][w as usize])));
        let mut degrees = Vec::with_capacity(source.len() * target.len());
        shapes[0].iter().for_each(|one| degrees.extend(shapes[1].iter().map(|other| one.likeness(other))));
        let mut odds = Vec::from_iter(degrees.iter().map(|&degree| [self.spelling[usize::from(degree)]; 2]));
        self.levels.iter().for_each(|level| level.refine(sentences, own, &mut odds));
        if stage == Stage::Lexical {
            favour_diagonal(&mut odds, target.len());
        }

        let [forward, reverse] = [0, 1].map(|direction| Vec::from_iter(odds.iter().map(|odds| odds[direction])));
        let [forward_seen, reverse_seen] = &mut evidence.habits;
        let forward =
            direction(&self.habits[0], stage, transposed(&forward, target.len()), source, target, forward_seen);
        let reverse = direction(&self.habits[1], stage, reverse, target, source, reverse_seen);
        let posteriors = Posteriors { targets: target.len(), forward: transposed(&forward, source.len()), reverse };

        evidence.spelling.add(&shapes, &degrees, &posteriors);
        posteriors
    }
}

/// From odds to posteriors, both `[emitted, origins]`.
fn direction(
    habits: &Habits,
    stage: Stage,
    mut odds: Vec<f32>,
    origins: &[u32],
    emitted: &[u32],
    observed: &mut Observed,
) -> Vec<f32> {
    let steps = habits.steps(emitted);
    if stage == Stage::Lexical {
        odds.iter_mut().for_each(|odds| *odds /= origins.len() as f32);
        hmm::normalise(&mut odds, origins.len(), &steps);
        return odds;
    }
    if stage == Stage::Fertility {
        let without = hmm::posteriors(&odds, origins.len(), &steps, &habits.usual_jumps, &mut []);
        habits.weigh_fertility(origins, &without, &mut odds);
    }
    let mut jumped = vec![[0.0; JUMPS]; emitted.len()];
    let posteriors = hmm::posteriors(&odds, origins.len(), &steps, &habits.usual_jumps, &mut jumped);
    observed.add(origins, emitted, &posteriors, &jumped);
    posteriors
}

fn favour_diagonal(odds: &mut [[f32; 2]], columns: usize) {
    let places = |count: usize| (0..count).map(move |at| (TENSION * (at as f32 + 0.5) / count as f32).exp());
    let (rows, across) = (odds.len() / columns, Vec::from_iter(places(columns)));
    // The mean of exp(-TENSION · distance) over the square.
    let mean = 2.0 * (TENSION - 1.0 + (-TENSION).exp()) / (TENSION * TENSION);
    for (row, down) in odds.chunks_exact_mut(columns).zip(places(rows)) {
        for (odds, across) in row.iter_mut().zip(&across) {
            let nearness = across.min(down) / (across.max(down) * mean);
            *odds = odds.map(|odds| odds * nearness);
        }
    }
}

fn transposed(table: &[f32], columns: usize) -> Vec<f32> {
    let mut out = Vec::with_capacity(table.len());
    (0..columns).for_each(|column| out.extend(table.chunks_exact(columns).map(|row| row[column])));
    out
}

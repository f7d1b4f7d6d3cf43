//! Stack decoding with cube pruning: a stack for each count of translated tokens, filled from its likeliest extensions.

use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::collections::hash_map::Entry;
use std::ops::Range;

use patois_ngram::{END, Model, State};
use rustc_hash::FxHashMap;

use crate::chart::Index;
use crate::coverage::{Coverage, WINDOW};
use crate::lattice::{Arc, NONE, Ranked};
use crate::{Chart, Lattice, MODELS, Word};

/// Where a phrase's source lies beside that of the phrase before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Orientation {
    Monotone,
    Swap,
    Apart,
}

impl Orientation {
    pub fn of(before: &Range<usize>, span: &Range<usize>) -> Self {
        match () {
            _ if span.start == before.end => Self::Monotone,
            _ if span.end == before.start => Self::Swap,
            _ => Self::Apart,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Decoder<'a> {
    /// Each with the weight of its log10 probabilities.
    pub models: [Option<(&'a Model, f32)>; MODELS],
    /// The weight of each source token that a jump passes.
    pub distortion: f32,
    /// How far past the first untranslated token a phrase may end if it leaves that token for later; 0 keeps the order.
    pub reach: usize,
    /// Extensions that are scored in full for each stack.
    pub pops: usize,
    /// The most hypotheses of a stack that are extended, and how far below the best they may be.
    pub beam: usize,
    pub width: f32,
}

/// All that decides a hypothesis's future, but for its last phrase's orientation scores.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    coverage: Coverage,
    end: u32,
    states: [State; MODELS],
}

#[derive(Clone, Copy)]
struct Hypothesis {
    key: Key,
    arc: u32,
    score: f32,
    future: f32,
}

/// A hypothesis, and the choices for one span that are yet to be tried after it.
struct Extension {
    hypothesis: u32,
    choices: Range<u32>,
    coverage: Coverage,
    /// The hypothesis's score, with the jump.
    score: f32,
    future: f32,
    orientation: Orientation,
}

impl Decoder<'_> {
    pub const MOST_REACH: usize = WINDOW / 2;

    /// The weighted score of words whose context is unknown.
    pub fn fluency(&self, words: &[Word]) -> f32 {
        self.advance(&mut [State::EMPTY; MODELS], words)
    }

    fn advance(&self, states: &mut [State; MODELS], words: &[Word]) -> f32 {
        let mut score = 0.0;
        for (factor, (model, state)) in self.models.iter().zip(states).enumerate() {
            let Some((model, weight)) = model else { continue };
            for word in words {
                let (probability, next) = model.step(state, word[factor]);
                (score, *state) = (score + weight * probability, next);
            }
        }
        score
    }

    pub fn decode<T>(&self, chart: &Chart<T>) -> Lattice {
        assert!(self.reach <= Self::MOST_REACH);
        let (length, index) = (chart.fixed.len(), Index::new(chart, self.reach));
        let states = self.models.map(|model| model.map_or(State::EMPTY, |(model, _)| model.start()));
        let key = Key { coverage: Coverage::default(), end: 0, states };
        let mut arcs = vec![Arc { score: 0.0, parent: 0, choice: NONE, rival: NONE }];
        let mut kept = vec![Hypothesis { key, arc: 0, score: 0.0, future: 0.0 }];
        // Where each stack starts in `kept`.
        let mut stacks = vec![0, 1];
        let (mut queue, mut stack, mut known) = (Vec::new(), Vec::<Hypothesis>::new(), FxHashMap::default());
        for covered in 1..=length {
            for tokens in 1..=index.longest.min(covered) {
                let earlier = stacks[covered - tokens]..stacks[covered - tokens + 1];
                for numbered in earlier.clone().zip(&kept[earlier]) {
                    self.extend(chart, &index, numbered, &arcs, tokens, &mut queue);
                }
            }
            let mut heap = BinaryHeap::from(queue);
            for _ in 0..self.pops {
                let Some(mut top) = heap.peek_mut() else { break };
                let extension = &mut top.1;
                let from = &kept[extension.hypothesis as usize];
                let number = index.order[extension.choices.start as usize] as usize;
                let choice = chart.choice(number);
                let mut key = Key { coverage: extension.coverage, end: choice.span.end as u32, ..from.key };
                let mut score = extension.score + choice.score + choice.orientation[extension.orientation as usize];
                score += self.advance(&mut key.states, chart.words(number));
                if covered == length {
                    score += self.advance(&mut key.states, &[[END; MODELS]]);
                    (key.end, key.states) = (0, states);
                }
                let hypothesis = Hypothesis { key, arc: arcs.len() as u32, score, future: extension.future };
                arcs.push(Arc { score, parent: from.arc, choice: number as u32, rival: NONE });
                match known.entry(key) {
                    Entry::Occupied(twin) => recombine(&mut stack[*twin.get()], hypothesis, &mut arcs),
                    Entry::Vacant(place) => {
                        place.insert(stack.len());
                        stack.push(hypothesis);
                    }
                }
                extension.choices.start += 1;
                match extension.choices.is_empty() {
                    true => drop(PeekMut::pop(top)),
                    false => top.0 = extension.promise(chart, &index),
                }
            }
            let total = |hypothesis: &Hypothesis| hypothesis.score + hypothesis.future;
            stack.sort_unstable_by(|a, b| total(b).total_cmp(&total(a)));
            let floor = total(&stack[0]) - self.width;
            kept.extend(stack.drain(..).take(self.beam).take_while(|hypothesis| total(hypothesis) >= floor));
            stacks.push(kept.len());
            known.clear();
            queue = heap.into_vec();
            queue.clear();
        }
        Lattice { arcs, last: kept[stacks[length]].arc }
    }

    /// Queues each span of so many tokens that may follow.
    fn extend<T>(
        &self,
        chart: &Chart<T>,
        index: &Index,
        (number, from): (usize, &Hypothesis),
        arcs: &[Arc],
        tokens: usize,
        queue: &mut Vec<Ranked<Extension>>,
    ) {
        let open = from.key.coverage.open();
        let last = (from.arc != 0).then(|| chart.choice(arcs[from.arc as usize].choice as usize));
        let before = last.map_or(0..0, |last| last.span.clone());
        let furthest = (open + self.reach).min(index.walls[open]).saturating_sub(tokens).max(open);
        for start in open..=furthest {
            let (span, choices) = (start..start + tokens, index.span(start, tokens));
            let Some(coverage) = from.key.coverage.with(start, tokens).filter(|_| !choices.is_empty()) else {
                continue;
            };
            let orientation = Orientation::of(&before, &span);
            let turn = last.map_or(0.0, |last| last.orientation[3 + orientation as usize]);
            let score = from.score + turn + self.distortion * start.abs_diff(before.end) as f32;
            // A jump to the first open token is still to come.
            let future = coverage.future(index) + self.distortion * span.end.abs_diff(coverage.open()) as f32;
            let extension = Extension { hypothesis: number as u32, choices, coverage, score, future, orientation };
            queue.push(Ranked(extension.promise(chart, index), extension));
        }
    }
}

impl Extension {
    fn promise<T>(&self, chart: &Chart<T>, index: &Index) -> f32 {
        let choice = chart.choice(index.order[self.choices.start as usize] as usize);
        self.score + self.future + choice.estimate() + choice.orientation[self.orientation as usize]
    }
}

/// Keeps the better of two hypotheses with one future, and chains the other's arc to it.
fn recombine(held: &mut Hypothesis, new: Hypothesis, arcs: &mut [Arc]) {
    if new.score > held.score {
        arcs[new.arc as usize].rival = held.arc;
        *held = new;
    } else {
        arcs[new.arc as usize].rival = std::mem::replace(&mut arcs[held.arc as usize].rival, new.arc);
    }
}

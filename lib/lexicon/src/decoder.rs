//! Beam search for one candidate a word. Between distant languages it also moves, drops and inserts words.

use serde::{Deserialize, Serialize};

use crate::candidates::Candidate;
use crate::language_model::{LanguageModel, State};
use crate::words::BOUNDARY;

const BEAM: usize = 6;
/// In nats below the best hypothesis.
const BEAM_WIDTH: f32 = 5.0;
const MODEL_WEIGHT: f32 = 0.9;
/// How many words a word may overtake.
const REACH: usize = 3;
const JUMP_COST: f32 = 1.5;
/// Offsets the language model's liking for short sentences.
const INSERT_BONUS: f32 = 1.0;

#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// The source token at this position becomes this candidate.
    Translate(usize, &'a Candidate),
    Insert(u32),
}

/// One source token.
pub struct Slot<'a> {
    pub candidates: &'a [Candidate],
    pub movable: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Decoder {
    pub reorders: bool,
    /// The weight of the candidates' own scores. Below 1, the language model can overturn a habit.
    pub trust: f32,
    /// For the target's function words, the log probability that one is inserted at any given place.
    pub insertions: Vec<f32>,
}

#[derive(Clone, Copy)]
struct Hypothesis<'a> {
    score: f32,
    state: State,
    /// The first position not yet translated, and a bit for each position from there on that is.
    open: usize,
    done: u32,
    parent: usize,
    steps: [Option<Step<'a>>; 2],
}

impl Decoder {
    pub fn decode<'a>(&self, model: &LanguageModel, slots: &[Slot<'a>]) -> Vec<Step<'a>> {
        let start = Hypothesis { score: 0.0, state: State::START, open: 0, done: 0, parent: 0, steps: [None; 2] };
        let (mut history, mut alive, mut beam) = (Vec::with_capacity(1 + BEAM * slots.len()), 0, Vec::new());
        history.push(start);
        for _ in slots {
            for (parent, from) in history.iter().enumerate().skip(alive) {
                self.extend(model, slots, Hypothesis { parent, ..*from }, &mut beam);
            }
            alive = history.len();
            history.append(&mut beam);
        }
        let end = model.word(BOUNDARY, "");
        let finished = |at: usize| history[at].score + MODEL_WEIGHT * model.step(history[at].state, end).0;
        let mut at = (alive..history.len()).max_by(|&a, &b| finished(a).total_cmp(&finished(b))).unwrap_or(0);
        let mut steps = Vec::new();
        while at > 0 {
            steps.extend(history[at].steps.iter().rev().flatten());
            at = history[at].parent;
        }
        steps.reverse();
        steps
    }

    fn extend<'a>(
        &self,
        model: &LanguageModel,
        slots: &[Slot<'a>],
        from: Hypothesis<'a>,
        beam: &mut Vec<Hypothesis<'a>>,
    ) {
        let ahead = &slots[from.open..];
        let reach =
            if self.reorders { ahead.iter().take(REACH + 1).take_while(|slot| slot.movable).count() } else { 0 };
        for jump in (0..reach.max(1)).filter(|jump| from.done >> jump & 1 == 0) {
            let done = from.done | 1 << jump;
            let (open, done) = (from.open + done.trailing_ones() as usize, done >> done.trailing_ones());
            for candidate in ahead[jump].candidates {
                let step = Some(Step::Translate(from.open + jump, candidate));
                let score = from.score + self.trust * candidate.score - JUMP_COST * jump as f32;
                let next = Hypothesis { score, open, done, steps: [None, step], ..from };
                if candidate.is_drop() {
                    // Every run of words keeps its last.
                    if ahead.get(jump + 1).is_some_and(|slot| slot.movable) {
                        offer(beam, next);
                    }
                    continue;
                }
                let (fit, state) = model.step(from.state, candidate.word);
                offer(beam, Hypothesis { score: score + MODEL_WEIGHT * fit, state, ..next });
                if let Some(bridge) = self.reorders.then(|| model.bridge(from.state, candidate.word)).flatten() {
                    let (bridge_fit, state) = model.step(from.state, bridge);
                    let (fit, state) = model.step(state, candidate.word);
                    let score =
                        score + self.insertions[bridge.id as usize] + INSERT_BONUS + MODEL_WEIGHT * (bridge_fit + fit);
                    offer(beam, Hypothesis { score, state, steps: [Some(Step::Insert(bridge.id)), step], ..next });
                }
            }
        }
    }
}

/// Keeps the beam sorted and narrow, with the best of any hypotheses that have the same future.
fn offer<'a>(beam: &mut Vec<Hypothesis<'a>>, new: Hypothesis<'a>) {
    let beaten = |rank: usize, margin: f32| beam.get(rank).is_some_and(|other| other.score >= new.score + margin);
    if beaten(BEAM - 1, 0.0) || beaten(0, BEAM_WIDTH) {
        return;
    }
    match beam.iter().position(|other| (other.state, other.open, other.done) == (new.state, new.open, new.done)) {
        Some(twin) if beaten(twin, 0.0) => return,
        Some(twin) => drop(beam.remove(twin)),
        None => beam.truncate(BEAM - 1),
    }
    beam.insert(beam.partition_point(|other| other.score >= new.score), new);
    beam.truncate(beam.partition_point(|other| other.score >= beam[0].score - BEAM_WIDTH));
}

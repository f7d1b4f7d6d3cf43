//! Has the decoder choose a candidate for each word. Between distant languages words also move, go and come.

use patois_decoder::{Chart, Choice, Decoder};
use serde::{Deserialize, Serialize};

use crate::candidates::Candidate;
use crate::fluency::{Fluency, Word};

const BEAM: usize = 6;
/// In nats below the best hypothesis.
const BEAM_WIDTH: f32 = 5.0;
/// In order, and where words move.
const POPS: [usize; 2] = [12, 40];
/// A word may overtake three others.
const REACH: usize = 4;
const DISTORTION: f32 = -0.4;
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
pub struct Chooser {
    pub reorders: bool,
    /// The weight of the candidates' own scores. Below 1, the language model can overturn a habit.
    pub trust: f32,
    /// For the target's function words, the log probability that one is inserted at any given place.
    pub insertions: Vec<f32>,
}

impl Chooser {
    pub fn choose<'a>(&self, target: &Fluency, slots: &[Slot<'a>]) -> Vec<Step<'a>> {
        let mut chart = Chart::new(slots.iter().map(|slot| !slot.movable).collect());
        for (at, slot) in slots.iter().enumerate() {
            for candidate in slot.candidates {
                let mut offer = |inserted: Option<u32>, words: &[Word], bonus: f32, fit: f32| {
                    let usual: f32 = words.iter().map(|word| word.usual).sum();
                    let (span, score) = (at..at + 1, self.trust * candidate.score + bonus - usual);
                    let payload = [inserted.map(Step::Insert), Some(Step::Translate(at, candidate))];
                    let choice = Choice { span, score, fluency: usual + fit, orientation: [0.0; 6], payload };
                    chart.add(choice, words.iter().map(|word| word.factors));
                };
                if !candidate.is_drop() {
                    offer(None, &[candidate.word], 0.0, 0.0);
                    for (opener, fit) in target.openers(candidate.word).filter(|_| self.reorders) {
                        let bonus = self.insertions[opener.id as usize] + INSERT_BONUS;
                        offer(Some(opener.id), &[opener, candidate.word], bonus, fit);
                    }
                } else if slots.get(at + 1).is_some_and(|next| next.movable) {
                    // Every run of words keeps its last.
                    offer(None, &[], 0.0, 0.0);
                }
            }
        }
        let (reach, pops) = (if self.reorders { REACH } else { 0 }, POPS[usize::from(self.reorders)]);
        let (models, distortion) = (target.models(), DISTORTION);
        let path = Decoder { models, distortion, reach, pops, beam: BEAM, width: BEAM_WIDTH }.decode(&chart).best();
        path.into_iter().flat_map(|number| chart.choice(number).payload).flatten().collect()
    }
}

//! What a step consumed, as it travels beside the gradients and comes back summed over the group.

use std::collections::BTreeMap;

use patois_job::Objective;
use patois_model::Reduced;
use patois_proto::trainer::{OBJECTIVES, Phase};
use xxhash_rust::xxh3::xxh3_64;

use super::BackTranslation;

/// What a member asks of its whole group.
#[derive(Clone, Copy, Default)]
pub struct Wish {
    pub stop: bool,
    pub save: bool,
}

#[derive(Default)]
pub struct Consumed {
    /// The wrapping sum of the original sentences' hashes.
    pub batch: u64,
    /// Of the original sentences, with their end marks.
    pub tokens: BTreeMap<Objective, u64>,
}

impl Consumed {
    pub fn add(&mut self, objective: Objective, sentence: &[u32]) {
        let bytes: Vec<_> = sentence.iter().flat_map(|id| id.to_le_bytes()).collect();
        self.batch = self.batch.wrapping_add(xxh3_64(&bytes));
        *self.tokens.entry(objective).or_default() += sentence.len() as u64 + 1;
    }

    pub fn total(&self) -> u64 {
        self.tokens.values().sum()
    }

    /// The hash goes a byte at a time, since f32 sums are exact only for small integers.
    pub fn to_sums(&self, wish: Wish) -> Vec<f32> {
        let tokens = OBJECTIVES.map(|objective| self.tokens.get(&objective).map_or(0.0, |&tokens| tokens as f32));
        [&[wish.stop, wish.save].map(f32::from)[..], &self.batch.to_le_bytes().map(f32::from), &tokens].concat()
    }
}

pub struct Figures {
    /// Counted from 1.
    pub step: u64,
    pub loss: f64,
    pub losses: BTreeMap<Objective, f64>,
    pub learning_rate: f64,
    pub gradient_norm: f64,
    pub consumed: Consumed,
    pub wish: Wish,
    /// This and the rest are the member's own.
    pub seconds: BTreeMap<Phase, f64>,
    pub flops: f64,
    /// If the step filled the pool.
    pub translated: Vec<BackTranslation>,
}

impl Figures {
    pub fn new(step: u64, learning_rate: f64, reduced: &Reduced) -> Self {
        let wish = Wish { stop: reduced.extra[0] > 0.0, save: reduced.extra[1] > 0.0 };
        let (bytes, tokens) = (&reduced.extra[2..10], &reduced.extra[10..]);
        let batch = bytes.iter().rev().fold(0u64, |high, &byte| (high << 8).wrapping_add(byte as u64));
        let tokens = OBJECTIVES.into_iter().zip(tokens.iter().map(|&tokens| tokens as u64));
        let consumed = Consumed { batch, tokens: tokens.filter(|&(_, tokens)| tokens > 0).collect() };
        let (loss, gradient_norm, (seconds, flops, translated)) =
            (reduced.loss, reduced.gradient_norm, Default::default());
        let losses = OBJECTIVES.into_iter().filter_map(|it| Some((it, reduced.losses[it as usize]?))).collect();
        Self { step, loss, losses, learning_rate, gradient_norm, consumed, wish, seconds, flops, translated }
    }

    pub fn was_skipped(&self) -> bool {
        !(self.gradient_norm.is_finite() && self.loss.is_finite())
    }
}

//! A training stage with every setting resolved. With a step's number it decides that step's sentences.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Objective, Optimiser, Precision, Schedule, Validating};

/// Rows of the position table. A sentence and its end mark must fit.
pub const POSITIONS: usize = 256;
/// Steps whose back-translations are generated together.
pub const DEFAULT_POOL: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub width: usize,
    /// In each stack.
    pub layers: usize,
    pub heads: usize,
    /// The width within a feed-forward layer.
    pub feed_forward: usize,
    pub norm_epsilon: f64,
}

impl Shape {
    /// Of every model but an imported one.
    pub const NORM_EPSILON: f64 = 1e-5;

    pub const fn new(width: usize, layers: usize, heads: usize) -> Self {
        Self { width, layers, heads, feed_forward: 4 * width, norm_epsilon: Self::NORM_EPSILON }
    }

    /// Of the two stacks, without the tables.
    pub fn parameters(&self) -> u64 {
        ((12 * self.width + 4 * self.feed_forward) * self.width * self.layers) as u64
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Training {
    pub text: TextModel,
    pub shape: Shape,
    pub dropout: f64,
    pub label_smoothing: f64,
    pub precision: Precision,
    pub seed: u64,
    /// The checkpoint whose weights it starts from.
    pub start: Option<PathBuf>,
    pub streams: Vec<Stream>,
    /// In an update, on average.
    pub tokens: usize,
    pub optimiser: Optimiser,
    pub rate: Rate,
    pub pool: u64,
    /// Masked-language sentences are joined up to this many tokens.
    pub window: usize,
    pub validation: Option<Validating>,
}

impl Training {
    pub fn has_decoder(&self) -> bool {
        self.streams.iter().any(|stream| !matches!(stream.objective, Objective::Mlm | Objective::Tlm))
    }
}

/// What turns raw text into a model's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TextModel {
    /// A language's number is its place here.
    pub languages: Vec<String>,
    pub tokenizer: PathBuf,
    pub vocabulary: usize,
    /// The characters that training sees.
    pub alphabet: String,
    /// Longer lines are unlike the training text, and are translated in pieces.
    pub longest: usize,
}

/// An endless shuffled pass over one corpus, for one objective and direction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    pub objective: Objective,
    pub folder: PathBuf,
    pub shards: u32,
    /// In back-translation, the target's own side, and the language that it is put into.
    pub source: Side,
    pub target: Side,
    /// A step's tokens are divided among the streams in proportion to this.
    pub weight: Schedule,
    /// The share of sources that are shuffled, thinned and blanked.
    pub noised: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Side {
    /// Within the corpus.
    pub index: usize,
    pub language: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub peak: f64,
    /// As a fraction of the stage.
    pub warm_up: f64,
    pub decay: Decay,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decay {
    InverseSquareRoot,
    /// A factor of the peak.
    Schedule(Schedule),
}

impl Rate {
    const LONGEST_WARM_UP: f64 = 4000.0;

    /// `step` counts from 0.
    pub fn at(&self, step: u64, steps: u64) -> f64 {
        let warmth = (step + 1) as f64 / (self.warm_up * steps as f64).clamp(1.0, Self::LONGEST_WARM_UP);
        self.peak
            * match &self.decay {
                Decay::InverseSquareRoot => warmth.min(warmth.powf(-0.5)),
                Decay::Schedule(factor) => warmth.min(1.0) * factor.at(step as f64 / steps as f64),
            }
    }
}

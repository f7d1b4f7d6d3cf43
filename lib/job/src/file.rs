//! What a job file holds. A setting left at `None` is chosen by the recipe from the data and the hardware.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub const JOB_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    pub version: u32,
    pub recipe: Recipe,
    pub seed: u64,
    /// Bounds the whole job. Excludes `steps`.
    #[serde(with = "humantime_serde")]
    pub time: Option<Duration>,
    /// The length of each training stage.
    pub steps: Option<u64>,
    /// Trainers in the gang; by default, every free one.
    pub workers: Option<u32>,
    pub data: Data,
    pub tokenizer: TokenizerSettings,
    pub model: ModelSettings,
    pub train: TrainSettings,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            version: JOB_VERSION,
            recipe: Recipe::Auto,
            seed: 1,
            time: None,
            steps: None,
            workers: None,
            data: Data::default(),
            tokenizer: TokenizerSettings::default(),
            model: ModelSettings::default(),
            train: TrainSettings::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recipe {
    /// A lexicon start where parallel text is lacking, then online back-translation.
    Auto,
    /// The published recipe: MLM (and TLM), then denoising and back-translation.
    Xlm,
}

/// Line-aligned files by language, in the order written.
pub type Aligned = IndexMap<String, PathBuf>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Data {
    /// One or more files for each language.
    pub mono: IndexMap<String, Vec<PathBuf>>,
    /// Each entry has two languages.
    pub parallel: Vec<Aligned>,
    /// Scored after each training stage, and never trained on.
    pub valid: Vec<Aligned>,
    /// Longer lines are dropped.
    pub max_words: usize,
}

impl Default for Data {
    fn default() -> Self {
        Self { mono: IndexMap::new(), parallel: Vec::new(), valid: Vec::new(), max_words: 150 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TokenizerSettings {
    pub vocabulary: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// A multiple of 8 × heads.
    pub width: Option<usize>,
    /// In each stack.
    pub layers: Option<usize>,
    pub heads: Option<usize>,
    pub dropout: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrainSettings {
    /// Tokens in an update, over all trainers and objectives.
    pub tokens: Option<usize>,
    pub learning_rate: Option<f64>,
    pub label_smoothing: Option<f64>,
    /// Steps whose back-translations are generated together; 1 is XLM's.
    pub pool: Option<u64>,
    /// Languages are sampled by their share of the text to this power.
    pub language_sampling: Option<f64>,
    pub precision: Precision,
    /// Steps between checkpoints; by default they are spaced by time.
    pub checkpoint_steps: Option<u64>,
    /// Replaces the weight of an objective in every stage that has it: `denoise = [[0, 1], [0.3, 0.1], [1, 0]]`.
    pub weights: IndexMap<Objective, Schedule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Precision {
    /// bf16 where the device has it, else f32.
    #[default]
    Auto,
    Bf16,
    F32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    Mlm,
    Tlm,
    Denoise,
    /// From the lexicon's word-by-word output to the real sentence.
    Lexicon,
    BackTranslate,
    Translate,
}

/// Points of (fraction of the stage, value), in rising order of fraction, joined by straight lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule(pub Vec<(f64, f64)>);

impl Schedule {
    pub fn constant(value: f64) -> Self {
        Self(vec![(0.0, value)])
    }

    pub fn at(&self, fraction: f64) -> f64 {
        let next = self.0.partition_point(|point| point.0 <= fraction);
        match (self.0[..next].last(), self.0.get(next)) {
            (Some(&(x0, y0)), Some(&(x1, y1))) => y0 + (y1 - y0) * (fraction - x0) / (x1 - x0),
            (Some(&(_, y)), None) | (None, Some(&(_, y))) => y,
            (None, None) => 0.0,
        }
    }
}

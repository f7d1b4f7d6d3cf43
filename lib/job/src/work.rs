//! What each kind of stage does, and what it reports. Paths of earlier stages' output are relative to the root.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Aligned, Finished, Job, Length, Training};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// A task for each corpus, which writes text shards into a folder of its name. Reports [`CleanReport`].
    Clean {
        corpora: Vec<RawCorpus>,
        max_words: usize,
        shard_lines: usize,
        /// [`crate::Submission::held_out`]. Without overlap, held-out text leaves the stage's key as it is.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        held_out: Vec<u64>,
    },
    /// A task for each pair, which writes a file of its name. Reports [`LexiconReport`].
    Lexicon {
        pairs: Vec<(String, [Sample; 2])>,
        seed: u64,
    },
    /// Writes [`TOKENIZER_FILE`]. Reports [`TokenizerReport`].
    Tokenizer {
        samples: Vec<Sample>,
        vocabulary: usize,
    },
    /// Copies the model of `init_from` into [`crate::MODEL_FOLDER`]. Reports [`crate::StartModel`], whose alphabet has
    /// gained that of the samples.
    Init {
        files: [PathBuf; 3],
        samples: Vec<Sample>,
    },
    /// The [`Part::tasks`] of each part, which write a [`shard_file`] for each shard. Reports [`EncodeReport`].
    Encode {
        tokenizer: PathBuf,
        parts: Vec<Part>,
    },
    /// Times ever larger candidates while `seconds` of training would suffice for them. Reports [`MeasureReport`].
    Measure {
        candidates: Vec<Candidate>,
        seconds: f64,
    },
    /// Reports [`TrainReport`].
    Train(Box<Training>),
    Statistical(crate::Statistical),
    Validate {
        checkpoint: PathBuf,
        sets: Vec<Aligned>,
    },
    Publish {
        checkpoint: PathBuf,
        job: Box<Job>,
        stages: Vec<Finished>,
        earlier: Vec<Length>,
    },
}

pub const TOKENIZER_FILE: &str = "tokenizer.json";
/// A checkpoint or a model counts only while it has this file, so it is written last and removed first.
pub const MANIFEST_FILE: &str = "manifest.json";
pub const OPTIMISER_FILE: &str = "optimiser.safetensors";
pub const WEIGHTS_FILE: &str = "weights.safetensors";
/// Of checkpoints and models.
pub const MODEL_VERSION: u64 = 1;
pub const METRICS_FILE: &str = "metrics.jsonl";
pub const VALIDATION_FILE: &str = "validation.jsonl";
pub const RESOLVED_FILE: &str = "resolved.json";
/// Where trainers fill a checkpoint's folder, within its stage's.
pub const DRAFTS_FOLDER: &str = "drafts";
pub const TENSORBOARD_FOLDER: &str = "tensorboard";

pub fn shard_file(folder: &Path, shard: u32) -> PathBuf {
    folder.join(format!("{shard:05}.tokens"))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawCorpus {
    pub name: String,
    /// The files of its one or two sides.
    pub sides: Vec<Vec<PathBuf>>,
}

/// Lines spread over one side of a cleaned corpus.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub cleaned: PathBuf,
    pub side: usize,
    pub lines: usize,
}

/// The first `shards` text shards of a cleaned corpus, to be encoded into a folder called `name`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub cleaned: PathBuf,
    pub shards: u32,
    /// If set, the rows become (word-by-word translation, sentence).
    pub gloss: Option<Gloss>,
}

impl Part {
    /// The shards of each task, which its trainer's threads divide. Glossing a shard takes as long as encoding many.
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = Range<u32>> + use<> {
        let (shards, each) = (self.shards, if self.gloss.is_some() { 1 } else { 16 });
        (0..shards).step_by(each as usize).map(move |first| first..shards.min(first + each))
    }

    /// The part and the shards of one task of a stage.
    pub fn of_task(parts: &[Self], task: usize) -> Option<(&Self, Range<u32>)> {
        parts.iter().flat_map(|part| part.tasks().map(move |shards| (part, shards))).nth(task)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gloss {
    pub lexicon: PathBuf,
    pub side: usize,
    /// The sentences are in the first language of the lexicon's pair.
    pub forward: bool,
}

/// A size of model, as the training stages that it would have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// Each with its share of the time.
    pub stages: Vec<(Training, f64)>,
    /// With fewer steps in all, a smaller model does better.
    pub least_steps: u64,
}

impl Candidate {
    /// The steps of all stages that fit in `seconds`.
    pub fn steps_in(&self, seconds: f64, step_seconds: &[f64]) -> f64 {
        self.stages.iter().zip(step_seconds).map(|((_, share), step)| seconds * share / step).sum()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CleanReport {
    pub kept: u64,
    pub dropped: BTreeMap<String, u64>,
    /// For each side.
    pub words: Vec<u64>,
    pub shards: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LexiconReport {
    /// How alike the two languages spell their words, from 0 to 1.
    pub closeness: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TokenizerReport {
    pub vocabulary: usize,
    /// Every character of the sample.
    pub alphabet: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EncodeReport {
    pub sentences: u64,
    /// For each side; empty if there is no sentence.
    pub tokens: Vec<u64>,
    pub too_many_tokens: u64,
    pub longest: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeasureReport {
    pub candidate: usize,
    /// For each of its stages.
    pub step_seconds: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrainReport {
    pub checkpoint: PathBuf,
    /// Spent on the steps that count, over all attempts.
    pub seconds: f64,
    /// The last one, which comes before the stage's length if it stopped early.
    pub step: u64,
    /// The steps whose weights, or their average, are the result.
    pub chosen: Vec<u64>,
}

//! What a job file holds. A setting left at `None` is chosen by the recipe from the data and the hardware.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{StatisticalSettings, ValidationSettings};

pub const JOB_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    /// The format of the job file.
    pub version: u32,
    pub recipe: Recipe,
    /// Decides the first weights, the order of the text and its noise.
    pub seed: u64,
    /// Bounds the whole job, as in "15m". Excludes `steps`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Duration>,
    /// The length of each training stage.
    pub steps: Option<u64>,
    /// The most trainers in the gang; by default, all.
    pub workers: Option<u32>,
    /// With fewer trainers the job waits; by default, 1.
    pub min_workers: Option<u32>,
    /// A job of higher priority gets trainers first.
    pub priority: i32,
    /// A run, a checkpoint or an imported encoder, whose weights, sizes and subwords the job starts from.
    pub init_from: Option<PathBuf>,
    pub data: Data,
    pub tokenizer: TokenizerSettings,
    pub model: ModelSettings,
    pub train: TrainSettings,
    pub validation: ValidationSettings,
    pub statistical: StatisticalSettings,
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
            min_workers: None,
            priority: 0,
            init_from: None,
            data: Data::default(),
            tokenizer: TokenizerSettings::default(),
            model: ModelSettings::default(),
            train: TrainSettings::default(),
            validation: ValidationSettings::default(),
            statistical: StatisticalSettings::default(),
        }
    }
}

impl Job {
    /// The languages of the training data, sorted and distinct.
    pub fn languages(&self) -> Vec<String> {
        let names = self.data.mono.keys().chain(self.data.parallel.iter().flat_map(Aligned::keys));
        names.cloned().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The same, but led by the first parallel pair as written, which is the direction that trains most.
    pub fn languages_by_direction(&self) -> Vec<String> {
        let first_pair = self.data.parallel.first().into_iter().flat_map(Aligned::keys).cloned();
        indexmap::IndexSet::<_>::from_iter(first_pair.chain(self.languages())).into_iter().collect()
    }

    /// Every file that workers read, once each: monolingual, then parallel, validation and tagged.
    pub fn files(&self) -> Vec<PathBuf> {
        let aligned = self.data.parallel.iter().chain(&self.data.valid).flat_map(Aligned::values);
        let aligned = aligned.chain(self.statistical.tagged.values());
        let files: indexmap::IndexSet<_> = self.data.mono.values().flatten().chain(aligned).cloned().collect();
        files.into_iter().collect()
    }

    /// The text that training must not see: validation, then test.
    pub fn held_out(&self) -> impl Iterator<Item = &Aligned> {
        self.data.valid.iter().chain(&self.data.test)
    }

    pub fn validates_on(&self, file: &Path) -> bool {
        self.data.valid.iter().flat_map(Aligned::values).any(|valid| valid == file)
    }

    /// Replaces every path that the job names.
    pub fn map_paths(&mut self, mut replace: impl FnMut(&Path) -> PathBuf) {
        let pairs = self.data.parallel.iter_mut().chain(&mut self.data.valid).chain(&mut self.data.test);
        let aligned = pairs.flat_map(Aligned::values_mut).chain(self.statistical.tagged.values_mut());
        for path in self.data.mono.values_mut().flatten().chain(aligned) {
            *path = replace(path);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Recipe {
    /// A lexicon start where parallel text is lacking, then online back-translation.
    Auto,
    /// The published recipe: MLM (and TLM), then denoising and back-translation.
    Xlm,
    /// Phrase-based translation from parallel text, without a network.
    Statistical,
}

/// Line-aligned files by language, in the order written.
pub type Aligned = IndexMap<String, PathBuf>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Data {
    /// One or more files for each language. Any file may be a folder, a pattern, or a column as in "pairs.tsv#en".
    #[serde(deserialize_with = "files_by_language")]
    #[schemars(with = "IndexMap<String, Files>")]
    pub mono: IndexMap<String, Vec<PathBuf>>,
    /// Each entry has two languages.
    pub parallel: Vec<Aligned>,
    /// Scored during and after each training stage, and never trained on.
    pub valid: Vec<Aligned>,
    /// Never read by training: the text that `patois evaluate` scores.
    pub test: Vec<Aligned>,
    /// Longer lines are dropped.
    pub max_words: usize,
    /// Of every file that has neither a byte-order mark nor an `#encoding=` of its own; by default, UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a path in quotes, or a list of them; a setting belongs above this section")]
enum Files {
    One(PathBuf),
    Many(Vec<PathBuf>),
}

fn files_by_language<'de, D: Deserializer<'de>>(input: D) -> Result<IndexMap<String, Vec<PathBuf>>, D::Error> {
    let entries = IndexMap::<String, Files>::deserialize(input)?.into_iter().map(|(language, files)| match files {
        Files::One(file) => (language, vec![file]),
        Files::Many(files) => (language, files),
    });
    Ok(entries.collect())
}

impl Default for Data {
    fn default() -> Self {
        Self {
            mono: IndexMap::new(),
            parallel: Vec::new(),
            valid: Vec::new(),
            test: Vec::new(),
            max_words: 150,
            encoding: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TokenizerSettings {
    /// Subwords, shared by all languages.
    pub vocabulary: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// A multiple of 8 × heads.
    pub width: Option<usize>,
    /// In each stack.
    pub layers: Option<usize>,
    pub heads: Option<usize>,
    pub dropout: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TrainSettings {
    /// Tokens in an update, over all trainers and objectives.
    pub tokens: Option<usize>,
    pub optimiser: Option<Optimiser>,
    pub learning_rate: Option<f64>,
    pub label_smoothing: Option<f64>,
    /// Steps whose back-translations are generated together; 1 is XLM's.
    pub pool: Option<u64>,
    /// Languages are sampled by their share of the text to this power.
    pub language_sampling: Option<f64>,
    /// The weight of parallel text read from its second language to its first, beside 1 as written.
    pub reverse: Option<f64>,
    pub precision: Precision,
    /// Steps between checkpoints; by default they are spaced by time.
    pub checkpoint_steps: Option<u64>,
    /// Replaces the weight of an objective in every stage that has it: `denoise = [[0, 1], [0.3, 0.1], [1, 0]]`.
    pub weights: IndexMap<Objective, Schedule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Optimiser {
    Adam,
    /// Orthogonalised momentum for the layers' matrices, and Adam for the rest.
    Muon,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Precision {
    /// The fastest that the device has.
    #[default]
    Auto,
    Bf16,
    F32,
    /// On a CPU: matrix products in 16-bit integers for training and 8-bit for translation, and the rest in f32.
    Integer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    Mlm,
    Tlm,
    Denoise,
    // From the lexicon's word-by-word output to the real sentence. A doc comment would hide these names from the schema.
    Lexicon,
    BackTranslate,
    Translate,
}

/// Points of (fraction of the stage, value), in rising order of fraction, joined by straight lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "WrittenSchedule")]
pub struct Schedule(pub Vec<(f64, f64)>);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or [fraction of the stage, weight] points as in [[0, 1], [1, 0]]")]
enum WrittenSchedule {
    Constant(f64),
    Points(Vec<(f64, f64)>),
}

impl From<WrittenSchedule> for Schedule {
    fn from(written: WrittenSchedule) -> Self {
        match written {
            WrittenSchedule::Constant(value) => Self::constant(value),
            WrittenSchedule::Points(points) => Self(points),
        }
    }
}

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

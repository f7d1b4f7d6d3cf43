//! A training stage's time and memory, from its sizes alone. docs/commands.md gives the method and its error.

use patois_job::{Job, Objective, PART_TOKENS, PreparedCorpus, Shape, Training};
use serde::Serialize;

/// What whole training steps reach, in operations a second. The first was measured on a Zen 3; the second is assumed.
const CORE_RATE: f64 = 60e9;
const GPU_RATE: f64 = 100e12;
/// Of a trainer that holds no model, and of CUDA's context and workspaces.
const CPU_BASE_BYTES: f64 = 0.5e9;
const GPU_BASE_BYTES: f64 = 1.5e9;
/// Weights and two moments, a copy of those for the checkpoint, and the weights as the products read them.
const BYTES_A_PARAMETER: f64 = 12.0 + 12.0 + 2.0;
/// What the backward pass needs of a token in a layer, in multiples of the width.
const SAVED_VECTORS: f64 = 20.0;
const MASKED_SHARE: f64 = 0.15;
/// The encoder's share of [`Shape::parameters`].
const ENCODER_SHARE: f64 = 12.0 / 28.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "device", rename_all = "snake_case")]
pub enum Machine {
    Cpu { cores: usize },
    Gpu { gpus: u32 },
}

#[derive(Debug, Serialize)]
pub struct Estimate {
    #[serde(flatten)]
    pub machine: Machine,
    #[serde(flatten)]
    pub shape: Shape,
    pub parameters: u64,
    /// Of one trainer, in the stage that needs most.
    pub memory_bytes: u64,
    /// Of all training stages.
    pub seconds: f64,
    pub training: Vec<TrainingStage>,
}

#[derive(Debug, Serialize)]
pub struct TrainingStage {
    pub stage: String,
    pub steps: u64,
    pub seconds: f64,
}

fn embedding(training: &Training) -> f64 {
    (training.shape.width * training.text.vocabulary) as f64
}

pub(crate) fn parameters(training: &Training) -> f64 {
    training.shape.parameters() as f64 + embedding(training)
}

impl Machine {
    /// A token costs six operations for each weight that it meets, and two more if it is generated first.
    pub(crate) fn step_seconds(self, training: &Training) -> f64 {
        let token = |objective| match objective {
            Objective::Mlm | Objective::Tlm => {
                6.0 * (ENCODER_SHARE * training.shape.parameters() as f64 + MASKED_SHARE * embedding(training))
            }
            Objective::BackTranslate => 8.0 * parameters(training),
            Objective::Denoise | Objective::Lexicon | Objective::Translate => 6.0 * parameters(training),
        };
        let (mut operations, mut weights) = (0.0, 0.0);
        for stream in &training.streams {
            let weight: f64 = (0..=10).map(|tenth| stream.weight.at(f64::from(tenth) / 10.0)).sum();
            operations += weight * token(stream.objective);
            weights += weight;
        }
        let rate = match self {
            Self::Cpu { cores } => cores as f64 * CORE_RATE,
            Self::Gpu { gpus } => f64::from(gpus) * GPU_RATE,
        };
        training.tokens as f64 * operations / weights.max(f64::MIN_POSITIVE) / rate
    }

    /// Each thread has its own gradients, and takes its rows in passes of a bounded size.
    pub(crate) fn memory_bytes(self, training: &Training) -> f64 {
        let (vector, rows) = ((training.shape.width * training.shape.layers) as f64, 2.0 * training.tokens as f64);
        let (base, threads, rows, number_bytes) = match self {
            Self::Cpu { cores } => (CPU_BASE_BYTES, cores as f64, rows.min(4096.0 * cores as f64), 4.0),
            Self::Gpu { gpus } => (GPU_BASE_BYTES, 1.0, (rows / f64::from(gpus)).min(f64::from(1 << 27) / vector), 2.0),
        };
        base + parameters(training) * (BYTES_A_PARAMETER + 4.0 * threads) + rows * vector * SAVED_VECTORS * number_bytes
    }
}

/// The statistical recipe's CPU seconds for each token of parallel text and for tuning, and its memory.
const ALIGNING: f64 = 12e-6;
const ESTIMATING: f64 = 4e-6;
const TUNING: f64 = 45.0;
/// Of a factored model, which has a second table and more choices.
const FACTORED: f64 = 3.0;
const BYTES_A_TOKEN: f64 = 190.0;

#[derive(Debug, Serialize)]
pub struct StatisticalEstimate {
    pub cores: usize,
    pub memory_bytes: u64,
    pub seconds: f64,
}

impl StatisticalEstimate {
    pub fn new(job: &Job, corpora: &[PreparedCorpus], cores: usize) -> Self {
        let directions = if job.train.reverse == Some(0.0) { 1.0 } else { 2.0 };
        let each = directions * if job.statistical.tagged.is_empty() { 1.0 } else { FACTORED };
        let pairs = || corpora.iter().filter(|corpus| corpus.name.contains('.')).map(|corpus| corpus.tokens as f64);
        let seconds = |tokens: f64| (tokens * ALIGNING + each * TUNING) / cores as f64 + each * tokens * ESTIMATING;
        let part = pairs().fold(0.0, f64::max).min(PART_TOKENS as f64);
        Self {
            cores,
            memory_bytes: (CPU_BASE_BYTES + part * BYTES_A_TOKEN) as u64,
            seconds: pairs().map(seconds).sum(),
        }
    }
}

//! What the commands that use a finished model share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::MANIFEST_FILE;

/// A run's finished model, within its folder.
pub const MODEL_FOLDER: &str = "model";

/// The folder that holds the manifest, given a run or that folder itself.
pub fn find_model(run: &Path) -> Result<PathBuf> {
    let folder = [run.join(MODEL_FOLDER), run.to_owned()].into_iter().find(|it| it.join(MANIFEST_FILE).exists());
    folder.with_context(|| {
        let checkpoint = "a checkpoint's folder (RUN/stages/*/checkpoints/*)";
        let cure = if run.join("config.json").exists() {
            "it seems to be a Hugging Face model, so convert it first with `patois import`".to_owned()
        } else if run.join("stages").is_dir() {
            format!("if its training was interrupted, run its `patois train` again; or name {checkpoint}")
        } else {
            format!("name the --out folder of a finished run, or {checkpoint}")
        };
        format!("{} holds no finished model; {cure}", run.display())
    })
}

/// How to draw a translation at random. The three limits apply in this order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    /// Divides the log-probabilities.
    pub temperature: f32,
    /// Only so many of the likeliest tokens are drawn from.
    pub top_k: Option<usize>,
    /// Only the fewest likeliest tokens that hold this share of the probability.
    pub top_p: f32,
    pub seed: u64,
}

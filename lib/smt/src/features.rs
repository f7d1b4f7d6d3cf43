//! The features of the log-linear model, and their weights.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use patois_corpus::{Damaged, write_atomically};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

// Where each feature, or each run of them, starts.
pub const PHRASE_SCORES: usize = 0;
pub const LEMMA_SCORES: usize = 4;
pub const ORIENTATION: usize = 8;
/// One for each language model.
pub const FLUENCY: usize = 14;
pub const DISTORTION: usize = 16;
pub const WORDS: usize = 17;
pub const PHRASES: usize = 18;
pub const RARITY: usize = 19;
/// Of the source, and of the target.
pub const UNLINKED: usize = 20;
pub const COPIED: usize = 22;
pub const GENERATED: usize = 23;
pub const READING: usize = 24;
pub const INFLECTION: usize = 25;
pub const TAG_PAIR: usize = 26;

/// Each name with its weight before tuning. Probabilities are in natural logarithms.
const UNTUNED: [(&str, f32); 27] = [
    ("phrase_inverse", 0.2),
    ("phrase_inverse_lexical", 0.15),
    ("phrase_direct", 0.3),
    ("phrase_direct_lexical", 0.1),
    ("lemma_inverse", 0.2),
    ("lemma_inverse_lexical", 0.15),
    ("lemma_direct", 0.3),
    ("lemma_direct_lexical", 0.1),
    ("monotone_before", 0.25),
    ("swap_before", 0.25),
    ("apart_before", 0.25),
    ("monotone_after", 0.25),
    ("swap_after", 0.25),
    ("apart_after", 0.25),
    ("word_model", 0.5),
    ("tag_model", 0.15),
    ("distortion", -0.15),
    ("words", 1.0),
    ("phrases", 0.2),
    ("rarity", 0.0),
    ("unlinked_source", 0.0),
    ("unlinked_target", 0.0),
    ("copied", -3.0),
    ("generated", -0.5),
    ("reading", 0.1),
    ("inflection", 0.15),
    ("tag_pair", 0.2),
];

pub type Features = [f32; UNTUNED.len()];

pub fn dot(a: &Features, b: &Features) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn add(to: &mut Features, features: &Features, times: f32) {
    to.iter_mut().zip(features).for_each(|(sum, feature)| *sum += times * feature);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weights(pub(crate) Features);

impl Default for Weights {
    fn default() -> Self {
        Self(UNTUNED.map(|(_, weight)| weight))
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    weights: IndexMap<String, f32>,
}

impl Weights {
    pub fn save(&self, path: &Path) -> Result<()> {
        let weights = UNTUNED.iter().map(|(name, _)| name.to_string()).zip(self.0).collect();
        write_atomically(path, |to| Ok(serde_json::to_writer_pretty(to, &Stored { version: VERSION, weights })?))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let damaged = |how: String| Damaged { path: path.into(), how };
        let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let Stored { version, weights } = serde_json::from_slice(&text).map_err(|error| damaged(error.to_string()))?;
        ensure!(version == VERSION, "{} has version {version}; use the Patois that wrote it", path.display());
        let mut all = Features::default();
        for (weight, (name, _)) in all.iter_mut().zip(UNTUNED) {
            *weight = *weights.get(name).ok_or_else(|| damaged(format!("it lacks `{name}`")))?;
        }
        Ok(Self(all))
    }
}

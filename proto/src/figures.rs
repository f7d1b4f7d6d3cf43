//! What trainers measure.

use std::collections::BTreeMap;

use patois_job::Objective::{self, *};
use serde::{Deserialize, Serialize};

pub const OBJECTIVES: [Objective; 6] = [Mlm, Tlm, Denoise, Lexicon, BackTranslate, Translate];

/// Figures of the whole gang.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub step: u64,
    pub steps: u64,
    /// Of the last finite step, as is the norm.
    pub loss: f64,
    pub gradient_norm: f64,
    pub tokens_per_second: f64,
    pub seconds_left: f64,
    /// This member's own: its time for a recent step, without waiting for the others. 0 until that is known.
    pub own_seconds: f64,
    /// Since this assignment began.
    pub tokens: BTreeMap<Objective, u64>,
    /// Steps that were not finite, since this assignment began.
    pub skipped: u64,
    /// Rank 0's alone: since its state was last saved or loaded.
    pub unsaved_seconds: f64,
    /// Rank 0's alone: how long its last checkpoint held it up. 0 before the first.
    pub checkpoint_pause_seconds: f64,
    pub usage: Box<Usage>,
}

/// What one member has made of its device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Since this assignment began, as are the operations.
    pub seconds: BTreeMap<Phase, f64>,
    pub flops: f64,
    /// Over recent steps.
    pub flops_per_second: f64,
    /// As measured on large matrix products.
    pub peak_flops_per_second: f64,
    pub memory_bytes: u64,
    pub memory_limit_bytes: u64,
}

/// A part of a step's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Data,
    Generation,
    ForwardBackward,
    /// Every wait for the group.
    Reduction,
    Optimiser,
    Checkpoint,
    Validation,
}

impl Phase {
    pub const ALL: [Self; 7] = [
        Self::Data,
        Self::Generation,
        Self::ForwardBackward,
        Self::Reduction,
        Self::Optimiser,
        Self::Checkpoint,
        Self::Validation,
    ];
}

/// How a model translates in one direction. Back-translations have no references, and so no scores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    pub stage: String,
    /// Of the training stage.
    pub step: u64,
    /// Unix seconds.
    pub time: f64,
    /// If there are any, the model is the average of these steps' weights.
    pub averaged: Vec<u64>,
    pub from: String,
    pub to: String,
    pub bleu: Option<f64>,
    pub chrf: Option<f64>,
    /// Each holds 95% of the scores of resampled sets.
    pub bleu_interval: Option<[f64; 2]>,
    pub chrf_interval: Option<[f64; 2]>,
    /// Of the source itself.
    pub copy_bleu: Option<f64>,
    pub copy_chrf: Option<f64>,
    /// The share of sentences that came out unchanged.
    pub copy_rate: f64,
    /// The share that came out in another of the job's languages.
    pub wrong_language_rate: Option<f64>,
    /// Of the source language's own text, translated there and back. A copier has 100.
    pub round_trip_bleu: Option<f64>,
    /// Its mean over the directions picks a stage's best weights.
    pub criterion: Option<f64>,
    pub samples: Vec<Sample>,
}

impl Validation {
    /// Between close varieties, many sentences rightly stay as they are. ops/prometheus/rules.yml has both limits too.
    const MOST_COPIES: f64 = 0.8;
    const MOST_IN_A_WRONG_LANGUAGE: f64 = 0.5;

    /// Whether it is a validation, and not a look at back-translations.
    pub fn is_of_fixed_text(&self) -> bool {
        self.wrong_language_rate.is_some()
    }

    /// What is wrong with the directions of one validation; empty if nothing is.
    pub fn alarm(directions: &[Self]) -> String {
        let fault = |Self { from, to, copy_rate, wrong_language_rate, .. }: &Self| {
            let wrong = wrong_language_rate.filter(|&rate| rate > Self::MOST_IN_A_WRONG_LANGUAGE);
            let (rate, what) = match *copy_rate > Self::MOST_COPIES {
                true => (*copy_rate, "copies of their source"),
                false => (wrong?, "in the wrong language"),
            };
            Some(format!("from {from} to {to}, {:.0}% of the translations are {what}", 100.0 * rate))
        };
        Vec::from_iter(directions.iter().filter_map(fault)).join("; ")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub source: String,
    pub translation: String,
    pub reference: Option<String>,
}

impl Sample {
    /// In a [`Validation`].
    pub const MOST: usize = 3;
    /// In characters.
    const LONGEST: usize = 500;

    pub fn new(source: &str, translation: &str, reference: Option<&str>) -> Self {
        let cut = |text: &str| text.chars().take(Self::LONGEST).collect();
        Self { source: cut(source), translation: cut(translation), reference: reference.map(cut) }
    }
}

//! Reading what a run's folder holds.

use std::fs;
use std::path::Path;

use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Deserializer};

/// A line of `metrics.jsonl`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Row {
    pub stage: String,
    pub step: u64,
    pub time: f64,
    #[serde(deserialize_with = "nan_for_null")]
    pub loss: f64,
    #[serde(deserialize_with = "nan_for_null")]
    pub gradient_norm: f64,
    pub tokens: u64,
    pub workers: u32,
    pub batch: String,
}

fn nan_for_null<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f64::NAN))
}

/// The whole lines written so far; none if the file is not there yet.
fn whole_lines(run: &Path) -> String {
    let mut text = fs::read_to_string(run.join("metrics.jsonl")).unwrap_or_default();
    text.truncate(text.rfind('\n').unwrap_or(0));
    text
}

fn parse(line: &str) -> Row {
    serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))
}

pub fn metrics(run: &Path) -> Vec<Row> {
    whole_lines(run).lines().map(parse).collect()
}

pub fn last_row(run: &Path) -> Option<Row> {
    whole_lines(run).lines().next_back().map(parse)
}

/// Which sentences each step consumed, as (stage, step, batch).
pub fn batches(run: &Path) -> Vec<(String, u64, String)> {
    metrics(run).into_iter().map(|row| (row.stage, row.step, row.batch)).collect()
}

/// Every training stage has the steps from 1 to `steps`, once and in order. Gives the stages' names.
#[track_caller]
pub fn assert_each_step_once(run: &Path, steps: u64) -> Vec<String> {
    let rows = metrics(run);
    assert!(!rows.is_empty(), "{} has no metrics", run.display());
    let mut stages = Vec::new();
    for stage in rows.chunk_by(|a, b| a.stage == b.stage) {
        let name = stage[0].stage.clone();
        assert_eq!(Vec::from_iter(stage.iter().map(|row| row.step)), Vec::from_iter(1..=steps), "stage {name}");
        assert!(!stages.contains(&name), "stage {name} is there twice");
        stages.push(name);
    }
    stages
}

pub fn weight_bytes(run: &Path) -> Vec<u8> {
    let path = run.join("model/weights.safetensors");
    fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The root-mean-square difference of all weights is below `tolerance`. No single weight is held to a bound, since
/// Adam makes whole steps out of a gradient that is little more than rounding.
#[track_caller]
pub fn assert_close_weights(one: &Path, other: &Path, tolerance: f64) {
    let (one, other) = (weights(one), weights(other));
    assert_eq!(one.len(), other.len());
    let squares: f64 = one.iter().zip(&other).map(|(a, b)| f64::from(a - b).powi(2)).sum();
    let difference = (squares / one.len() as f64).sqrt();
    assert!(difference < tolerance, "the weights differ by {difference:e}");
}

fn weights(run: &Path) -> Vec<f32> {
    let bytes = weight_bytes(run);
    let mut tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    assert!(tensors.iter().all(|(_, tensor)| tensor.dtype() == Dtype::F32));
    tensors.iter().flat_map(|(_, tensor)| tensor.data().as_chunks().0).map(|bytes| f32::from_le_bytes(*bytes)).collect()
}

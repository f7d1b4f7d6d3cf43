//! Scores one direction of a whole validation set, beside copying, as `translate` would translate it.

use std::path::Path;

use anyhow::Result;
use patois_job::{Aligned, Precision};
use patois_model::Search;
use patois_proto::trainer::Validation;
use serde::Deserialize;

use super::Context;
use crate::checkpoint::{Checkpoint, is_statistical};
use crate::serve::log;
use crate::statistical;
use crate::translate::{Direction, Translator};
use crate::validation::{Marker, Referenced, read_pairs, rows};

/// What the manifests of both kinds of model have.
#[derive(Deserialize)]
struct Outline {
    directions: Vec<(String, String)>,
    #[serde(default)]
    step: u64,
}

pub fn validate(context: &Context, checkpoint: &Path, set: &Aligned, source_side: usize) -> Result<Option<Validation>> {
    let languages: Vec<_> = set.keys().collect();
    let (from, to) = (languages[source_side], languages[1 - source_side]);
    let folder = context.root().join(checkpoint);
    let Outline { directions, step } = Checkpoint::open_as(&folder)?.manifest;
    if !directions.contains(&(from.clone(), to.clone())) {
        log(format!("{from} to {to} is not trained, so it is not scored"));
        return Ok(None);
    }
    let (sources, references): (Vec<_>, Vec<_>) = read_pairs(set, from, to)?.into_iter().unzip();
    let (translations, how) = if is_statistical(&folder) {
        (statistical::Model::load(&folder, [from, to], 1)?.translate(&sources), "tuned on this")
    } else {
        let (checkpoint, hardware) = (Checkpoint::open(&folder)?, context.device.hardware(Precision::Auto));
        let direction = Direction::new(&checkpoint.manifest, from, to)?;
        (Translator::load(&checkpoint, direction, hardware)?.translate(&sources, Search::Greedy)?, "greedy")
    };
    let row = mark([from, to], how, [sources, references], &translations);
    Ok(Some(Validation { stage: context.assignment.stage.name.clone(), step, ..row }))
}

/// Logs the scores too. The two languages are known from the set's own sides.
fn mark([from, to]: [&String; 2], how: &str, sides: [Vec<String>; 2], translations: &[String]) -> Validation {
    let [sources, references] = &sides;
    let scored = Referenced::score(to, sources, translations, references);
    let Referenced { model, copy, .. } = &scored;
    log(patois_score::table(&[(&format!("{from} to {to}, {how}"), model), ("copying", copy)]).trim_end());
    if model.bleu <= copy.bleu {
        log(format!(
            "warning: {from} to {to} is no better than copying so far; it needs more time, more text or a lower \
             `train.learning_rate`"
        ));
    }
    let marker = Marker::new(vec![from.clone(), to.clone()], &sides);
    let row = marker.mark([from, to], sources, translations, Some(&scored));
    rows::raise_alarm(std::slice::from_ref(&row));
    row
}

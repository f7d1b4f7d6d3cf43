//! Scores one direction of a whole validation set, beside copying, as `translate` would translate it.

use std::path::Path;

use anyhow::Result;
use patois_job::{Aligned, Precision};
use patois_model::Search;
use patois_proto::trainer::Validation;

use super::Context;
use crate::checkpoint::Checkpoint;
use crate::serve::log;
use crate::translate::{Direction, Translator};
use crate::validation::{Marker, Referenced, read_pairs, rows};

pub fn validate(context: &Context, checkpoint: &Path, set: &Aligned, source_side: usize) -> Result<Option<Validation>> {
    let languages: Vec<_> = set.keys().collect();
    let (from, to) = (languages[source_side], languages[1 - source_side]);
    let checkpoint = Checkpoint::open(&context.root().join(checkpoint))?;
    if !checkpoint.manifest.directions.contains(&(from.clone(), to.clone())) {
        log(format!("{from} to {to} is not trained, so it is not scored"));
        return Ok(None);
    }
    let (sources, references): (Vec<_>, Vec<_>) = read_pairs(set, from, to)?.into_iter().unzip();
    let (direction, hardware) =
        (Direction::new(&checkpoint.manifest, from, to)?, context.device.hardware(Precision::Auto));
    let translations = Translator::load(&checkpoint, direction, hardware)?.translate(&sources, Search::Greedy)?;
    let row = mark([from, to], [sources, references], &translations);
    Ok(Some(Validation { stage: context.assignment.stage.name.clone(), step: checkpoint.manifest.step, ..row }))
}

/// Logs the scores too. The two languages are known from the set's own sides.
fn mark([from, to]: [&String; 2], sides: [Vec<String>; 2], translations: &[String]) -> Validation {
    let [sources, references] = &sides;
    let scored = Referenced::score(to, sources, translations, references);
    let Referenced { model, copy, .. } = &scored;
    log(patois_score::table(&[(&format!("{from} to {to}, greedy"), model), ("copying", copy)]).trim_end());
    if model.bleu <= copy.bleu {
        log(format!("warning: {from} to {to} is no better than copying so far; it needs more time or more text"));
    }
    let marker = Marker::new(vec![from.clone(), to.clone()], &sides);
    let row = marker.mark([from, to], sources, translations, Some(&scored));
    rows::raise_alarm(std::slice::from_ref(&row));
    row
}

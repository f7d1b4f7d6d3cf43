//! Scores one direction of a validation set, beside copying.

use std::path::Path;

use anyhow::Result;
use patois_corpus::{is_blank, read_lines};
use patois_job::{Aligned, Precision};
use patois_model::Search;
use patois_proto::trainer::{Sample, Validation};

use super::Context;
use crate::checkpoint::Checkpoint;
use crate::serve::log;
use crate::translate::{Direction, Translator};

pub fn validate(context: &Context, checkpoint: &Path, set: &Aligned, source_side: usize) -> Result<Option<Validation>> {
    let sides: Vec<_> = set.iter().collect();
    let ((from, source), (to, reference)) = (sides[source_side], sides[1 - source_side]);
    let checkpoint = Checkpoint::open(&context.root().join(checkpoint))?;
    if !checkpoint.manifest.directions.contains(&(from.clone(), to.clone())) {
        log(format!("{from} to {to} is not trained, so it is not scored"));
        return Ok(None);
    }
    let pairs = read_lines(source)?.zip(read_lines(reference)?).map(|(source, reference)| Ok((source?, reference?)));
    let (sources, references): (Vec<_>, Vec<_>) =
        pairs.collect::<Result<Vec<_>>>()?.into_iter().filter(|(source, _)| !is_blank(source)).unzip();
    let (direction, hardware) =
        (Direction::new(&checkpoint.manifest, from, to)?, context.device.hardware(Precision::Auto));
    let translations = Translator::load(&checkpoint, direction, hardware)?.translate(&sources, Search::Greedy)?;
    let [model, copy] = [&translations, &sources].map(|output| patois_score::score(output, &references, false));
    let table = patois_score::table(&[(&format!("{from} to {to}, greedy"), &model), ("copying", &copy)]);
    log(table.trim_end());
    if model.bleu <= copy.bleu {
        log(format!("warning: {from} to {to} is no better than copying so far; it needs more time or more text"));
    }
    let is_copy =
        |(source, translation): &(&String, &String)| source.split_whitespace().eq(translation.split_whitespace());
    let sample = |at: usize| Sample::new(&sources[at], &translations[at], Some(&references[at]));
    Ok(Some(Validation {
        stage: context.assignment.stage.name.clone(),
        from: from.clone(),
        to: to.clone(),
        bleu: Some(model.bleu),
        chrf: Some(model.chrf),
        bleu_interval: Some(model.bleu_interval),
        chrf_interval: Some(model.chrf_interval),
        copy_bleu: Some(copy.bleu),
        copy_chrf: Some(copy.chrf),
        copy_rate: sources.iter().zip(&translations).filter(is_copy).count() as f64 / sources.len().max(1) as f64,
        samples: (0..sources.len()).step_by(sources.len().div_ceil(Sample::MOST).max(1)).map(sample).collect(),
    }))
}

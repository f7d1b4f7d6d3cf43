//! The tasks of the statistical recipe.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use patois_corpus::text_shard;
use patois_job::{Folders, MODEL_FOLDER, Piece, Shards, Statistical, System, Tables, Target, TuningText, tagger_file};
use patois_smt::{Aligned, AlignedCorpus, TargetSettings, Translator, Tuning, Weights, estimate_table, train_target};
use patois_tag::Tagger;
use serde_json::{Value, json};

use super::Manifest;
use crate::checkpoint;
use crate::serve::log;
use crate::validation::read_pairs;

/// Tuning on more would take longer and gain nothing.
const MOST_TUNING_PAIRS: usize = 2_000;

/// Writes into `folder`, and gives the task's report.
pub fn run(root: &Path, folder: &Path, work: &Statistical, task: usize) -> Result<Value> {
    let tagger = |path: &Option<PathBuf>| path.as_ref().map(|path| Tagger::open(&root.join(path))).transpose();
    match work {
        Statistical::Tagger { languages, seed } => {
            let (language, file) = &languages[task];
            let sentences = patois_formats::conllu::read(file)?;
            Tagger::train(&sentences, *seed)?.save(&folder.join(tagger_file(language)))?;
            log(format!("{language}: trained a tagger on {} sentences", sentences.len()));
        }
        Statistical::Align { pieces, seed } => {
            let Piece { name, text, taggers } = &pieces[task];
            let (first, second) = rows(root, text, false).map(|row| Ok(pair(row?, 0))).collect::<Result<_>>()?;
            let taggers = [tagger(&taggers[0])?, tagger(&taggers[1])?];
            let aligned = Aligned::new(&[first, second], taggers.each_ref().map(Option::as_ref), *seed);
            aligned.save(&folder.join(name))?;
            return Ok(json!(aligned.tokens()));
        }
        Statistical::Target { languages, order } => {
            let Target { language, texts, lines, tagger: path } = &languages[task];
            let sides = texts.iter().flat_map(|(text, side)| rows(root, text, false).map(|row| Ok(row?.remove(*side))));
            let tagger = tagger(path)?;
            let settings = TargetSettings { language, order: *order, lines: *lines, tagger: tagger.as_ref() };
            train_target(sides, &settings, folder)?;
        }
        Statistical::Tables { systems } => {
            let (tables, table) = Tables::tasks(systems).nth(task).context("the stage has no such task")?;
            let (name, pieces) = (tables.system.table_file(table), tables.pieces.iter().map(|it| root.join(it)));
            let corpus = AlignedCorpus { pieces: pieces.collect(), source_side: tables.source_side };
            log(format!(
                "{name}: {} entries",
                estimate_table(&corpus, table, tables.system.parts, &folder.join(&name))?
            ));
        }
        Statistical::Tune { systems, folders, rounds, seconds, seed } => {
            let (system, text) = &systems[task];
            let pairs = match text {
                TuningText::LeftOut(text, side) => {
                    rows(root, text, true).map(|row| Ok(pair(row?, *side))).collect::<Result<_>>()?
                }
                TuningText::Valid(sets) => {
                    let sets = sets.iter().map(|set| read_pairs(set, &system.from, &system.to));
                    sets.collect::<Result<Vec<_>>>()?.concat()
                }
            };
            let tuning = Tuning { rounds: *rounds, seconds: *seconds, seed: *seed };
            let (weights, outcome) = tune(system, &folders.under(root), pairs, &tuning)?;
            weights.save(&folder.join(system.weights_file()))?;
            log(outcome);
        }
        Statistical::Gather { systems, folders, weights } => {
            let files = BTreeSet::from_iter(systems.iter().flat_map(|system| system.tuned_files(folders, weights)));
            let model = folder.join(MODEL_FOLDER);
            if model.exists() {
                fs::remove_dir_all(&model)?;
            }
            checkpoint::write(&model, &folder.join(".model"), Manifest::new(systems.clone()), |draft| {
                files.iter().try_for_each(|file| {
                    let name = file.file_name().unwrap_or_default().to_string_lossy();
                    Ok(fs::copy(root.join(file), draft.join(&name)).map(drop)?)
                })
            })?;
        }
    }
    Ok(Value::Null)
}

/// With a line for the log.
pub fn tune(
    system: &System,
    folders: &Folders,
    pairs: Vec<(String, String)>,
    tuning: &Tuning,
) -> Result<(Weights, String)> {
    let System { from, to, .. } = system;
    if pairs.is_empty() {
        return Ok((Weights::default(), format!("{from} to {to}: the weights are not tuned; give --valid for that")));
    }
    let stride = pairs.len().div_ceil(MOST_TUNING_PAIRS);
    let pairs = Vec::from_iter(pairs.into_iter().step_by(stride));
    let tuned = patois_smt::tune(&Translator::open(system, folders)?, &pairs, tuning);
    let (count, rounds, before, after) = (pairs.len(), tuned.rounds, tuned.first_bleu, tuned.bleu);
    let outcome =
        format!("{from} to {to}: tuning on {count} pairs took BLEU from {before:.1} to {after:.1} by round {rounds}");
    Ok((tuned.weights, outcome))
}

/// The rows that are for tuning, or the others.
fn rows<'a>(root: &'a Path, text: &'a Shards, for_tuning: bool) -> impl Iterator<Item = Result<Vec<String>>> + 'a {
    let read = move |shard: u32| -> Result<Vec<Vec<String>>> {
        let mut rows = Vec::new();
        for some in text_shard(&root.join(&text.cleaned), shard)? {
            rows.extend(some?.iter().map(|row| row.map(String::from).collect()));
        }
        let is_wanted =
            |at: usize| (shard == 0 && text.tuning_stride.is_some_and(|it| at.is_multiple_of(it))) == for_tuning;
        Ok(rows.into_iter().enumerate().filter(|(at, _)| is_wanted(*at)).map(|(_, row)| row).collect())
    };
    let spread =
        |rows: Result<Vec<_>>| rows.map_or_else(|error| vec![Err(error)], |it| it.into_iter().map(Ok).collect());
    text.shards.clone().map(read).flat_map(spread)
}

fn pair(mut row: Vec<String>, first_side: usize) -> (String, String) {
    (row.swap_remove(first_side), row.swap_remove(0))
}

//! A run's curves for TensorBoard. They are drawn from the rows of `metrics.jsonl` and `validation.jsonl`, so like
//! those they have each step once.

mod events;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use patois_corpus::write_atomically;
use patois_job::TENSORBOARD_FOLDER;
use patois_proto::trainer::{Sample, Validation};
use serde::Deserialize;

use crate::validation::rows::now;
use events::Value;

/// TensorBoard reads the files with `tfevents` in their names, in the order of those.
const PREFIX: &str = "events.out.tfevents.";
/// A TensorBoard that is watching may never get past a file that vanishes under it, so an old one is emptied first,
/// and removed only after this long.
const EMPTY_FOR: Duration = Duration::from_secs(600);

/// A line of `metrics.jsonl`. What is not finite is null there.
#[derive(Deserialize)]
struct Step<'a> {
    stage: &'a str,
    step: u64,
    time: f64,
    loss: Option<f64>,
    #[serde(borrow)]
    losses: BTreeMap<&'a str, Option<f64>>,
    learning_rate: f64,
    gradient_norm: Option<f64>,
    tokens_per_second: f64,
}

/// Steps are counted through all stages, so that a run is one curve.
#[derive(Default)]
struct Axis {
    /// The steps before each stage.
    starts: BTreeMap<String, u64>,
    last: u64,
}

pub struct Board {
    path: PathBuf,
    file: File,
    axis: Axis,
}

impl Board {
    /// Starts a file with these rows, which takes the place of the run's earlier ones.
    pub fn open(run: &Path, steps: &[impl AsRef<[u8]>], validations: &[Validation]) -> Result<Self> {
        let folder = run.join(TENSORBOARD_FOLDER);
        let number = |name: &str| name.strip_prefix(PREFIX)?.strip_suffix(".patois")?.parse::<u64>().ok();
        let numbered = |entry: fs::DirEntry| Some((number(entry.file_name().to_str()?)?, entry.path()));
        let old = BTreeMap::from_iter(fs::read_dir(&folder).into_iter().flatten().flatten().filter_map(numbered));
        let path = folder.join(format!("{PREFIX}{:010}.patois", old.keys().last().map_or(1, |last| last + 1)));
        let (mut axis, opening) = (Axis::default(), events::opening(now()));
        write_atomically(&path, |to| {
            to.write_all(&opening)?;
            steps.iter().try_for_each(|rows| axis.draw_steps(rows.as_ref(), to))?;
            axis.draw_validations(validations, to)
        })?;
        for path in old.values() {
            let Ok(found) = path.metadata() else { continue };
            if found.len() > opening.len() as u64 {
                write_atomically(path, |to| Ok(to.write_all(&opening)?))?;
            } else if found.modified()?.elapsed().is_ok_and(|age| age > EMPTY_FOR) {
                let _ = fs::remove_file(path);
            }
        }
        Ok(Self { file: File::options().append(true).open(&path)?, path, axis })
    }

    /// Takes whole lines of `metrics.jsonl`.
    pub fn add_steps(&mut self, rows: &[u8]) -> Result<()> {
        self.axis.draw_steps(rows, &mut self.file).with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn add_validations(&mut self, rows: &[Validation]) -> Result<()> {
        self.axis
            .draw_validations(rows, &mut self.file)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

impl Axis {
    fn draw_steps(&mut self, rows: &[u8], to: &mut dyn Write) -> Result<()> {
        for row in serde_json::Deserializer::from_slice(rows).into_iter::<Step>() {
            let Step { stage, step, time, loss, losses, learning_rate, gradient_norm, tokens_per_second } = row?;
            let mut values = Vec::new();
            if !self.starts.contains_key(stage) {
                self.starts.insert(stage.into(), self.last);
                values.push(Value::text("stage".into(), [stage.into()]));
            }
            self.last = self.starts[stage] + step;
            let whole = [
                ("loss", loss),
                ("learning_rate", Some(learning_rate)),
                ("gradient_norm", gradient_norm),
                ("tokens_per_second", Some(tokens_per_second)),
            ];
            let by_objective = losses.into_iter().map(|(objective, loss)| (format!("loss/{objective}"), loss));
            let all = whole.into_iter().map(|(tag, value)| (tag.to_owned(), value)).chain(by_objective);
            values.extend(all.map(|(tag, value)| Value::scalar(tag, value.unwrap_or(f64::NAN))));
            to.write_all(&events::summary(time, self.last, values))?;
        }
        Ok(())
    }

    fn draw_validations(&self, rows: &[Validation], to: &mut dyn Write) -> Result<()> {
        for row in rows {
            let group = if row.averaged.is_empty() { "validation" } else { "average" };
            let tag = |name: &str| format!("{group}/{}_to_{}/{name}", row.from, row.to);
            let scalars = [
                ("criterion", row.criterion),
                ("bleu", row.bleu),
                ("bleu_of_copying", row.copy_bleu),
                ("chrf", row.chrf),
                ("chrf_of_copying", row.copy_chrf),
                ("round_trip_bleu", row.round_trip_bleu),
                ("copy_rate", Some(row.copy_rate)),
                ("wrong_language_rate", row.wrong_language_rate),
            ];
            let scalars = scalars.into_iter().filter_map(|(name, value)| Some(Value::scalar(tag(name), value?)));
            let values = scalars.chain([Value::text(tag("samples"), row.samples.iter().flat_map(lines))]).collect();
            let start = self.starts.get(&row.stage).copied().unwrap_or(self.last);
            to.write_all(&events::summary(row.time, start + row.step, values))?;
        }
        Ok(())
    }
}

fn lines(Sample { source, translation, reference }: &Sample) -> Vec<String> {
    let mut lines = vec![format!("source:      {source}"), format!("translation: {translation}")];
    lines.extend(reference.iter().map(|reference| format!("reference:   {reference}")).chain([String::new()]));
    lines
}

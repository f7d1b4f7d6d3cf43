//! Follows the job's real recipe: the text is really prepared, in a temporary folder, and training is only estimated.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use patois_corpus::{Encoded, Rules, Tokenizer, characters, clean, encode_shard, sample, text_shard};
use patois_job::*;
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::estimate::parameters;
use crate::{Estimate, Machine, TrainingStage};

pub struct Rehearsal<'a> {
    submission: &'a Submission,
    preparation: Vec<Finished>,
}

impl<'a> Rehearsal<'a> {
    /// Cleans and encodes the training text, and keeps only the counts.
    pub fn prepare(submission: &'a Submission) -> Result<Self> {
        let root = tempfile::Builder::new().prefix("patois-check-").tempdir();
        let root = root.context("cannot make a temporary folder; set TMPDIR to one with room for the text")?;
        let mut preparation = Vec::new();
        while let Some(stage) = next_preparation_stage(submission, &preparation)? {
            let outputs = carry_out(&submission.job, &stage, root.path())?;
            preparation.push(Finished { stage, outputs, seconds: 0.0 });
        }
        Ok(Self { submission, preparation })
    }

    /// Its paths lead nowhere.
    pub fn prepared(&self) -> Result<Prepared> {
        prepared(self.submission, &self.preparation)
    }

    /// The names of all stages, and what training a network would take on the machine.
    pub fn plan(&self, machine: Machine) -> Result<(Vec<String>, Option<Estimate>)> {
        if self.submission.job.recipe == Recipe::Statistical {
            return Ok((outline(&self.submission.job).into_iter().map(String::from).collect(), None));
        }
        let (mut finished, mut trainings) = (self.preparation.clone(), Vec::new());
        while let Some(stage) = next_stage(self.submission, &finished)? {
            let (mut seconds, tasks) = (0.0, if let Mode::Map { tasks } = stage.mode { tasks as usize } else { 1 });
            let report = match (&stage.work, stage.mode) {
                // Neither the lexicon's closeness nor the length of its glosses changes a size.
                (Work::Lexicon { .. }, _) => json!(LexiconReport { closeness: 0.0 }),
                (Work::Encode { .. }, _) => {
                    json!(EncodeReport { sentences: 1, tokens: Vec::new(), too_many_tokens: 0, longest: 0 })
                }
                (Work::Measure { candidates, seconds }, _) => json!(measure(machine, candidates, *seconds)),
                (Work::Train(training), Mode::Gang { steps }) => {
                    let validation = training.validation_plan(steps).map_or(0.0, |plan| plan.share);
                    seconds = steps as f64 * machine.step_seconds(training) * (1.0 + validation);
                    trainings.push((training.clone(), TrainingStage { stage: stage.name.clone(), steps, seconds }));
                    json!(TrainReport { checkpoint: PathBuf::new(), seconds, step: steps, chosen: vec![steps] })
                }
                _ => Value::Null,
            };
            finished.push(Finished { stage, outputs: vec![report; tasks], seconds });
        }
        let (trainings, training): (Vec<_>, Vec<_>) = trainings.into_iter().unzip();
        let last = trainings.last().context("the job has no training stage")?;
        let estimate = Estimate {
            machine,
            shape: last.shape,
            parameters: parameters(last) as u64,
            memory_bytes: trainings.iter().map(|training| machine.memory_bytes(training) as u64).max().unwrap_or(0),
            seconds: training.iter().map(|stage| stage.seconds).sum(),
            training,
        };
        Ok((finished.into_iter().map(|finished| finished.stage.name).collect(), Some(estimate)))
    }
}

/// The largest candidate that would get enough steps, or else the smallest.
fn measure(machine: Machine, candidates: &[Candidate], seconds: f64) -> MeasureReport {
    let timed = |candidate: &Candidate| {
        Vec::from_iter(candidate.stages.iter().map(|(training, _)| machine.step_seconds(training)))
    };
    let fits = |candidate: &&Candidate| candidate.steps_in(seconds, &timed(candidate)) >= candidate.least_steps as f64;
    let candidate = candidates.iter().skip(1).take_while(fits).count();
    MeasureReport { candidate, step_seconds: timed(&candidates[candidate]) }
}

/// The reports of the stage's tasks.
fn carry_out(job: &Job, stage: &Stage, root: &Path) -> Result<Vec<Value>> {
    let folder = root.join(stage.folder());
    match &stage.work {
        Work::Clean { corpora, max_words, shard_lines, held_out } => {
            let rules = Rules { max_words: *max_words, shard_lines: *shard_lines, held_out: held_out.clone() };
            corpora.iter().map(|corpus| Ok(json!(clean(&corpus.sides, &rules, &folder.join(&corpus.name))?))).collect()
        }
        Work::Tokenizer { samples, vocabulary } => {
            let read = |of: &Sample| sample(&root.join(&of.cleaned), of.side, of.lines);
            let lines = Vec::from_iter(samples.par_iter().map(read).collect::<Result<Vec<_>>>()?.into_iter().flatten());
            let tokenizer = Tokenizer::train(&lines, *vocabulary)?;
            tokenizer.save(&folder.join(TOKENIZER_FILE))?;
            Ok(vec![json!(TokenizerReport { vocabulary: tokenizer.size(), alphabet: characters(&lines) })])
        }
        Work::Init { files: [.., tokenizer], .. } => {
            Tokenizer::load(tokenizer)?.save(&folder.join(MODEL_FOLDER).join(TOKENIZER_FILE))?;
            Ok(vec![json!(StartModel::of(job)?)])
        }
        Work::Encode { tokenizer, parts } => {
            let tokenizer = Tokenizer::load(&root.join(tokenizer))?;
            let count = |part: &Part, shard| {
                let (rows, out) = (text_shard(&root.join(&part.cleaned), shard)?, shard_file(&folder, shard));
                let encoded = encode_shard(rows, &tokenizer, POSITIONS - 1, &out)?;
                std::fs::remove_file(out)?;
                anyhow::Ok(encoded)
            };
            let tasks = parts.iter().flat_map(|part| part.tasks().map(move |shards| (part, shards)));
            let report = |(part, shards): (&Part, std::ops::Range<u32>)| {
                let mut all = Encoded::default();
                let each = shards.into_par_iter().map(|shard| count(part, shard)).collect::<Result<Vec<_>>>()?;
                each.iter().for_each(|encoded| all.add(encoded));
                Ok(json!(all))
            };
            tasks.map(report).collect()
        }
        _ => bail!("`{}` does not prepare text", stage.name),
    }
}

//! The rules and limits of a job's values. No file is opened here.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::{Criterion, JOB_VERSION, Job, ModelSettings, Objective, Recipe, Schedule, TrainSettings};

const MAX_LANGUAGES: usize = 256;
const MAX_LANGUAGE_NAME: usize = 32;
/// [`is_language_name`], for the schema.
pub(crate) const LANGUAGE_PATTERN: &str = "^[A-Za-z][A-Za-z0-9_-]{0,31}$";
const MOST_TUNING_ROUNDS: u64 = 30;
const MAX_STEPS: f64 = 100_000_000.0;
const MAX_WORKERS: f64 = 1024.0;
const TIMES: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(365 * 24 * 3600);

impl Job {
    /// Refuses the first value that is out of range or at odds with another, naming its key and the cure.
    pub fn validate(&self) -> Result<()> {
        self.validate_preparation()?;
        let languages = self.languages();
        ensure!(languages.len() >= 2, too_few_languages(&format!("`{}` alone", languages[0])));
        Ok(())
    }

    /// The same, but one language is enough.
    pub(crate) fn validate_preparation(&self) -> Result<()> {
        check_version(self.version)?;
        ensure!(self.time.is_none() || self.steps.is_none(), "`time` and `steps` are both set; keep one of them");
        if let Some(time) = self.time {
            let shown = humantime::format_duration(time);
            ensure!(TIMES.contains(&time), "`time` is {shown}; give a time from 1s to 365d, as in 15m");
        }
        ranges(self).into_iter().try_for_each(|(key, value, range)| within(key, value, range))?;
        if let (Some(least), Some(most)) = (self.min_workers, self.workers) {
            ensure!(
                least <= most,
                "`min_workers` is {least}, but `workers`, the most, is {most}; lower the one or raise the other"
            );
        }
        // TOML's integers are signed.
        within("seed", Some(self.seed), 0..=i64::MAX as u64)?;
        check_model(&self.model)?;
        check_training(&self.train)?;
        check_objectives(self)?;
        ensure!(
            !self.data.valid.is_empty() || self.validation.criterion.is_none_or(|it| it == Criterion::RoundTrip),
            "`validation.criterion` needs references, and the job has none; give --valid, or use \"round-trip\""
        );
        ensure!(
            self.init_from.as_ref().is_none_or(|model| model.to_str().is_some_and(|text| !text.is_empty())),
            "`init_from` is empty or is not UTF-8; give the folder of a run or of a model"
        );
        check_data(self)?;
        check_statistical(self)
    }
}

pub(crate) fn check_version(version: u32) -> Result<()> {
    ensure!(
        version == JOB_VERSION,
        "`version` is {version}, and this Patois reads job files of version {JOB_VERSION}; use the Patois that wrote \
         the file, or write a new one with `patois init`"
    );
    Ok(())
}

/// Languages become parts of file names, TOML keys and metric labels.
pub(crate) fn is_language_name(name: &str) -> bool {
    name.len() <= MAX_LANGUAGE_NAME
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-' || letter == '_')
}

/// Each number's key, its value in this job, and its range.
pub(crate) fn ranges(job: &Job) -> Vec<(&'static str, Option<f64>, RangeInclusive<f64>)> {
    let Job { model, train, validation, .. } = job;
    vec![
        ("steps", job.steps.map(|n| n as f64), 1.0..=MAX_STEPS),
        ("workers", job.workers.map(|n| n as f64), 1.0..=MAX_WORKERS),
        ("min_workers", job.min_workers.map(|n| n as f64), 1.0..=MAX_WORKERS),
        ("priority", Some(job.priority as f64), -1000.0..=1000.0),
        ("data.max_words", Some(job.data.max_words as f64), 1.0..=1000.0),
        ("tokenizer.vocabulary", job.tokenizer.vocabulary.map(|n| n as f64), 300.0..=500_000.0),
        ("model.width", model.width.map(|n| n as f64), 16.0..=8192.0),
        ("model.layers", model.layers.map(|n| n as f64), 1.0..=64.0),
        ("model.heads", model.heads.map(|n| n as f64), 1.0..=128.0),
        ("model.dropout", model.dropout, 0.0..=0.9),
        ("train.tokens", train.tokens.map(|n| n as f64), 32.0..=4_000_000.0),
        ("train.learning_rate", train.learning_rate, 1e-8..=1.0),
        ("train.label_smoothing", train.label_smoothing, 0.0..=0.9),
        ("train.pool", train.pool.map(|n| n as f64), 1.0..=4096.0),
        ("train.language_sampling", train.language_sampling, 0.0..=1.0),
        ("train.reverse", train.reverse, 0.0..=1.0),
        ("train.checkpoint_steps", train.checkpoint_steps.map(|n| n as f64), 1.0..=MAX_STEPS),
        ("statistical.order", job.statistical.order.map(|n| n as f64), 1.0..=6.0),
        ("validation.every", validation.every.map(|n| n as f64), 1.0..=MAX_STEPS),
        ("validation.lines", validation.lines.map(|n| n as f64), 1.0..=10_000.0),
        ("validation.patience", validation.patience.map(|n| n as f64), 0.0..=MAX_STEPS),
        ("validation.average", Some(validation.average as f64), 0.0..=20.0),
    ]
}

fn within<T: PartialOrd + Display>(key: &str, value: Option<T>, range: RangeInclusive<T>) -> Result<()> {
    if let Some(value) = value {
        ensure!(range.contains(&value), "`{key}` is {value}; give a value from {} to {}", range.start(), range.end());
    }
    Ok(())
}

fn check_model(model: &ModelSettings) -> Result<()> {
    if let Some(width) = model.width {
        let (unit, why) = model.heads.map_or((16, ""), |heads| (8 * heads, " (8 × `model.heads`)"));
        let next = width.next_multiple_of(unit);
        ensure!(next == width, "`model.width` is {width}; give a multiple of {unit}{why}, such as {next}");
    }
    Ok(())
}

fn check_training(train: &TrainSettings) -> Result<()> {
    for (objective, schedule) in &train.weights {
        let name = toml::Value::try_from(objective)?;
        check_schedule(&format!("train.weights.{}", name.as_str().unwrap_or_default()), schedule)?;
    }
    Ok(())
}

fn check_objectives(job: &Job) -> Result<()> {
    let (recipe, lacks): (_, &[_]) = match job.recipe {
        Recipe::Auto => ("auto", &[(Objective::Mlm, "mlm"), (Objective::Tlm, "tlm")]),
        Recipe::Xlm => ("xlm", &[(Objective::Lexicon, "lexicon")]),
        Recipe::Statistical => return Ok(()),
    };
    for (objective, name) in lacks {
        let weighted = job.train.weights.contains_key(objective);
        ensure!(!weighted, "`train.weights.{name}` is set, but the recipe `{recipe}` has no such objective; remove it");
    }
    Ok(())
}

fn check_schedule(key: &str, Schedule(points): &Schedule) -> Result<()> {
    ensure!(!points.is_empty(), "`{key}` has no points; give a number, or points as in [[0, 1], [1, 0]]");
    for &(fraction, weight) in points {
        ensure!((0.0..=1.0).contains(&fraction), "`{key}` has a point at {fraction}; give a fraction from 0 to 1");
        within(key, Some(weight), 0.0..=1000.0)?;
    }
    ensure!(
        points.is_sorted_by(|earlier, later| earlier.0 < later.0),
        "`{key}` has points out of order; list them by rising fraction of the stage, each fraction once"
    );
    Ok(())
}

fn check_data(job: &Job) -> Result<()> {
    for (language, files) in &job.data.mono {
        ensure!(!files.is_empty(), "`data.mono.{language}` names no file; give one, or remove the language");
        for (index, file) in files.iter().enumerate() {
            check_file("data.mono", language, file)?;
            let repeated = files[..index].contains(file);
            ensure!(!repeated, "`data.mono.{language}` names {} twice; name it once", file.display());
        }
    }
    let held_out = [("data.valid", &job.data.valid), ("data.test", &job.data.test)];
    for (key, entries) in [("data.parallel", &job.data.parallel)].into_iter().chain(held_out) {
        for (number, entry) in (1..).zip(entries) {
            let count = entry.len();
            ensure!(count == 2, "entry {number} of `{key}` has {count} languages; give exactly two, each with a file");
            entry.iter().try_for_each(|(language, file)| check_file(key, language, file))?;
        }
    }
    let languages = job.languages();
    let (count, listed) = (languages.len(), languages.join(", "));
    ensure!(count > 0, too_few_languages("no language"));
    ensure!(count <= MAX_LANGUAGES, "`data` has {count} languages; give {MAX_LANGUAGES} at most");
    for (key, entries) in held_out {
        for language in entries.iter().flat_map(|entry| entry.keys()) {
            ensure!(
                languages.contains(language),
                "`{key}` has the unknown language `{language}`; use those of the training data: {listed}"
            );
        }
    }
    Ok(())
}

fn check_statistical(job: &Job) -> Result<()> {
    let tagged = &job.statistical.tagged;
    if job.recipe != Recipe::Statistical {
        ensure!(tagged.is_empty(), "`statistical.tagged` is for the statistical recipe; add --recipe statistical");
        return Ok(());
    }
    within("steps", job.steps, 1..=MOST_TUNING_ROUNDS).context("this recipe's steps are rounds of tuning")?;
    ensure!(job.init_from.is_none(), "the statistical recipe has no network to start; remove `init_from`");
    for language in job.languages().iter().chain(tagged.keys()) {
        ensure!(
            job.data.parallel.iter().any(|pair| pair.contains_key(language)),
            "the statistical recipe learns from parallel text, and `{language}` has none; give --parallel, or use \
             --recipe auto, which needs none"
        );
    }
    tagged.iter().try_for_each(|(language, file)| check_file("statistical.tagged", language, file))
}

/// For a model that no job trained.
pub fn check_direction(from: &str, to: &str) -> Result<()> {
    ensure!(from != to, "--from and --to are both `{from}`; name two languages");
    [("--from", from), ("--to", to)].into_iter().try_for_each(|(key, language)| check_language(key, language))
}

fn too_few_languages(found: &str) -> String {
    format!(
        "`data` has training text in {found}, and translation needs two languages; give --mono LANGUAGE=FILE for each \
         (`data.mono` in a job file), or --parallel en=FILE,de=FILE (`data.parallel`)"
    )
}

fn check_language(key: &str, language: &str) -> Result<()> {
    ensure!(
        is_language_name(language),
        "`{key}` has the language {language:?}; give a name such as `hsb` or `pt-BR`: an ASCII letter, then letters, \
         digits, `-` and `_`, {MAX_LANGUAGE_NAME} in all at most"
    );
    Ok(())
}

fn check_file(key: &str, language: &str, path: &Path) -> Result<()> {
    check_language(key, language)?;
    ensure!(
        !["time", "recipe", "encoding", "init_from"].contains(&language),
        "`{key}` has the language `{language}`, which is a setting's name; move that line above the section"
    );
    let text = path.to_str();
    ensure!(text.is_some(), "`{key}.{language}` is {}, a path that is not UTF-8; rename it", path.display());
    ensure!(text != Some(""), "`{key}.{language}` is empty; give the path of a text file");
    ensure!(
        text != Some("-"),
        "`{key}.{language}` is standard input, but a job reads its text more than once; save it to a file and name that"
    );
    Ok(())
}

//! A job as the command line gives it: a job file, flags laid over it, or both.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use toml::{Table, Value};

use crate::suggest::in_plain_words;
use crate::validate::is_language_name;
use crate::{Aligned, Job, Recipe};

/// Files are added to the job file's, and settings replace its own.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub mono: Vec<(String, PathBuf)>,
    pub parallel: Vec<Aligned>,
    pub valid: Vec<Aligned>,
    pub test: Vec<Aligned>,
    pub encoding: Option<String>,
    pub recipe: Option<Recipe>,
    pub time: Option<Duration>,
    pub steps: Option<u64>,
    pub workers: Option<u32>,
    pub min_workers: Option<u32>,
    pub priority: Option<i32>,
    pub seed: Option<u64>,
    pub init_from: Option<PathBuf>,
    /// Dotted keys and their values, applied last.
    pub set: Vec<(String, String)>,
}

impl Job {
    /// A validated job with absolute paths. Those of the flags are relative to the current folder.
    pub fn assemble(file: Option<&Path>, flags: Flags) -> Result<Self> {
        Self::assemble_checked(file, flags, Self::validate)
    }

    /// The same for a job whose text is only to be prepared, for which one language is enough.
    pub fn assemble_preparation(file: Option<&Path>, flags: Flags) -> Result<Self> {
        Self::assemble_checked(file, flags, Self::validate_preparation)
    }

    fn assemble_checked(file: Option<&Path>, flags: Flags, validate: fn(&Self) -> Result<()>) -> Result<Self> {
        let mut job = file.map(Self::read).transpose()?.unwrap_or_default();
        for (language, path) in flags.mono {
            job.data.mono.entry(language).or_default().push(path);
        }
        job.data.parallel.extend(flags.parallel);
        job.data.valid.extend(flags.valid);
        job.data.test.extend(flags.test);
        job.data.encoding = flags.encoding.or(job.data.encoding);
        job.recipe = flags.recipe.unwrap_or(job.recipe);
        job.seed = flags.seed.unwrap_or(job.seed);
        job.init_from = flags.init_from.or(job.init_from);
        job.workers = flags.workers.or(job.workers);
        job.min_workers = flags.min_workers.or(job.min_workers);
        job.priority = flags.priority.unwrap_or(job.priority);
        let sets_length = flags.set.iter().any(|(key, _)| key == "time" || key == "steps");
        if flags.time.is_some() || flags.steps.is_some() || sets_length {
            (job.time, job.steps) = (flags.time, flags.steps);
        }
        for (key, value) in &flags.set {
            job.set(key, value).with_context(|| format!("--set {key}={value}"))?;
        }
        job.anchor_paths(&std::env::current_dir().context("cannot find the current folder")?);
        match (validate(&job), file) {
            (Ok(()), _) => Ok(job.with_encoding_in_paths()),
            (Err(error), Some(file)) => Err(error.context(file.display().to_string())),
            (Err(error), None) => Err(error),
        }
    }

    /// Sets a dotted key. The value is TOML, or else a string that needs no quotes.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let mut root = Table::try_from(&*self)?;
        let mut parents: Vec<_> = key.split('.').collect();
        let last = parents.pop().unwrap_or_default();
        let mut table = &mut root;
        for name in parents {
            table = match table.entry(name).or_insert_with(|| Table::new().into()) {
                Value::Table(inner) => inner,
                _ => bail!("`{name}` has no keys of its own; give its whole value"),
            };
        }
        table.insert(last.to_owned(), value.parse().unwrap_or_else(|_| Value::from(value)));
        *self = root.try_into().map_err(|error: toml::de::Error| anyhow!(in_plain_words(error.message())))?;
        Ok(())
    }
}

impl FromStr for Recipe {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::deserialize(StrDeserializer::<Error>::new(name)).map_err(|e| anyhow!(in_plain_words(&e.to_string())))
    }
}

/// Parses `key=value`.
pub fn parse_setting(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("write KEY=VALUE, as in model.width=256")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

/// Parses `en=train.en`.
pub fn parse_named_file(text: &str) -> Result<(String, PathBuf)> {
    let parts = text.split_once('=').filter(|(language, path)| !language.is_empty() && !path.is_empty());
    let (language, path) = parts.context("write LANGUAGE=FILE, as in en=train.en")?;
    Ok((language.to_owned(), path.into()))
}

/// Parses `en=train.en,de=train.de`. A comma belongs to the path unless a language and `=` follow it.
pub fn parse_aligned(text: &str) -> Result<Aligned> {
    let starts_entry = |rest: &str| rest.split_once('=').is_some_and(|(name, _)| is_language_name(name));
    let commas: Vec<_> = text.match_indices(',').map(|(at, _)| at).filter(|at| starts_entry(&text[at + 1..])).collect();
    let [comma] = commas[..] else { bail!("write exactly two languages with their files, as in en=a.en,de=a.de") };
    let pair = Aligned::from([parse_named_file(&text[..comma])?, parse_named_file(&text[comma + 1..])?]);
    ensure!(pair.len() == 2, "both files have the same language; name two different ones, as in en=a.en,de=a.de");
    Ok(pair)
}

//! Learns all that a system needs from its target language's text alone.

use std::path::Path;

use anyhow::Result;
use patois_job::Monolingual;
use patois_ngram::{Settings, train_into};
use patois_tag::Tagger;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::casing::Casing;
use crate::morphology::Morphology;
use crate::text::{analyse, split, tokenize_line};

/// Case, tags and inflections are learned from a sample of about this many lines.
const SAMPLED_LINES: u64 = 1_000_000;
/// In more text than this, n-grams of three or more words that occur once are dropped.
const UNPRUNED_LINES: u64 = 2_000_000;
const LINES_AT_ONCE: usize = 10_000;
const TAG_ORDER: usize = 6;

pub struct TargetSettings<'a> {
    pub language: &'a str,
    pub order: usize,
    /// About how many there are.
    pub lines: u64,
    pub tagger: Option<&'a Tagger>,
}

/// Writes the language's [`Monolingual`] files into `folder`.
pub fn train_target(
    lines: impl Iterator<Item = Result<String>>,
    settings: &TargetSettings,
    folder: &Path,
) -> Result<()> {
    let path = |kind: Monolingual| folder.join(kind.file(settings.language));
    std::fs::create_dir_all(folder)?;
    let (stride, mut sample) = (settings.lines.div_ceil(SAMPLED_LINES).max(1), Vec::new());
    let tokenised = (0..).zip(lines).map(|(number, line)| {
        let line = line?;
        let tokens = tokenize_line(&line);
        sample.extend((number % stride == 0).then_some(line));
        Ok(tokens)
    });
    let prune = [0, 0, 1].into_iter().take(if settings.lines > UNPRUNED_LINES { settings.order } else { 0 }).collect();
    let of_words = Settings { order: settings.order, prune, scratch: Some(folder.into()), ..Settings::default() };
    train_into(tokenised, &of_words, &path(Monolingual::Words))?;
    Casing::train(&sample)?.save(&path(Monolingual::Casing))?;

    let Some(tagger) = settings.tagger else { return Ok(()) };
    let mut counts = FxHashMap::default();
    let analysed =
        |lines: &[String]| lines.par_iter().map(|line| analyse(&split(line), Some(tagger))).collect::<Vec<_>>();
    let tags = sample.chunks(LINES_AT_ONCE).flat_map(analysed).map(|words| {
        let tags = Vec::from_iter(words.iter().map(|word| word.tag.as_str())).join(" ");
        words.into_iter().for_each(|word| *counts.entry(word).or_default() += 1);
        Ok(tags)
    });
    train_into(tags, &Settings { order: TAG_ORDER, prune: Vec::new(), ..of_words }, &path(Monolingual::Tags))?;
    Morphology::new(&counts).save(&path(Monolingual::Morphology))
}

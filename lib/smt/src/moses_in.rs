//! Reads Moses's phrase and reordering tables.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use patois_corpus::read_lines;
use rustc_hash::FxBuildHasher;

use crate::table::{Builder, COUNT, Entry, Figures, ORIENTATIONS, SCORES};

/// Moses's floor for the logarithm of a score.
const LOWEST: f32 = -100.0;
const MOST_WORDS: usize = u8::MAX as usize;

struct Read {
    figures: Figures,
    words: Vec<u32>,
    links: Vec<[u8; 2]>,
}

fn fields(line: &str) -> Result<(String, Vec<&str>, Vec<&str>)> {
    let fields = Vec::from_iter(line.split("|||"));
    let [source, target, rest @ ..] = &fields[..] else { bail!("it has no ` ||| `, so this is not a Moses table") };
    ensure!(!rest.is_empty(), "it has no scores; a line is `source ||| target ||| scores`");
    let [source, target] = [source, target].map(|phrase| Vec::from_iter(phrase.split_whitespace()));
    for phrase in [&source, &target] {
        ensure!((1..=MOST_WORDS).contains(&phrase.len()), "a phrase must have 1 to {MOST_WORDS} words");
        ensure!(!phrase.iter().any(|word| word.contains('|')), "its words have factors; give a table of plain words");
        ensure!(phrase.last() != Some(&"[X]"), "it is a hierarchical rule; give a table of plain phrases");
    }
    Ok((source.join(" "), target, rest.to_vec()))
}

fn numbers(field: &str) -> Result<Vec<f32>> {
    let number = |text: &str| {
        let number = text.parse().ok().filter(|number: &f32| number.is_finite() && *number >= 0.0);
        number.with_context(|| format!("`{text:.40}` is not a probability or a count"))
    };
    field.split_whitespace().map(number).collect()
}

fn set_logarithms(figures: &mut [f32], scores: &[f32]) {
    figures.iter_mut().zip(scores).for_each(|(figure, score)| *figure = score.ln().max(LOWEST));
}

fn phrase_line(source: &str, words: Vec<u32>, rest: &[&str]) -> Result<Read> {
    let (mut figures, scores) = (Figures::default(), numbers(rest[0])?);
    // Older tables have a fifth, constant score, which counts phrases.
    ensure!(matches!(scores.len(), 4 | 5), "it has {} scores, where a phrase table has 4 or 5", scores.len());
    ensure!(scores[0].max(scores[2]) <= 1.001, "its first and third scores are probabilities, and one is over 1");
    set_logarithms(&mut figures[SCORES], &scores);
    figures[COUNT] = numbers(rest.get(2).unwrap_or(&""))?.get(2).copied().unwrap_or(1.0);
    let lengths = [source.split(' ').count(), words.len()];
    let link = |text: &str| {
        let (from, to) = text.split_once('-')?;
        Some([from.parse().ok()?, to.parse().ok()?])
            .filter(|link: &[u8; 2]| (0..2).all(|at| usize::from(link[at]) < lengths[at]))
    };
    let links = rest.get(1).unwrap_or(&"").split_whitespace().take(usize::from(u16::MAX));
    let links =
        links.map(|text| link(text).with_context(|| format!("`{text:.40}` is no link between its phrases' words")));
    Ok(Read { figures, words, links: links.collect::<Result<_>>()? })
}

fn each_line(path: &Path, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    for (number, line) in (1u64..).zip(read_lines(path)?) {
        let line = line?;
        if !line.trim().is_empty() {
            visit(&line).with_context(|| format!("{}, line {number}", path.display()))?;
        }
    }
    Ok(())
}

/// Writes the one part of a table, and gives the numbers of pairs kept and read. Words stay as the table spells them.
pub fn import_table(phrases: &Path, reordering: Option<&Path>, out: &Path) -> Result<(u64, usize)> {
    let mut vocabulary = IndexSet::<String, FxBuildHasher>::default();
    let mut number =
        |words: Vec<&str>| Vec::from_iter(words.into_iter().map(|it| vocabulary.insert_full(it.into()).0 as u32));
    let mut sources = IndexMap::<String, IndexMap<Vec<u32>, Read, FxBuildHasher>, FxBuildHasher>::default();
    each_line(phrases, |line| {
        let (source, target, rest) = fields(line)?;
        let read = phrase_line(&source, number(target), &rest)?;
        sources.entry(source).or_default().insert(read.words.clone(), read);
        Ok(())
    })?;
    ensure!(!sources.is_empty(), "{} holds no phrase", phrases.display());
    if let Some(path) = reordering {
        let mut matches = false;
        each_line(path, |line| {
            let (source, target, rest) = fields(line)?;
            let scores = numbers(rest[0])?;
            ensure!(scores.len() == 6, "it has {} scores, where an msd-bidirectional-fe table has 6", scores.len());
            if let Some(read) = sources.get_mut(&source).and_then(|entries| entries.get_mut(&number(target))) {
                set_logarithms(&mut read.figures[ORIENTATIONS], &scores);
                matches = true;
            }
            Ok(())
        })?;
        ensure!(matches, "{} has no pair of {}; give that table's own", path.display(), phrases.display());
    }
    let mut builder = Builder::default();
    for (source, entries) in &sources {
        builder.add(
            source,
            entries.values().map(|Read { figures, words, links }| Entry { figures, words, links }).collect(),
        );
    }
    let counts = (builder.entries, sources.values().map(IndexMap::len).sum());
    builder.save(vocabulary.iter(), out).map(|()| counts)
}

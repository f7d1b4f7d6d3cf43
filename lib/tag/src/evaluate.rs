//! Accuracy against gold annotation, on words that training saw and on those that it did not.

use anyhow::{Result, ensure};
use patois_formats::conllu::{NONE, Sentence};
use rayon::prelude::*;
use serde::Serialize;

use crate::store::Model;
use crate::tagger::Tagger;

/// A column is `None` unless both the tagger and the gold text have it.
#[derive(Debug, Serialize)]
pub struct Scores {
    pub words: usize,
    pub unknown_words: usize,
    pub upos: Option<Accuracy>,
    pub xpos: Option<Accuracy>,
    pub lemma: Option<Accuracy>,
}

/// In percent of the words whose gold value is given.
#[derive(Debug, Serialize)]
pub struct Accuracy {
    pub all: f64,
    /// Half the width of the 95% confidence interval, with sentences as the samples.
    pub margin: f64,
    pub known: Option<f64>,
    pub unknown: Option<f64>,
    /// Of giving each word its commonest analysis, and an unknown word the commonest tags and itself as lemma.
    pub baseline: f64,
}

struct Outcome {
    is_known: bool,
    /// For UPOS, XPOS and the lemma: whether the tagger is right, and the baseline.
    columns: [Option<(bool, bool)>; 3],
}

pub fn evaluate(tagger: &Tagger, gold: &[Sentence]) -> Result<Scores> {
    summarise(&compare(tagger, gold))
}

/// Each fold is a run of sentences, so that a document seldom lies on both sides.
pub fn cross_validate(sentences: &[Sentence], folds: usize, seed: u64) -> Result<Scores> {
    let count = sentences.len();
    ensure!((2..=count).contains(&folds), "{count} sentences cannot be cut into {folds} folds: use fewer, 2 at least");
    let fold = |fold: usize| {
        let (start, end) = (fold * count / folds, (fold + 1) * count / folds);
        let tagger = Tagger::train(&[&sentences[..start], &sentences[end..]].concat(), seed)?;
        Ok(compare(&tagger, &sentences[start..end]))
    };
    let outcomes: Vec<_> = (0..folds).into_par_iter().with_max_len(1).map(fold).collect::<Result<_>>()?;
    summarise(&Vec::from_iter(outcomes.into_iter().flatten()))
}

fn compare(tagger: &Tagger, gold: &[Sentence]) -> Vec<Vec<Outcome>> {
    let (Model { labels, entries, .. }, learned) = (&tagger.model, tagger.learned());
    let mut forms = vec![0; labels.all.len()];
    entries.iter().filter_map(|entry| entry.label).for_each(|label| forms[usize::from(label)] += 1);
    let commonest = (0..forms.len()).max_by_key(|&label| forms[label]).unwrap_or(0);
    let sentence = |sentence: &Sentence| {
        let outcomes = sentence.words.iter().zip(tagger.tag(&sentence.forms())).map(|(word, ours)| {
            let same = entries[entries.partition_point(|entry| entry.form < word.form)..].iter();
            let usual = same.take_while(|entry| entry.form == word.form).max_by_key(|entry| entry.count);
            let label = &labels.all[usual.and_then(|entry| entry.label).map_or(commonest, usize::from)];
            let baseline = [&label.upos, &label.xpos, usual.map_or(&word.form, |entry| &entry.lemma)];
            let (gold, ours) = ([&word.upos, &word.xpos, &word.lemma], [&ours.upos, &ours.xpos, &ours.lemma]);
            let column =
                |at: usize| (learned[at] && gold[at] != NONE).then(|| (ours[at] == gold[at], baseline[at] == gold[at]));
            Outcome { is_known: usual.is_some(), columns: [0, 1, 2].map(column) }
        });
        outcomes.collect()
    };
    gold.par_iter().map(sentence).collect()
}

fn summarise(sentences: &[Vec<Outcome>]) -> Result<Scores> {
    let words = || sentences.iter().flatten();
    let [upos, xpos, lemma] = [0, 1, 2].map(|column| {
        let ours = |word: &Outcome| Some(word.columns[column]?.0);
        let all = percent(words().filter_map(ours))?;
        let excess = |sentence: &Vec<Outcome>| -> f64 {
            sentence.iter().filter_map(ours).map(|right| 100.0 * f64::from(right) - all).sum()
        };
        let deviation = sentences.iter().map(|sentence| excess(sentence).powi(2)).sum::<f64>().sqrt();
        Some(Accuracy {
            all,
            margin: 1.96 * deviation / words().filter_map(ours).count() as f64,
            known: percent(words().filter(|word| word.is_known).filter_map(ours)),
            unknown: percent(words().filter(|word| !word.is_known).filter_map(ours)),
            baseline: percent(words().filter_map(|word| Some(word.columns[column]?.1)))?,
        })
    });
    ensure!(
        upos.is_some() || xpos.is_some() || lemma.is_some(),
        "the gold text has none of the columns that the tagger has learned: give text annotated like its training text"
    );
    Ok(Scores {
        words: words().count(),
        unknown_words: words().filter(|word| !word.is_known).count(),
        upos,
        xpos,
        lemma,
    })
}

fn percent(outcomes: impl Iterator<Item = bool>) -> Option<f64> {
    let (right, all) = outcomes.fold((0.0, 0.0), |(right, all), outcome| (right + f64::from(outcome), all + 1.0));
    (all > 0.0).then(|| 100.0 * right / all)
}

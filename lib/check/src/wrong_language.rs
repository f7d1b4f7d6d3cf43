//! Files with lines that read as another of the job's languages.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use patois_corpus::{Identifier, is_blank, read_lines};
use rayon::prelude::*;
use serde::Serialize;

use crate::{Role, Text};

/// Divided among the languages, since the identifier's memory grows with the product of the two.
const SAMPLED_LINES: u64 = 20_000;
const LEAST_SAMPLE: u64 = 200;
/// Fewer are likely to be the identifier's own errors.
const NOTABLE_SHARE: f64 = 0.03;
const NOTABLE_LINES: usize = 3;

#[derive(Debug, Serialize)]
pub struct WrongLanguage<'a> {
    pub path: &'a Path,
    pub language: &'a str,
    pub reads_as: &'a str,
    /// The file that shows what `reads_as` is like.
    pub like: &'a Path,
    /// Of those `sampled`.
    pub lines: usize,
    pub sampled: usize,
    /// The middle of the longest run of such lines, since a lone one is often a false alarm.
    pub example_line: u64,
    /// Its partner, if each is mostly in the other's language.
    pub swapped_with: Option<&'a Path>,
}

/// Numbered lines.
type Sample = Vec<(u64, String)>;

fn sample(text: &Text, most: u64) -> Result<Sample> {
    let (stride, mut sample) = (text.lines.div_ceil(most).max(1), Vec::new());
    for (number, line) in (1..).zip(read_lines(text.path)?) {
        let line = line?;
        if number % stride == 0 && !is_blank(&line) {
            sample.push((number, line));
        }
    }
    Ok(sample)
}

/// Each language is learned from its longest monolingual file, or else its longest parallel one.
pub fn find_wrong_language<'a>(texts: &[Text<'a>]) -> Result<Vec<WrongLanguage<'a>>> {
    let mut by_rank = Vec::from_iter(texts.iter().filter(|text| text.role.trains()));
    by_rank.sort_by_key(|text| (text.role == Role::Mono, text.lines));
    let models = BTreeMap::from_iter(by_rank.into_iter().map(|text| (text.language, text)));
    let models = Vec::from_iter(models.into_values());
    let most = (SAMPLED_LINES / models.len() as u64).max(LEAST_SAMPLE);
    let mut samples = texts.par_iter().map(|text| sample(text, most)).collect::<Result<Vec<_>>>()?;

    // A line that was learned from would pass for its own language, so those files are judged by their other half.
    let learned = models.iter().map(|model| {
        let place = texts.iter().position(|text| std::ptr::eq(text, *model)).expect("it is one of them");
        let (mut learned, mut judged) = (Vec::new(), Vec::new());
        for (index, numbered) in std::mem::take(&mut samples[place]).into_iter().enumerate() {
            if index % 2 == 0 { learned.push(numbered.1) } else { judged.push(numbered) }
        }
        samples[place] = judged;
        learned
    });
    let identifier = Identifier::train(&Vec::from_iter(learned));

    let judge = |(text, sample): (&Text<'a>, &Sample)| {
        let mut strays = BTreeMap::<usize, Vec<usize>>::new();
        for (place, (_, line)) in sample.iter().enumerate() {
            if let Some(found) = identifier.identify(line).filter(|&found| models[found].language != text.language) {
                strays.entry(found).or_default().push(place);
            }
        }
        let (found, places) = strays.into_iter().max_by_key(|(_, places)| places.len())?;
        let longest = places.chunk_by(|place, next| place + 1 == *next).max_by_key(|run| run.len())?;
        let (lines, sampled) = (places.len(), sample.len());
        (lines >= NOTABLE_LINES && lines as f64 >= NOTABLE_SHARE * sampled as f64).then(|| WrongLanguage {
            path: text.path,
            language: text.language,
            reads_as: models[found].language,
            like: models[found].path,
            lines,
            sampled,
            example_line: sample[longest[longest.len() / 2]].0,
            swapped_with: text.partner.filter(|_| 2 * lines > sampled),
        })
    };
    let mut found = Vec::from_iter(texts.iter().zip(&samples).filter_map(judge));
    let mostly = Vec::from_iter(found.iter().map(|wrong| (wrong.path, wrong.reads_as, wrong.swapped_with)));
    for wrong in &mut found {
        wrong.swapped_with.take_if(|partner| !mostly.contains(&(*partner, wrong.language, Some(wrong.path))));
    }
    Ok(found)
}

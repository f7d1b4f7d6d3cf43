//! Scores phrase pairs. Each part of a table is estimated by itself, in memory for that part alone.

use std::path::Path;

use anyhow::Result;
use patois_job::Table;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::aligned::{AlignedCorpus, Pair, Vocabularies};
use crate::extract::{Extracted, LONGEST, extract};
use crate::morphology::TagPairs;
use crate::table::{Builder, COUNT, Entry, Figures, ORIENTATIONS, SCORES, part_of};
use crate::text::{Factors, bare, is_verbatim};

/// Taken from each pair's count, since relative frequencies flatter rare pairs.
const DISCOUNT: f32 = 0.7;
/// A pair's orientations lean on its source phrase's, and those on the usual ones, by this many sightings.
const ORIENTATION_PRIOR: f32 = 3.0;
const USUAL_ORIENTATIONS: [f32; 6] = [0.65, 0.1, 0.25, 0.65, 0.1, 0.25];
/// Pads a phrase, and stands for the missing end of a link.
const NOTHING: u32 = u32::MAX;

type Phrase = [u32; LONGEST];

fn phrase(words: &[u32]) -> Phrase {
    std::array::from_fn(|at| words.get(at).copied().unwrap_or(NOTHING))
}

fn words(phrase: &Phrase) -> &[u32] {
    &phrase[..phrase.iter().take_while(|&&word| word != NOTHING).count()]
}

fn spell(words: &[u32], vocabularies: &Vocabularies, text: &mut String) {
    text.clear();
    text.extend(words.iter().flat_map(|&word| [" ", &vocabularies[0][word as usize]]).skip(1));
}

/// How often each pair of words is linked.
#[derive(Default)]
struct WordCounts {
    pairs: FxHashMap<[u32; 2], f32>,
    totals: [FxHashMap<u32, f32>; 2],
}

impl WordCounts {
    fn add(&mut self, pair: &Pair) {
        for (_, words) in linked_words(pair) {
            *self.pairs.entry(words).or_default() += 1.0;
            (0..2).for_each(|side| *self.totals[side].entry(words[side]).or_default() += 1.0);
        }
    }

    /// For each word, the logarithm of its mean probability given the words that it is linked to.
    fn weights(&self, pair: &Pair) -> [Vec<f32>; 2] {
        let mut sums = pair.sides.each_ref().map(|side| vec![(0.0, 0.0); side.len()]);
        for (places, words) in linked_words(pair) {
            for side in (0..2).filter(|&side| words[side] != NOTHING) {
                let (sum, links) = &mut sums[side][places[side]];
                (*sum, *links) = (*sum + self.pairs[&words] / self.totals[1 - side][&words[1 - side]], *links + 1.0);
            }
        }
        sums.map(|side| side.into_iter().map(|(sum, links): (f32, f32)| (sum / links).ln()).collect())
    }
}

/// The positions and words of each link. A word without any is linked to nothing.
fn linked_words(pair: &Pair) -> impl Iterator<Item = ([usize; 2], [u32; 2])> {
    let linked = pair.links.iter().map(|&link| (link, [0, 1].map(|side| pair.sides[side][link[side]])));
    let places = (0..2).flat_map(|side| (0..pair.sides[side].len()).map(move |at| (side, at)));
    let alone = places.filter(|&(side, at)| pair.links.iter().all(|link| link[side] != at));
    linked.chain(
        alone.map(|(side, at)| ([at; 2], [0, 1].map(|it| if it == side { pair.sides[it][at] } else { NOTHING }))),
    )
}

struct Sighting {
    source: Phrase,
    target: Phrase,
    lexical: [f32; 2],
    /// A bit for each source position and target position.
    links: u32,
    orientations: [u8; 2],
}

/// Writes one file of a system's tables, and gives its number of entries.
pub fn estimate_table(corpus: &AlignedCorpus, table: Table, parts: u32, path: &Path) -> Result<u64> {
    let (factor, part): (fn(&Factors) -> &str, _) = match table {
        Table::Phrases(part) => (|word| &word.form, part),
        Table::Lemmas(part) => (|word| &word.lemma, part),
        Table::TagPairs => return TagPairs::estimate(corpus, path),
    };
    let (mut vocabularies, mut counts) = (Vocabularies::default(), WordCounts::default());
    corpus.each(factor, &mut vocabularies, |pair, _| counts.add(pair))?;

    let (mut sightings, mut text) = (Vec::new(), String::new());
    corpus.each(factor, &mut vocabularies, |pair, vocabularies| {
        let weights = counts.weights(pair);
        let literals = [0, 1].map(|side| literals(&pair.sides[side], side, vocabularies));
        extract(pair, |Extracted { source, target, orientations }| {
            spell(&pair.sides[0][source.clone()], vocabularies, &mut text);
            if part_of(&text, parts) != part
                || changes_a_literal(&literals[0][source.clone()], &literals[1][target.clone()])
            {
                return;
            }
            let inside = pair.links.iter().filter(|link| source.contains(&link[0]));
            sightings.push(Sighting {
                links: inside.map(|link| 1 << ((link[0] - source.start) * LONGEST + link[1] - target.start)).sum(),
                lexical: [weights[0][source.clone()].iter().sum(), weights[1][target.clone()].iter().sum()],
                source: phrase(&pair.sides[0][source]),
                target: phrase(&pair.sides[1][target]),
                orientations: orientations.map(|orientation| orientation as u8),
            });
        });
    })?;
    drop(counts);
    sightings.par_sort_unstable_by_key(|it| (it.source, it.target, it.links));

    // A target phrase also occurs with the sources of other parts.
    let mut targets = FxHashMap::from_iter(sightings.iter().map(|sighting| (sighting.target, 0u32)));
    corpus.each(factor, &mut vocabularies, |pair, _| {
        extract(pair, |found| {
            targets.get_mut(&phrase(&pair.sides[1][found.target])).into_iter().for_each(|it| *it += 1)
        });
    })?;

    let mut builder = Builder::default();
    for of_source in sightings.chunk_by(|a, b| a.source == b.source) {
        let usual = orientations(of_source, USUAL_ORIENTATIONS);
        let scored = of_source.chunk_by(|a, b| a.target == b.target);
        let scored = Vec::from_iter(scored.map(|same| score(same, of_source.len(), targets[&same[0].target], usual)));
        spell(words(&of_source[0].source), &vocabularies, &mut text);
        builder.add(&text, scored.iter().map(|(figures, words, links)| Entry { figures, words, links }).collect());
    }
    let entries = builder.entries;
    builder.save(vocabularies[1].iter(), path).map(|()| entries)
}

/// Each word that is a number or must stay verbatim.
fn literals<'a>(words: &[u32], side: usize, vocabularies: &'a Vocabularies) -> Vec<Option<&'a str>> {
    let texts = words.iter().map(|&word| bare(&vocabularies[side][word as usize]));
    texts.map(|text| (is_number(text) || is_verbatim(text)).then_some(text)).collect()
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Such a pair comes from a wrong link or a free translation. Small numbers may be spelled out.
fn changes_a_literal(source: &[Option<&str>], target: &[Option<&str>]) -> bool {
    let count = |side: &[Option<&str>], text: &str| side.iter().flatten().filter(|&&other| other == text).count();
    let has_its_own = |one: &[Option<&str>], other: &[Option<&str>]| {
        let may_be_spelled = |text: &str| text.len() <= 2 && is_number(text) && other.iter().all(Option::is_none);
        one.iter().flatten().any(|text| count(one, text) != count(other, text) && !may_be_spelled(text))
    };
    has_its_own(source, target) || has_its_own(target, source)
}

fn orientations(sightings: &[Sighting], prior: [f32; 6]) -> [f32; 6] {
    let mut counts = prior.map(|share| share * ORIENTATION_PRIOR);
    for Sighting { orientations: [before, after], .. } in sightings {
        counts[usize::from(*before)] += 1.0;
        counts[3 + usize::from(*after)] += 1.0;
    }
    counts.map(|count| count / (sightings.len() as f32 + ORIENTATION_PRIOR))
}

/// How often a phrase was seen, if a pair seen `count` times has this log probability given it.
pub fn total(count: f32, score: f32) -> f32 {
    ((count - DISCOUNT) / score.exp()).round().max(count)
}

/// One pair's figures, with the lexical weights of its most frequent links.
fn score(same: &[Sighting], of_source: usize, of_target: u32, usual: [f32; 6]) -> (Figures, &[u32], Vec<[u8; 2]>) {
    let typical = &same.chunk_by(|a, b| a.links == b.links).max_by_key(|run| run.len()).expect("it was seen")[0];
    let given = |total: f32| ((same.len() as f32 - DISCOUNT) / total).ln();
    let mut figures = Figures::default();
    let scores = [given(of_target as f32), typical.lexical[0], given(of_source as f32), typical.lexical[1]];
    figures[SCORES].copy_from_slice(&scores);
    figures[ORIENTATIONS].copy_from_slice(&orientations(same, usual).map(f32::ln));
    figures[COUNT] = same.len() as f32;
    let bits = (0..LONGEST * LONGEST).filter(|bit| typical.links >> bit & 1 == 1);
    (figures, words(&typical.target), bits.map(|bit| [(bit / LONGEST) as u8, (bit % LONGEST) as u8]).collect())
}

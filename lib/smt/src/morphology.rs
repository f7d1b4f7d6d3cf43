//! What factored translation knows of words: which forms a lemma takes, and which tag is translated as which.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use patois_corpus::SealedFormat;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::aligned::{AlignedCorpus, Vocabularies};
use crate::text::Factors;

const MORPHOLOGY: SealedFormat = SealedFormat { name: "morphology", version: 1 };
const TAG_PAIRS: SealedFormat = SealedFormat { name: "tag-pairs", version: 1 };
const MOST_READINGS: usize = 3;
const MOST_INFLECTIONS: usize = 30;
/// Sightings granted to every pair of tags, seen and expected alike.
const TAG_PAIR_PRIOR: f32 = 0.5;

/// A form with a tag, and its log probability given the form or the lemma under which it is listed.
#[derive(Serialize, Deserialize)]
pub struct Inflected {
    pub form: String,
    pub tag: String,
    pub score: f32,
}

/// Likeliest first.
#[derive(Serialize, Deserialize)]
pub struct Morphology {
    pub readings: BTreeMap<String, Vec<Inflected>>,
    pub inflections: BTreeMap<String, Vec<Inflected>>,
}

impl Morphology {
    pub fn new(counts: &FxHashMap<Factors, u32>) -> Self {
        let list = |key: fn(&Factors) -> &String, most: usize| {
            let mut lists = BTreeMap::<_, BTreeMap<_, f32>>::new();
            for (word, &count) in counts {
                *lists.entry(key(word)).or_default().entry((&word.form, &word.tag)).or_default() += count as f32;
            }
            let likeliest = |(key, counts): (&String, BTreeMap<(&String, &String), f32>)| {
                let (total, mut counts) = (counts.values().sum::<f32>(), Vec::from_iter(counts));
                counts.sort_by(|a, b| b.1.total_cmp(&a.1));
                let inflected = counts.into_iter().take(most).map(|((form, tag), count)| Inflected {
                    form: form.clone(),
                    tag: tag.clone(),
                    score: (count / total).ln(),
                });
                (key.clone(), inflected.collect())
            };
            lists.into_iter().map(likeliest).collect()
        };
        Self {
            readings: list(|word| &word.form, MOST_READINGS),
            inflections: list(|word| &word.lemma, MOST_INFLECTIONS),
        }
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        MORPHOLOGY.save(path, self)
    }

    pub fn load(path: &Path) -> Result<Self> {
        MORPHOLOGY.load(path)
    }
}

/// By source tag and target tag, the logarithm of how much more often they are linked than by chance.
#[derive(Default, Serialize, Deserialize)]
pub struct TagPairs(pub BTreeMap<String, BTreeMap<String, f32>>);

impl TagPairs {
    pub fn estimate(corpus: &AlignedCorpus, path: &Path) -> Result<u64> {
        let (mut tags, mut counts) = (Vocabularies::default(), FxHashMap::<_, u64>::default());
        corpus.each(
            |word| &word.tag,
            &mut tags,
            |pair, _| {
                for link in &pair.links {
                    *counts.entry([0, 1].map(|side| pair.sides[side][link[side]] as usize)).or_default() += 1;
                }
            },
        )?;
        let mut totals = tags.each_ref().map(|tags| vec![0; tags.len()]);
        counts.iter().for_each(|(pair, count)| (0..2).for_each(|side| totals[side][pair[side]] += count));
        let all = counts.values().sum::<u64>().max(1) as f32;
        let fit = |pair: [usize; 2]| {
            let (seen, expected) =
                (counts.get(&pair).unwrap_or(&0), totals[0][pair[0]] as f32 * totals[1][pair[1]] as f32 / all);
            ((*seen as f32 + TAG_PAIR_PRIOR) / (expected + TAG_PAIR_PRIOR)).ln()
        };
        let row =
            |source| tags[1].iter().enumerate().map(|(target, tag)| (tag.clone(), fit([source, target]))).collect();
        let pairs = Self(tags[0].iter().enumerate().map(|(source, tag)| (tag.clone(), row(source))).collect());
        TAG_PAIRS.save(path, &pairs).map(|()| counts.len() as u64)
    }

    pub fn load(path: &Path) -> Result<Self> {
        TAG_PAIRS.load(path)
    }
}

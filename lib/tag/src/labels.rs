//! The pairs of tags that a word can get, and what they have in common.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use patois_formats::conllu::{NONE, Sentence, Word};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{hash, mix, prefix};

pub(crate) const MAX_LABELS: usize = 5000;
/// The features in which neighbouring words agree, by their names in Universal Dependencies.
const AGREEING: [&str; 3] = ["Case", "Gender", "Number"];

#[derive(Serialize, Deserialize)]
pub(crate) struct Label {
    pub(crate) upos: String,
    pub(crate) xpos: String,
    /// Labels share what is learned of a part. The first is the label's own, with the label's number.
    pub(crate) parts: Vec<u16>,
    pub(crate) views: Views,
}

/// Coarser forms of a label, as hashes. The edge of a sentence has the default.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Views {
    pub(crate) whole: u64,
    pub(crate) category: u64,
    /// The category with its type, and then with what stays the same throughout a paradigm, such as a noun's gender.
    pub(crate) kind: u64,
    pub(crate) paradigm: u64,
    /// The category with its case, or with its type if it has none.
    pub(crate) role: u64,
    /// The value of each of [`AGREEING`], or 0.
    pub(crate) agreeing: [u64; 3],
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Labels {
    pub(crate) all: Vec<Label>,
    pub(crate) parts: usize,
}

impl Labels {
    pub(crate) fn collect(sentences: &[Sentence]) -> Result<Self> {
        let mut seen: BTreeMap<_, (usize, BTreeMap<&str, usize>)> = BTreeMap::new();
        for word in sentences.iter().flat_map(|sentence| &sentence.words) {
            let (count, feats) = seen.entry((word.upos.as_str(), word.xpos.as_str())).or_default();
            *count += 1;
            word.feats.split('|').filter(|feat| *feat != NONE).for_each(|feat| *feats.entry(feat).or_default() += 1);
        }
        let cure = "check that the tags are in their columns";
        ensure!(
            seen.len() <= MAX_LABELS,
            "there are {} pairs of tags, and the limit is {MAX_LABELS}: {cure}",
            seen.len()
        );
        // A word that lacks a tag has some label that completes it, if there is one.
        let pairs = Vec::from_iter(seen.keys().copied());
        seen.retain(|&pair, _| !pairs.iter().any(|&other| other != pair && completes(other, pair)));

        let (mut all, mut holders) = (Vec::new(), BTreeMap::<u64, Vec<usize>>::new());
        for ((upos, xpos), (count, feats)) in seen {
            let usual = feats.into_iter().filter(|(_, times)| 2 * times > count).map(|(feat, _)| feat);
            let (views, parts) = describe(upos, xpos, &Vec::from_iter(usual));
            parts.into_iter().for_each(|part| holders.entry(part).or_default().push(all.len()));
            all.push(Label { upos: upos.into(), xpos: xpos.into(), parts: vec![all.len() as u16], views });
        }
        // Parts that the same labels have are one part.
        let shared = BTreeSet::from_iter(holders.into_values().filter(|labels| labels.len() > 1));
        let mut parts = all.len();
        for labels in shared.into_iter().take(usize::from(u16::MAX) - all.len()) {
            labels.into_iter().for_each(|label| all[label].parts.push(parts as u16));
            parts += 1;
        }
        Ok(Self { all, parts })
    }

    /// For each pair of tags in the text, the labels that it leaves open.
    pub(crate) fn allowed<'a>(&self, sentences: &'a [Sentence]) -> FxHashMap<(&'a str, &'a str), Vec<u16>> {
        let mut allowed = FxHashMap::default();
        for Word { upos, xpos, .. } in sentences.iter().flat_map(|sentence| &sentence.words) {
            let fits = |(label, _): &(&Label, u16)| completes((&label.upos, &label.xpos), (upos, xpos));
            let labels = || self.all.iter().zip(0..).filter(fits).map(|(_, number)| number).collect();
            allowed.entry((upos.as_str(), xpos.as_str())).or_insert_with(labels);
        }
        allowed
    }

    pub(crate) fn views(&self, label: u16) -> &Views {
        &self.all[usize::from(label)].views
    }
}

fn completes(whole: (&str, &str), partial: (&str, &str)) -> bool {
    (partial.0 == NONE || partial.0 == whole.0) && (partial.1 == NONE || partial.1 == whole.1)
}

/// A fine tag's parts are its letters by position, as in `Ncfsg`, or its fields, as in `subst:sg:gen`.
fn describe(upos: &str, xpos: &str, feats: &[&str]) -> (Views, BTreeSet<u64>) {
    let category = if upos == NONE { mix(1, hash(prefix(xpos, 1))) } else { hash(upos) };
    let [kind, paradigm] = [2, 3].map(|letters| mix(category, hash(prefix(xpos, letters))));
    let value =
        |name: &str| feats.iter().find(|feat| feat.split('=').next() == Some(name)).map_or(0, |feat| hash(feat));
    let agreeing = AGREEING.map(value);
    let role = if agreeing[0] == 0 { kind } else { mix(category, agreeing[0]) };
    let mut parts = BTreeSet::from([category, kind, role, mix(2, hash(xpos))]);
    parts.extend(feats.iter().map(|feat| hash(feat)));
    if agreeing != [0; 3] {
        parts.insert(agreeing.into_iter().fold(3, mix));
    }
    // Slashes stand between the readings of a word that has not been disambiguated.
    for reading in xpos.split('/').filter(|reading| *reading != NONE) {
        let first = hash(prefix(reading, 1));
        parts.insert(mix(4, first));
        if reading.contains([':', '|', '.']) {
            parts.extend(reading.split([':', '|', '.']).map(|field| mix(5, hash(field))));
        } else if feats.is_empty() {
            let letters = reading.chars().zip(0..).skip(1).filter(|(letter, _)| *letter != '-');
            parts.extend(letters.map(|(letter, position)| mix(mix(first, position), letter.into())));
        }
    }
    (Views { whole: mix(hash(upos), hash(xpos)), category, kind, paradigm, role, agreeing }, parts)
}

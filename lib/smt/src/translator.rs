//! One direction of a statistical model: raw text in, ranked translations out.

use std::f32::consts::LN_10;

use anyhow::Result;
use patois_decoder::{Chart, Decoder, MODELS, Orientation, Word};
use patois_job::{Folders, Monolingual, System, Table, tagger_file};
use patois_ngram::{END, Model, UNKNOWN};
use patois_tag::Tagger;
use rustc_hash::FxHashSet;

use crate::casing::Casing;
use crate::choices::{Filler, Phrase};
use crate::features::*;
use crate::morphology::{Morphology, TagPairs};
use crate::table::PhraseTable;
use crate::text::{Factors, analyse, is_verbatim, join, split};

pub const REACH: usize = 7;
/// For each unit of the beam, the extensions scored and the hypotheses kept in a stack.
const POPS: usize = 80;
const HYPOTHESES: usize = 20;
/// In weights of the word model.
const WIDTH: f32 = 16.0;
/// A longer sentence is translated in pieces, which bounds memory.
const MOST_TOKENS: usize = 250;
/// Many paths spell the same words. This many are read for each translation wanted.
const PATHS_FOR_EACH: usize = 20;

#[derive(Clone)]
pub struct Translation {
    pub text: String,
    pub score: f32,
    pub(crate) features: Features,
}

pub struct Translator {
    pub(crate) system: System,
    pub(crate) phrases: PhraseTable,
    /// For each part of `phrases`, its words' ids in the word model.
    pub(crate) phrase_words: Vec<Vec<u32>>,
    pub(crate) lemmas: Option<PhraseTable>,
    pub(crate) tag_pairs: TagPairs,
    pub(crate) morphology: Option<Morphology>,
    pub(crate) words: Model,
    tags: Option<Model>,
    casing: Option<Casing>,
    tagger: Option<Tagger>,
}

impl Translator {
    pub fn open(system: &System, folders: &Folders) -> Result<Self> {
        let table = |table| folders.tables.join(system.table_file(table));
        let parts = |kind: fn(u32) -> Table| PhraseTable::open((0..system.parts).map(kind).map(table));
        let target = |kind: Monolingual| folders.targets.join(kind.file(&system.to));
        let [source_tagged, tagged] = system.tagged;
        let (phrases, words) = (parts(Table::Phrases)?, Model::open(&target(Monolingual::Words))?);
        let ids = phrases.parts.iter().map(|part| part.vocabulary.iter().map(|word| words.id(word)).collect());
        let tag_pairs = (source_tagged && tagged).then(|| TagPairs::load(&table(Table::TagPairs)));
        Ok(Self {
            phrase_words: ids.collect(),
            lemmas: system.is_factored().then(|| parts(Table::Lemmas)).transpose()?,
            tag_pairs: tag_pairs.transpose()?.unwrap_or_default(),
            morphology: tagged.then(|| Morphology::load(&target(Monolingual::Morphology))).transpose()?,
            tags: tagged.then(|| Model::open(&target(Monolingual::Tags))).transpose()?,
            casing: (!system.imported).then(|| Casing::load(&target(Monolingual::Casing))).transpose()?,
            tagger: source_tagged
                .then(|| Tagger::open(&folders.taggers.join(tagger_file(&system.from))))
                .transpose()?,
            system: system.clone(),
            phrases,
            words,
        })
    }

    /// A form without a tag takes its likeliest.
    pub(crate) fn word(&self, form: &str, tag: Option<&str>) -> Word {
        let tag = tag.or_else(|| Some(&self.morphology.as_ref()?.readings.get(form)?.first()?.tag));
        [self.words.id(form), self.tags.as_ref().zip(tag).map_or(UNKNOWN, |(tags, tag)| tags.id(tag))]
    }

    /// Up to `count` distinct translations, best first. The others differ from the best in one sentence.
    pub fn translate(&self, line: &str, weights: &Weights, beam: usize, count: usize) -> Vec<Translation> {
        self.search(line, weights, (beam, count), self.casing.as_ref())
    }

    /// The same without restoring case.
    pub(crate) fn candidates(&self, line: &str, weights: &Weights, beam: usize, count: usize) -> Vec<Translation> {
        self.search(line, weights, (beam, count), None)
    }

    fn search(&self, line: &str, weights: &Weights, size: (usize, usize), casing: Option<&Casing>) -> Vec<Translation> {
        let sentences = match self.system.imported {
            true => vec![line.split_whitespace().map(String::from).collect()],
            false => Vec::from_iter(patois_corpus::sentences(line).map(split)),
        };
        let pieces = sentences.iter().flat_map(|tokens| tokens.chunks(MOST_TOKENS));
        let lists = Vec::from_iter(pieces.map(|tokens| self.sentence(tokens, weights, size, casing)));
        let mut changes = vec![(0.0, usize::MAX, 0)];
        for (at, list) in lists.iter().enumerate() {
            changes.extend(list.iter().enumerate().skip(1).map(|(rank, it)| (list[0].score - it.score, at, rank)));
        }
        changes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let whole = |&(_, changed, rank): &(f32, usize, usize)| {
            let parts = lists.iter().enumerate().map(|(at, list)| &list[if at == changed { rank } else { 0 }]);
            let mut features = Features::default();
            parts.clone().for_each(|part| add(&mut features, &part.features, 1.0));
            let text = Vec::from_iter(parts.map(|part| part.text.as_str())).join(" ");
            Translation { text, score: dot(&weights.0, &features), features }
        };
        changes.iter().take(size.1).map(whole).collect()
    }

    fn sentence(
        &self,
        tokens: &[String],
        weights: &Weights,
        (beam, count): (usize, usize),
        casing: Option<&Casing>,
    ) -> Vec<Translation> {
        if !self.system.imported && tokens.iter().all(|it| is_verbatim(it) || !it.contains(char::is_alphabetic)) {
            return vec![Translation { text: join(tokens), score: 0.0, features: Features::default() }];
        }
        let source = match self.system.imported {
            true => tokens.iter().cloned().map(Factors::plain).collect(),
            false => analyse(tokens, self.tagger.as_ref()),
        };
        let models = [Some(&self.words), self.tags.as_ref()];
        let decoder = Decoder {
            models: [0, 1].map(|at| models[at].map(|model| (model, weights.0[FLUENCY + at] * LN_10))),
            distortion: weights.0[DISTORTION],
            reach: REACH,
            pops: POPS * beam,
            beam: HYPOTHESES * beam,
            width: WIDTH * weights.0[FLUENCY].abs().max(0.25),
        };
        let chart = Filler { translator: self, decoder: &decoder, weights, source: &source }.chart();
        let lattice = decoder.decode(&chart);
        let spelled = lattice.paths().take(PATHS_FOR_EACH * count).map(|(_, path)| {
            let choices = path.iter().map(|&number| chart.choice(number));
            let words = Vec::from_iter(choices.flat_map(|choice| {
                let copy = choice.payload.forms.is_empty().then(|| (tokens[choice.span.start].as_str(), true));
                choice.payload.forms.iter().map(|&form| (form, false)).chain(copy)
            }));
            (words, path)
        });
        let mut seen = FxHashSet::default();
        let translations = spelled.filter(|(words, _)| seen.insert(words.clone())).take(count).map(|(words, path)| {
            let words = match casing {
                Some(casing) => casing.restore(&words, tokens),
                None => words.iter().map(|(word, _)| word.to_string()).collect(),
            };
            let text = if self.system.imported { words.join(" ") } else { join(&words) };
            let features = features(&chart, &path, models);
            Translation { text, score: dot(&weights.0, &features), features }
        });
        // The lattice ranks a detour as if it turned like the path that it joins.
        let mut translations = Vec::from_iter(translations);
        translations.sort_by(|a, b| b.score.total_cmp(&a.score));
        translations
    }
}

fn features(chart: &Chart<Phrase>, path: &[usize], models: [Option<&Model>; MODELS]) -> Features {
    let (mut features, mut before) = (Features::default(), None::<&patois_decoder::Choice<Phrase>>);
    for choice in path.iter().map(|&number| chart.choice(number)) {
        add(&mut features, &choice.payload.features, 1.0);
        let last_span = before.map_or(0..0, |before| before.span.clone());
        let turn = Orientation::of(&last_span, &choice.span) as usize;
        features[DISTORTION] += choice.span.start.abs_diff(last_span.end) as f32;
        features[ORIENTATION + turn] += choice.payload.orientations[turn];
        features[ORIENTATION + 3 + turn] += before.map_or(0.0, |before| before.payload.orientations[3 + turn]);
        before = Some(choice);
    }
    for (factor, model) in models.into_iter().enumerate() {
        let Some(model) = model else { continue };
        let mut state = model.start();
        for word in path.iter().flat_map(|&number| chart.words(number)).map(|word| word[factor]).chain([END]) {
            let (probability, next) = model.step(&state, word);
            (features[FLUENCY + factor], state) = (features[FLUENCY + factor] + probability * LN_10, next);
        }
    }
    features
}

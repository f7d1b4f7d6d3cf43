//! Fills a sentence's chart: phrases as they were seen, phrases of lemmas with generated forms, and copies.

use std::ops::Range;

use patois_decoder::{Chart, Choice, Decoder, Word};
use patois_ngram::UNKNOWN;

use crate::extract::LONGEST;
use crate::features::*;
use crate::table::{COUNT, Entry, ORIENTATIONS, PhraseTable, SCORES};
use crate::text::{Factors, bare, is_markup};
use crate::translator::Translator;

/// Moses extracts phrases of up to this many words.
const LONGEST_IMPORTED: usize = 7;
/// Inflections multiply, so only short and likely phrases of lemmas are used.
const LONGEST_LEMMAS: usize = 3;
const MOST_LEMMA_ENTRIES: usize = 8;
/// The ways to tag a phrase of forms, and to inflect a phrase of lemmas, that are kept.
const MOST_TAGGINGS: usize = 3;
const MOST_INFLECTIONS: usize = 12;
/// A copied word mostly stays in its place.
const COPY_ORIENTATIONS: [f32; 6] = [-0.4, -2.3, -1.4, -0.4, -2.3, -1.4];

#[derive(Clone)]
pub struct Phrase<'a> {
    /// Those that no neighbour changes.
    pub features: Features,
    pub orientations: [f32; 6],
    /// Empty for a copy of the source.
    pub forms: Vec<&'a str>,
}

/// A phrase whose words are chosen up to some point.
#[derive(Clone)]
struct Draft<'a> {
    phrase: Phrase<'a>,
    words: Vec<Word>,
}

pub struct Filler<'a, 'b> {
    pub translator: &'a Translator,
    pub decoder: &'b Decoder<'a>,
    pub weights: &'b Weights,
    pub source: &'b [Factors],
}

impl<'a> Filler<'a, '_> {
    pub fn chart(&self) -> Chart<Phrase<'a>> {
        let Self { translator, source, .. } = self;
        let is_fixed =
            |word: &Factors| is_markup(&word.form) || matches!(bare(&word.form), "." | "!" | "?" | ":" | ";");
        let mut chart = Chart::new(source.iter().map(is_fixed).collect());
        let longest = if translator.system.imported { LONGEST_IMPORTED } else { LONGEST };
        for start in 0..source.len() {
            for span in (start + 1..=source.len().min(start + longest)).map(|end| start..end) {
                let mut drafts = self.drafts(&translator.phrases, &span, false);
                if let Some(lemmas) = translator.lemmas.as_ref().filter(|_| span.len() <= LONGEST_LEMMAS) {
                    drafts.extend(self.drafts(lemmas, &span, true));
                }
                if drafts.is_empty() && span.len() == 1 {
                    drafts.push(self.copy(&source[start]));
                }
                for Draft { phrase, words } in drafts {
                    let (score, fluency) = (dot(&self.weights.0, &phrase.features), self.decoder.fluency(&words));
                    let orientation =
                        std::array::from_fn(|at| self.weights.0[ORIENTATION + at] * phrase.orientations[at]);
                    chart.add(Choice { span: span.clone(), score, fluency, orientation, payload: phrase }, words);
                }
            }
        }
        chart
    }

    fn copy(&self, word: &Factors) -> Draft<'a> {
        let mut features = Features::default();
        (features[WORDS], features[PHRASES], features[COPIED]) = (1.0, 1.0, 1.0);
        let phrase = Phrase { features, orientations: COPY_ORIENTATIONS, forms: Vec::new() };
        Draft { phrase, words: vec![self.translator.word(&word.form, None)] }
    }

    fn drafts(&self, table: &'a PhraseTable, span: &Range<usize>, of_lemmas: bool) -> Vec<Draft<'a>> {
        let source = &self.source[span.clone()];
        let key = Vec::from_iter(source.iter().map(|word| if of_lemmas { &*word.lemma } else { &*word.form }));
        let Some((part, mut entries)) = table.find(&key.join(" ")) else { return Vec::new() };
        if of_lemmas {
            entries.retain(|entry| entry.words.len() <= LONGEST_LEMMAS);
            entries.truncate(MOST_LEMMA_ENTRIES);
        }
        let mut drafts = Vec::with_capacity(entries.len());
        for entry in entries.iter().filter(|entry| !entry.words.is_empty()) {
            let mut phrase = unspelled(entry, source.len(), of_lemmas);
            let texts = entry.words.iter().map(|&word| table.parts[part].vocabulary[word as usize].as_str());
            if of_lemmas || self.translator.morphology.is_some() {
                drafts.extend(self.inflect(phrase, texts, (entry, source), of_lemmas));
            } else {
                phrase.forms.extend(texts);
                let ids = &self.translator.phrase_words[part];
                drafts
                    .push(Draft { phrase, words: entry.words.iter().map(|&id| [ids[id as usize], UNKNOWN]).collect() });
            }
        }
        drafts
    }

    /// The best ways to give each form a tag, or each lemma a tag and a form.
    fn inflect(
        &self,
        phrase: Phrase<'a>,
        texts: impl Iterator<Item = &'a str>,
        (entry, source): (&Entry, &[Factors]),
        of_lemmas: bool,
    ) -> Vec<Draft<'a>> {
        let Translator { morphology, tag_pairs, .. } = self.translator;
        let lists = morphology.as_ref().map(|it| if of_lemmas { &it.inflections } else { &it.readings });
        let (feature, most) = if of_lemmas { (INFLECTION, MOST_INFLECTIONS) } else { (READING, MOST_TAGGINGS) };
        let mut drafts = vec![Draft { phrase, words: Vec::new() }];
        for (at, text) in texts.enumerate() {
            let linked = entry.links.iter().filter(|link| usize::from(link[1]) == at);
            let rows = Vec::from_iter(linked.filter_map(|link| tag_pairs.0.get(&source[usize::from(link[0])].tag)));
            let ways = match lists.and_then(|lists| lists.get(text)) {
                Some(ways) => Vec::from_iter(ways.iter().map(|way| (&*way.form, Some(&*way.tag), way.score))),
                None => vec![(text, None, 0.0)],
            };
            let mut longer = Vec::new();
            for (form, tag, score) in ways {
                let fit = rows.iter().filter_map(|row| row.get(tag?)).sum::<f32>() / rows.len().max(1) as f32;
                let word = self.translator.word(form, tag);
                for (number, draft) in drafts.iter_mut().enumerate() {
                    draft.words.push(word);
                    let merit = dot(&self.weights.0, &draft.phrase.features)
                        + self.weights.0[feature] * score
                        + self.weights.0[TAG_PAIR] * fit
                        + self.decoder.fluency(&draft.words);
                    draft.words.pop();
                    longer.push((merit, number, form, word, score, fit));
                }
            }
            longer.sort_by(|a, b| b.0.total_cmp(&a.0));
            let longer = longer.into_iter().take(most).map(|(_, number, form, word, score, fit)| {
                let mut draft = drafts[number].clone();
                draft.words.push(word);
                draft.phrase.forms.push(form);
                draft.phrase.features[feature] += score;
                draft.phrase.features[TAG_PAIR] += fit;
                draft
            });
            drafts = longer.collect();
        }
        drafts
    }
}

fn unspelled<'a>(entry: &Entry, source_words: usize, of_lemmas: bool) -> Phrase<'a> {
    let mut features = Features::default();
    let first = if of_lemmas { LEMMA_SCORES } else { PHRASE_SCORES };
    features[first..first + SCORES.len()].copy_from_slice(&entry.figures[SCORES]);
    (features[WORDS], features[PHRASES]) = (entry.words.len() as f32, 1.0);
    (features[RARITY], features[GENERATED]) = (1.0 / entry.figures[COUNT].max(1.0), f32::from(of_lemmas));
    for (side, words) in [source_words, entry.words.len()].into_iter().enumerate() {
        let is_unlinked = |at: &usize| entry.links.iter().all(|link| usize::from(link[side]) != *at);
        features[UNLINKED + side] = (0..words).filter(is_unlinked).count() as f32;
    }
    Phrase {
        features,
        orientations: std::array::from_fn(|at| entry.figures[ORIENTATIONS.start + at]),
        forms: Vec::new(),
    }
}

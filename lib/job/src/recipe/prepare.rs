//! All that training reads: the encoded text, and the lexicon start where parallel text is lacking.

use super::encode::{Cleaned, Corpus, Encoded, SHARD_LINES, Start, encode, encode_text};
use super::planner::{Planned, Planner};
use super::sizes;
use crate::*;

/// Parallel text this long is a better start than an induced lexicon.
const ENOUGH_PAIRS: u64 = 5_000;

pub struct Corpora {
    pub text: TextModel,
    pub start: Option<Start>,
    /// The (source, target) directions that the start translates.
    pub known: Vec<(usize, usize)>,
    /// Monolingual, then parallel.
    pub real: Vec<Corpus>,
    /// For each language, the (corpus, side) that stands for it where no translation is needed.
    pub own_text: Vec<(usize, usize)>,
    /// The (source, target) directions that learn from the target's own text.
    pub back_translated: Vec<(usize, usize)>,
    /// (Word-by-word translation, sentence) corpora.
    pub glossed: Vec<Corpus>,
    /// There are lexicons, and all are between dialects or near relatives.
    pub close: bool,
}

pub fn prepare(planner: &mut Planner) -> Planned<Corpora> {
    let job = planner.job();
    let mut languages = job.languages();
    let Encoded { start, cleaned, tokenizer, subwords, real } = encode_text(planner)?;
    let own_text: Vec<_> = (0..languages.len()).map(|language| own_text(&cleaned, language)).collect();
    let pairs_between = |a, b| {
        let both = |corpus: &&Cleaned| corpus.languages.contains(&a) && corpus.languages.contains(&b);
        cleaned.iter().find(both).map_or(0, |corpus| corpus.report.kept)
    };
    let has_mono = |language: usize| job.data.mono.contains_key(&languages[language]);
    let directions = (0..languages.len()).flat_map(|from| (0..languages.len()).map(move |to| (from, to)));
    let is_known = |&(from, to): &(usize, usize)| {
        let names = (languages[from].clone(), languages[to].clone());
        start.as_ref().is_some_and(|start| start.model.directions.contains(&names))
    };
    let known: Vec<_> = directions.clone().filter(is_known).collect();
    let back_translated: Vec<_> =
        directions.filter(|&(from, to)| from != to && (has_mono(to) || pairs_between(from, to) == 0)).collect();

    let needs_lexicon = |&(a, b): &(usize, usize)| {
        let is_translated = known.contains(&(a, b)) && known.contains(&(b, a));
        job.recipe == Recipe::Auto && pairs_between(a, b) < ENOUGH_PAIRS && !is_translated
    };
    let mut unsupervised: Vec<_> =
        back_translated.iter().copied().filter(needs_lexicon).map(|(a, b)| (a.min(b), a.max(b))).collect();
    unsupervised.sort_unstable();
    unsupervised.dedup();
    let pair_name = |a: usize, b: usize| format!("{}.{}", languages[a], languages[b]);
    let (lexicons, induced) = if unsupervised.is_empty() {
        Default::default()
    } else {
        let lines = sizes::lexicon_lines(job, unsupervised.len());
        let sample = |language: usize| cleaned[own_text[language].0].sample(own_text[language].1, lines);
        let pairs = unsupervised.iter().map(|&(a, b)| (pair_name(a, b), [sample(a), sample(b)])).collect();
        let mode = Mode::Map { tasks: unsupervised.len() as u32 };
        planner.run::<LexiconReport>("lexicon", mode, Work::Lexicon { pairs, seed: job.seed })?
    };

    let mut parts = Vec::new();
    for &(a, b) in &unsupervised {
        for (from, to) in [(a, b), (b, a)].into_iter().filter(|direction| !known.contains(direction)) {
            let (corpus, side) = own_text[to];
            let gloss = Some(Gloss { lexicon: lexicons.join(pair_name(a, b)), side, forward: to == a });
            let shards = sizes::glossed_lines(job).div_ceil(SHARD_LINES).min(cleaned[corpus].report.shards as usize);
            let part = Part { name: pair_name(from, to), shards: shards as u32, gloss, ..cleaned[corpus].part() };
            parts.push((part, vec![from, to]));
        }
    }
    let glossed = if parts.is_empty() { Vec::new() } else { encode(planner, "gloss", &tokenizer, parts)? };

    let close = !induced.is_empty() && induced.iter().all(|lexicon| lexicon.closeness >= sizes::CLOSE);
    let TokenizerReport { vocabulary, alphabet } = subwords;
    // The model's other languages stay in it, after the job's.
    let others = start.iter().flat_map(|start| &start.model.languages).filter(|name| !languages.contains(name));
    let others: Vec<_> = others.cloned().collect();
    languages.extend(others);
    let text = TextModel { languages, tokenizer, vocabulary, alphabet, longest: sizes::longest_piece(&real) };
    Ok(Corpora { text, start, known, real, own_text, back_translated, glossed, close })
}

/// The monolingual corpus, or else the longest parallel one.
fn own_text(cleaned: &[Cleaned], language: usize) -> (usize, usize) {
    let sides = cleaned
        .iter()
        .enumerate()
        .filter_map(|(at, corpus)| corpus.languages.iter().position(|&other| other == language).map(|side| (at, side)));
    sides.max_by_key(|&(at, _)| (cleaned[at].languages.len() == 1, cleaned[at].report.kept)).expect("it has text")
}

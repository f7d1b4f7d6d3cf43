//! From the job's files to token shards: cleaning, the lexicon start, subwords and encoding.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use indexmap::IndexMap;

use super::planner::{Planned, Planner};
use super::sizes;
use crate::*;

const SHARD_LINES: usize = 100_000;
/// Parallel text this long is a better start than an induced lexicon.
const ENOUGH_PAIRS: u64 = 5_000;

/// Token shards.
#[derive(Clone)]
pub struct Corpus {
    pub folder: PathBuf,
    pub shards: u32,
    /// The language of each side.
    pub languages: Vec<usize>,
    pub sentences: u64,
    /// Of all sides.
    pub tokens: u64,
    pub longest: u32,
}

pub struct Corpora {
    pub text: TextModel,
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

struct Cleaned {
    name: String,
    folder: PathBuf,
    languages: Vec<usize>,
    report: CleanReport,
}

impl Cleaned {
    fn sample(&self, side: usize, lines: usize) -> Sample {
        Sample { cleaned: self.folder.clone(), side, lines: lines.min(self.report.kept as usize) }
    }

    fn part(&self) -> Part {
        Part { name: self.name.clone(), cleaned: self.folder.clone(), shards: self.report.shards, gloss: None }
    }
}

/// The files of each pair of languages, by side, in the order first written.
pub fn parallel_pairs(job: &Job) -> Vec<IndexMap<&str, Vec<PathBuf>>> {
    let mut pairs: Vec<IndexMap<&str, Vec<PathBuf>>> = Vec::new();
    for entry in &job.data.parallel {
        let known = pairs.iter().position(|pair| entry.keys().all(|language| pair.contains_key(language.as_str())));
        if known.is_none() {
            pairs.push(IndexMap::new());
        }
        let at = known.unwrap_or(pairs.len() - 1);
        entry.iter().for_each(|(language, file)| pairs[at].entry(language).or_default().push(file.clone()));
    }
    pairs
}

pub fn prepare(planner: &mut Planner) -> Planned<Corpora> {
    let job = planner.job();
    let languages = job.languages();
    let cleaned = clean(planner, &languages)?;
    let own_text: Vec<_> = (0..languages.len()).map(|language| own_text(&cleaned, language)).collect();
    let pairs_between = |a, b| {
        let both = |corpus: &&Cleaned| corpus.languages.contains(&a) && corpus.languages.contains(&b);
        cleaned.iter().find(both).map_or(0, |corpus| corpus.report.kept)
    };
    let has_mono = |language: usize| job.data.mono.contains_key(&languages[language]);
    let directions = (0..languages.len()).flat_map(|from| (0..languages.len()).map(move |to| (from, to)));
    let back_translated: Vec<_> =
        directions.filter(|&(from, to)| from != to && (has_mono(to) || pairs_between(from, to) == 0)).collect();

    let needs_lexicon = |&(a, b): &(usize, usize)| job.recipe == Recipe::Auto && pairs_between(a, b) < ENOUGH_PAIRS;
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

    let (tokenizer, subwords) = train_tokenizer(planner, &cleaned)?;
    let parts = cleaned.iter().map(|corpus| (corpus.part(), corpus.languages.clone())).collect();
    let real = encode(planner, "encode", &tokenizer, parts)?;

    let mut parts = Vec::new();
    for &(a, b) in &unsupervised {
        for (from, to) in [(a, b), (b, a)] {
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
    let text = TextModel { languages, tokenizer, vocabulary, alphabet, longest: sizes::longest_piece(&real) };
    Ok(Corpora { text, real, own_text, back_translated, glossed, close })
}

fn clean(planner: &mut Planner, languages: &[String]) -> Planned<Vec<Cleaned>> {
    let job = planner.job();
    let mono =
        languages.iter().filter_map(|name| job.data.mono.get(name).map(|files| [(name.as_str(), files.clone())]));
    let sources: Vec<_> = mono.map(IndexMap::from).chain(parallel_pairs(job)).collect();
    let name = |sides: &IndexMap<&str, _>| sides.keys().copied().collect::<Vec<_>>().join(".");
    let raw = |sides| RawCorpus { name: name(sides), sides: IndexMap::values(sides).cloned().collect() };
    let corpora = sources.iter().map(raw).collect();
    let work = Work::Clean { corpora, max_words: job.data.max_words, shard_lines: SHARD_LINES };
    let (folder, reports) = planner.run("clean", Mode::Map { tasks: sources.len() as u32 }, work)?;
    let number = |name: &&str| languages.partition_point(|language| language.as_str() < *name);
    let cleaned = sources.iter().zip(reports).map(|(sides, report)| Cleaned {
        name: name(sides),
        folder: folder.join(name(sides)),
        languages: sides.keys().map(number).collect(),
        report,
    });
    Ok(cleaned.collect())
}

/// The monolingual corpus, or else the longest parallel one.
fn own_text(cleaned: &[Cleaned], language: usize) -> (usize, usize) {
    let sides = cleaned
        .iter()
        .enumerate()
        .filter_map(|(at, corpus)| corpus.languages.iter().position(|&other| other == language).map(|side| (at, side)));
    sides.max_by_key(|&(at, _)| (cleaned[at].languages.len() == 1, cleaned[at].report.kept)).expect("it has text")
}

fn train_tokenizer(planner: &mut Planner, cleaned: &[Cleaned]) -> Planned<(PathBuf, TokenizerReport)> {
    let job = planner.job();
    let sides: Vec<_> =
        cleaned.iter().flat_map(|corpus| (0..corpus.languages.len()).map(move |at| (corpus, at))).collect();
    let shares = sizes::language_shares(job, sides.iter().map(|(corpus, _)| corpus.report.kept));
    let lines = sizes::tokenizer_lines(job) as f64;
    let samples =
        sides.iter().zip(shares).map(|((corpus, side), share)| corpus.sample(*side, (lines * share).ceil() as usize));
    let words = cleaned.iter().flat_map(|corpus| &corpus.report.words).sum();
    let vocabulary = job.tokenizer.vocabulary.unwrap_or_else(|| sizes::vocabulary(words));
    let work = Work::Tokenizer { samples: samples.collect(), vocabulary };
    let (folder, report) = planner.run_one("tokenizer", Mode::Map { tasks: 1 }, work)?;
    Ok((folder.join(TOKENIZER_FILE), report))
}

fn encode(planner: &mut Planner, name: &str, tokenizer: &Path, parts: Vec<(Part, Vec<usize>)>) -> Planned<Vec<Corpus>> {
    let mode = Mode::Map { tasks: parts.iter().map(|(part, _)| part.shards).sum() };
    let work =
        Work::Encode { tokenizer: tokenizer.into(), parts: parts.iter().map(|(part, _)| part.clone()).collect() };
    let (folder, reports) = planner.run::<EncodeReport>(name, mode, work)?;
    let mut reports = reports.into_iter();
    let corpora = parts.into_iter().map(|(Part { name, shards, .. }, languages)| {
        let mut corpus = Corpus { folder: folder.join(&name), shards, languages, sentences: 0, tokens: 0, longest: 0 };
        for report in reports.by_ref().take(shards as usize) {
            corpus.sentences += report.sentences;
            corpus.tokens += report.tokens.iter().sum::<u64>();
            corpus.longest = corpus.longest.max(report.longest);
        }
        if corpus.sentences == 0 {
            let most = POSITIONS - 1;
            return Err(
                anyhow!("every line of `{name}` has over {most} subwords; put one sentence on each line").into()
            );
        }
        Ok(corpus)
    });
    corpora.collect()
}

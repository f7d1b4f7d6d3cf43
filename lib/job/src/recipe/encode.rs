//! From the job's files to token shards: cleaning, subwords and encoding. `patois corpus prepare` stops after these.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use indexmap::IndexMap;
use serde::Serialize;

use super::planner::{Planned, Planner};
use super::sizes;
use crate::*;

pub const SHARD_LINES: usize = 100_000;

/// Token shards.
#[derive(Clone, Default)]
pub struct Corpus {
    pub folder: PathBuf,
    pub shards: u32,
    /// The language of each side.
    pub languages: Vec<usize>,
    pub sentences: u64,
    /// Of all sides.
    pub tokens: u64,
    pub longest: u32,
    pub too_many_tokens: u64,
}

pub struct Cleaned {
    name: String,
    folder: PathBuf,
    pub languages: Vec<usize>,
    pub report: CleanReport,
}

impl Cleaned {
    pub fn sample(&self, side: usize, lines: usize) -> Sample {
        Sample { cleaned: self.folder.clone(), side, lines: lines.min(self.report.kept as usize) }
    }

    pub fn part(&self) -> Part {
        Part { name: self.name.clone(), cleaned: self.folder.clone(), shards: self.report.shards, gloss: None }
    }
}

/// The model of `init_from`.
pub struct Start {
    pub folder: PathBuf,
    pub model: StartModel,
}

pub struct Encoded {
    pub start: Option<Start>,
    /// Monolingual, then parallel.
    pub cleaned: Vec<Cleaned>,
    pub tokenizer: PathBuf,
    pub subwords: TokenizerReport,
    /// In the order of `cleaned`.
    pub real: Vec<Corpus>,
}

/// What became of a job's training text. Paths are relative to the storage root.
#[derive(Debug, Serialize)]
pub struct Prepared {
    pub corpora: Vec<PreparedCorpus>,
    pub vocabulary: usize,
    pub tokenizer: PathBuf,
}

#[derive(Debug, Serialize)]
pub struct PreparedCorpus {
    /// Its language, or the two of a pair.
    pub name: String,
    pub read: u64,
    pub kept: u64,
    /// By reason. With `kept`, these add up to the lines read.
    pub dropped: BTreeMap<String, u64>,
    /// Of all sides.
    pub tokens: u64,
    /// The folders of the cleaned text and of the token shards.
    pub text: PathBuf,
    pub shards: PathBuf,
}

impl Encoded {
    pub fn summary(self) -> Prepared {
        let corpus = |(Cleaned { name, folder, report, .. }, corpus): (Cleaned, Corpus)| {
            let mut dropped = report.dropped;
            dropped.extend((corpus.too_many_tokens > 0).then(|| ("too_many_tokens".into(), corpus.too_many_tokens)));
            let (read, kept) = (corpus.sentences + dropped.values().sum::<u64>(), corpus.sentences);
            PreparedCorpus { name, read, kept, dropped, tokens: corpus.tokens, text: folder, shards: corpus.folder }
        };
        let corpora = self.cleaned.into_iter().zip(self.real).map(corpus).collect();
        Prepared { corpora, vocabulary: self.subwords.vocabulary, tokenizer: self.tokenizer }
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

pub fn encode_text(planner: &mut Planner) -> Planned<Encoded> {
    let cleaned = clean(planner, &planner.job().languages())?;
    let start = take_model(planner, &cleaned)?;
    let (tokenizer, subwords) = match &start {
        Some(Start { folder, model }) => {
            let (vocabulary, alphabet) = (model.vocabulary, model.alphabet.clone());
            (folder.join(TOKENIZER_FILE), TokenizerReport { vocabulary, alphabet })
        }
        None => train_tokenizer(planner, &cleaned)?,
    };
    let parts = cleaned.iter().map(|corpus| (corpus.part(), corpus.languages.clone())).collect();
    let real = encode(planner, "encode", &tokenizer, parts)?;
    Ok(Encoded { start, cleaned, tokenizer, subwords, real })
}

pub fn clean(planner: &mut Planner, languages: &[String]) -> Planned<Vec<Cleaned>> {
    let job = planner.job();
    let mono =
        languages.iter().filter_map(|name| job.data.mono.get(name).map(|files| [(name.as_str(), files.clone())]));
    let sources: Vec<_> = mono.map(IndexMap::from).chain(parallel_pairs(job)).collect();
    let name = |sides: &IndexMap<&str, _>| sides.keys().copied().collect::<Vec<_>>().join(".");
    let raw = |sides| RawCorpus { name: name(sides), sides: IndexMap::values(sides).cloned().collect() };
    let corpora = sources.iter().map(raw).collect();
    let work =
        Work::Clean { corpora, max_words: job.data.max_words, shard_lines: SHARD_LINES, held_out: planner.held_out() };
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

fn words(cleaned: &[Cleaned]) -> u64 {
    cleaned.iter().flat_map(|corpus| &corpus.report.words).sum()
}

/// The lines from which the subwords and the alphabet are learned.
fn samples(job: &Job, cleaned: &[Cleaned]) -> Vec<Sample> {
    let sides: Vec<_> =
        cleaned.iter().flat_map(|corpus| (0..corpus.languages.len()).map(move |at| (corpus, at))).collect();
    let shares = sizes::language_shares(job, sides.iter().map(|(corpus, _)| corpus.report.kept));
    let lines = sizes::tokenizer_lines(sides.iter().map(|(corpus, _)| corpus.report.kept).sum(), words(cleaned));
    let samples =
        sides.iter().zip(shares).map(|((corpus, side), share)| corpus.sample(*side, (lines * share).ceil() as usize));
    samples.collect()
}

fn take_model(planner: &mut Planner, cleaned: &[Cleaned]) -> Planned<Option<Start>> {
    let Some(files) = planner.submission().model.clone() else { return Ok(None) };
    let work = Work::Init { files, samples: samples(planner.job(), cleaned) };
    let (folder, model) = planner.run_one("init", Mode::Map { tasks: 1 }, work)?;
    Ok(Some(Start { folder: folder.join(MODEL_FOLDER), model }))
}

fn train_tokenizer(planner: &mut Planner, cleaned: &[Cleaned]) -> Planned<(PathBuf, TokenizerReport)> {
    let job = planner.job();
    let vocabulary = job.tokenizer.vocabulary.unwrap_or_else(|| sizes::vocabulary(words(cleaned)));
    let work = Work::Tokenizer { samples: samples(job, cleaned), vocabulary };
    let (folder, report) = planner.run_one("tokenizer", Mode::Map { tasks: 1 }, work)?;
    Ok((folder.join(TOKENIZER_FILE), report))
}

pub fn encode(
    planner: &mut Planner,
    name: &str,
    tokenizer: &Path,
    parts: Vec<(Part, Vec<usize>)>,
) -> Planned<Vec<Corpus>> {
    let mode = Mode::Map { tasks: parts.iter().map(|(part, _)| part.tasks().len() as u32).sum() };
    let work =
        Work::Encode { tokenizer: tokenizer.into(), parts: parts.iter().map(|(part, _)| part.clone()).collect() };
    let (folder, reports) = planner.run::<EncodeReport>(name, mode, work)?;
    let mut reports = reports.into_iter();
    let corpora = parts.into_iter().map(|(part, languages)| {
        let Part { name, shards, .. } = &part;
        let mut corpus = Corpus { folder: folder.join(name), shards: *shards, languages, ..Corpus::default() };
        for report in reports.by_ref().take(part.tasks().len()) {
            corpus.too_many_tokens += report.too_many_tokens;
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

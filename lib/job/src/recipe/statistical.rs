//! The statistical recipe: from cleaned parallel text to a tuned phrase-based system for each direction.

use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IgnoredAny};

use super::encode::{Cleaned, SHARD_LINES, clean};
use super::planner::{Planned, Planner};
use super::train::{publish, validate};
use crate::*;

const ORDER: usize = 5;
/// Shards that are aligned together. More text would align little better.
const PIECE_SHARDS: u32 = 5;
/// Without validation text, about this many pairs are left out of training to tune on, and at most one in twenty.
const TUNING_PAIRS: usize = 1_000;
const LEAST_STRIDE: usize = 20;
/// Weights tuned on fewer pairs are worse than untuned ones.
const LEAST_TUNING_PAIRS: usize = 100;

pub fn outline(job: &Job) -> Vec<&'static str> {
    let mut names = vec!["clean"];
    names.extend((!job.statistical.tagged.is_empty()).then_some("tagger"));
    names.extend(["align", "language-model", "phrases", "tune", "gather"]);
    names.extend((!job.data.valid.is_empty()).then_some("validate"));
    names.push("publish");
    names
}

fn run<R: DeserializeOwned>(planner: &mut Planner, name: &str, work: Statistical) -> Planned<(PathBuf, Vec<R>)> {
    planner.run(name, Mode::Map { tasks: work.tasks() as u32 }, Work::Statistical(work))
}

struct Texts<'a> {
    job: &'a Job,
    languages: Vec<String>,
    taggers: PathBuf,
}

impl Texts<'_> {
    fn tagger(&self, language: usize) -> Option<PathBuf> {
        let name = &self.languages[language];
        self.job.statistical.tagged.contains_key(name).then(|| self.taggers.join(tagger_file(name)))
    }

    fn valid(&self, corpus: &Cleaned) -> Vec<Aligned> {
        let has_both = |set: &&Aligned| corpus.languages.iter().all(|&it| set.contains_key(&self.languages[it]));
        self.job.data.valid.iter().filter(has_both).cloned().collect()
    }

    fn whole(&self, corpus: &Cleaned) -> Shards {
        let rows = SHARD_LINES.min(corpus.report.kept as usize);
        let stride = (rows / TUNING_PAIRS).max(LEAST_STRIDE);
        let tunes = corpus.languages.len() == 2 && self.valid(corpus).is_empty() && rows / stride >= LEAST_TUNING_PAIRS;
        let Part { cleaned, shards, .. } = corpus.part();
        Shards { cleaned, shards: 0..shards, tuning_stride: tunes.then_some(stride) }
    }

    fn pieces(&self, corpus: &Cleaned) -> Vec<Piece> {
        let (shards, count) = (corpus.report.shards, corpus.report.shards.div_ceil(PIECE_SHARDS));
        let piece = |number: u32| Piece {
            name: format!("{}.{number}", corpus.part().name),
            text: Shards { shards: number * shards / count..(number + 1) * shards / count, ..self.whole(corpus) },
            taggers: [0, 1].map(|side| self.tagger(corpus.languages[side])),
        };
        (0..count).map(piece).collect()
    }

    fn target(&self, language: usize, cleaned: &[Cleaned]) -> Target {
        let side = |corpus: &Cleaned| corpus.languages.iter().position(|&other| other == language);
        Target {
            language: self.languages[language].clone(),
            texts: cleaned.iter().filter_map(|corpus| Some((self.whole(corpus), side(corpus)?))).collect(),
            lines: cleaned.iter().filter(|corpus| side(corpus).is_some()).map(|corpus| corpus.report.kept).sum(),
            tagger: self.tagger(language),
        }
    }

    fn direction(&self, corpus: &Cleaned, source_side: usize, aligned: &Path, tokens: u64) -> (Tables, TuningText) {
        let ends = [source_side, 1 - source_side].map(|side| corpus.languages[side]);
        let [from, to] = ends.map(|language| self.languages[language].clone());
        let (parts, tagged) = (tokens.div_ceil(PART_TOKENS).max(1) as u32, ends.map(|it| self.tagger(it).is_some()));
        let pieces = self.pieces(corpus).iter().map(|piece| aligned.join(&piece.name)).collect();
        let text = match self.whole(corpus) {
            whole if whole.tuning_stride.is_some() => {
                TuningText::LeftOut(Shards { shards: 0..1, ..whole }, source_side)
            }
            _ => TuningText::Valid(self.valid(corpus)),
        };
        (Tables { system: System { from, to, parts, tagged, imported: false }, pieces, source_side }, text)
    }
}

pub fn train(planner: &mut Planner) -> Planned<()> {
    let job = planner.job();
    let (languages, seed) = (job.languages(), job.seed);
    let cleaned = clean(planner, &languages)?;
    let mut texts = Texts { job, languages, taggers: PathBuf::new() };
    if !job.statistical.tagged.is_empty() {
        let languages = job.statistical.tagged.clone().into_iter().collect();
        texts.taggers = run::<IgnoredAny>(planner, "tagger", Statistical::Tagger { languages, seed })?.0;
    }
    let parallel = Vec::from_iter(cleaned.iter().filter(|corpus| corpus.languages.len() == 2));
    let pieces = parallel.iter().flat_map(|corpus| texts.pieces(corpus)).collect();
    let (aligned, tokens) = run::<u64>(planner, "align", Statistical::Align { pieces, seed })?;

    let (mut tokens, mut directions) = (tokens.into_iter(), Vec::new());
    for corpus in parallel {
        let tokens = tokens.by_ref().take(texts.pieces(corpus).len()).sum();
        let sides = 0..if job.train.reverse == Some(0.0) { 1 } else { 2 };
        directions.extend(sides.map(|side| texts.direction(corpus, side, &aligned, tokens)));
    }
    let (tables, tuning): (Vec<Tables>, Vec<_>) = directions.into_iter().unzip();
    let systems = Vec::from_iter(tables.iter().map(|tables| tables.system.clone()));
    let is_target = |language: &usize| systems.iter().any(|system| system.to == texts.languages[*language]);
    let languages = (0..texts.languages.len()).filter(is_target).map(|it| texts.target(it, &cleaned)).collect();
    let order = job.statistical.order.unwrap_or(ORDER);
    let targets = run::<IgnoredAny>(planner, "language-model", Statistical::Target { languages, order })?.0;
    let tables = run::<IgnoredAny>(planner, "phrases", Statistical::Tables { systems: tables })?.0;
    let folders = Folders { taggers: texts.taggers, targets, tables };

    let spent: f64 = planner.passed().iter().map(|stage| stage.seconds).sum();
    // A fifth is kept for the stages after it.
    let seconds = job.time.map(|time| (0.8 * (time.as_secs_f64() - spent) / systems.len() as f64).floor());
    let rounds = job.steps.map_or(TUNING_ROUNDS, |steps| steps as usize);
    let tuned = systems.iter().cloned().zip(tuning).collect();
    let work = Statistical::Tune { systems: tuned, folders: folders.clone(), rounds, seconds, seed };
    let weights = run::<IgnoredAny>(planner, "tune", work)?.0;
    let gathered = run::<IgnoredAny>(planner, "gather", Statistical::Gather { systems, folders, weights })?.0;
    let model = gathered.join(MODEL_FOLDER);
    if !job.data.valid.is_empty() {
        validate(planner, "validate", &model)?;
    }
    publish(planner, model)
}

//! `patois check`.

use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use patois_check::{
    Estimate, Leak, Machine, Rehearsal, StatisticalEstimate, Text, WrongLanguage, find_wrong_language, texts,
};
use patois_job::{PreparedCorpus, export_obstacle};
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::args::JobArgs;
pub use crate::submission::submission;
use crate::submission::{Inspection, inspection};
use crate::{output, prepare};

#[derive(Args)]
#[command(after_help = "Example:
  patois check job.toml
  patois check --mono dsb=mono.dsb --mono hsb=mono.hsb --test dsb=test.dsb,hsb=test.hsb --time 15m")]
pub struct Check {
    #[command(flatten)]
    job: JobArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    languages: Vec<String>,
    files: &'a [Text<'a>],
    #[serde(serialize_with = "counts")]
    corpora: Vec<PreparedCorpus>,
    vocabulary: Option<usize>,
    overlap: Vec<Leak>,
    wrong_language: Vec<WrongLanguage<'a>>,
    stages: Vec<String>,
    estimates: Vec<Estimate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    statistical_estimate: Option<StatisticalEstimate>,
    export_obstacle: Option<String>,
}

/// Without the folders, which are gone.
fn counts<S: Serializer>(corpora: &[PreparedCorpus], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(corpora.iter().map(|PreparedCorpus { name, read, kept, dropped, tokens, .. }| {
        json!({ "name": name, "read": read, "kept": kept, "dropped": dropped, "tokens": tokens })
    }))
}

impl Check {
    pub fn run(self) -> Result<()> {
        let Inspection { submission, facts, leaks } = inspection(self.job.assemble()?)?;
        let job = &submission.job;
        let files = texts(job, &facts);
        let rehearsal = Rehearsal::prepare(&submission)?;
        let cores = std::thread::available_parallelism()?.get();
        let (stages, on_cpu) = rehearsal.plan(Machine::Cpu { cores })?;
        let (_, on_gpus) = rehearsal.plan(Machine::Gpu { gpus: job.workers.or(job.min_workers).unwrap_or(1) })?;
        let mut prepared = rehearsal.prepared()?;
        // Without a network there are no subwords, and no limit on them.
        for corpus in prepared.corpora.iter_mut().filter(|_| on_cpu.is_none()) {
            corpus.kept += corpus.dropped.remove("too_many_tokens").unwrap_or(0);
        }
        let report = Report {
            languages: job.languages(),
            files: &files,
            statistical_estimate: on_cpu.is_none().then(|| StatisticalEstimate::new(job, &prepared.corpora, cores)),
            corpora: prepared.corpora,
            vocabulary: on_cpu.is_some().then_some(prepared.vocabulary),
            overlap: leaks,
            wrong_language: find_wrong_language(&files)?,
            stages,
            estimates: on_cpu.into_iter().chain(on_gpus).collect(),
            export_obstacle: export_obstacle(job),
        };
        output::result(self.json, &report, &report.describe(job.held_out().next().is_some()))
    }
}

impl Report<'_> {
    fn describe(&self, has_held_out: bool) -> String {
        let header = ["role", "language", "lines", "blank", "file"].map(String::from);
        let files = self.files.iter().map(|Text { role, language, path, lines, blank, .. }| {
            [role.name().into(), language.to_string(), lines.to_string(), blank.to_string(), path.display().to_string()]
        });
        let findings = |name: &str, found: Vec<String>, otherwise: &str| match found.is_empty() {
            true => format!("{name}: {otherwise}\n"),
            false => found.iter().map(|finding| format!("{name}: {finding}\n")).collect(),
        };
        let no_overlap = if has_held_out { "none" } else { "unknown, as the job has no --valid or --test text" };
        let facts = [
            format!("languages: {}\n", self.languages.join(", ")),
            self.vocabulary.map(|count| format!("subwords: {count}\n")).unwrap_or_default(),
            findings("overlap", self.overlap.iter().map(describe_leak).collect(), no_overlap),
            findings("wrong language", self.wrong_language.iter().map(describe_wrong).collect(), "none found"),
            format!("stages: {}\n", self.stages.join(", ")),
            findings("export", self.export_obstacle.iter().cloned().collect(), "possible"),
        ];
        let estimated =
            ["estimate for", "width × layers", "parameters", "steps", "memory", "training"].map(String::from);
        [
            output::table([header].into_iter().chain(files)),
            prepare::table(&self.corpora),
            facts.concat(),
            match self.statistical_estimate {
                Some(StatisticalEstimate { cores, memory_bytes, seconds }) => {
                    format!("estimate for {cores} cores: {} of memory, {}\n", ByteSize(memory_bytes), roughly(seconds))
                }
                None => output::table([estimated].into_iter().chain(self.estimates.iter().map(estimate_row))),
            },
        ]
        .join("\n")
    }
}

fn describe_leak(Leak { held_out, training, lines, first_line }: &Leak) -> String {
    let (held_out, training) = (held_out.display(), training.display());
    format!("{training} has {lines} of the lines of {held_out} (first at its line {first_line}); training drops them")
}

fn describe_wrong(wrong: &WrongLanguage) -> String {
    let WrongLanguage { language, reads_as, lines, sampled, example_line, .. } = wrong;
    let cure = match wrong.swapped_with {
        Some(partner) => format!("it seems swapped with {}, unless the training files are", partner.display()),
        None => format!("look at its line {example_line}, and take out any that really are"),
    };
    let (path, like) = (wrong.path.display(), wrong.like.display());
    format!(
        "{path} is given as `{language}`, but {lines} of {sampled} sampled lines read as `{reads_as}`, like {like}; \
         {cure}"
    )
}

/// An estimate deserves no more than its two largest units.
fn roughly(seconds: f64) -> String {
    let time = humantime::format_duration(Duration::from_secs(seconds.ceil() as u64)).to_string();
    Vec::from_iter(time.split(' ').take(2)).join(" ")
}

fn estimate_row(Estimate { machine, shape, parameters, memory_bytes, seconds, training }: &Estimate) -> [String; 6] {
    let machine = match machine {
        Machine::Cpu { cores } => format!("CPU, cores: {cores}"),
        Machine::Gpu { gpus } => format!("GPUs: {gpus} (assumed speed)"),
    };
    [
        machine,
        format!("{} × {}", shape.width, shape.layers),
        format!("{:.1}M", *parameters as f64 / 1e6),
        Vec::from_iter(training.iter().map(|stage| stage.steps.to_string())).join(" + "),
        ByteSize(*memory_bytes).to_string(),
        roughly(*seconds),
    ]
}

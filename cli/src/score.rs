//! `patois score`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use clap::error::ErrorKind;
use patois_corpus::{is_blank, read_lines};
use patois_score::{Scores, score, table};
use serde::Serialize;

use crate::output;

#[derive(Args)]
pub struct Score {
    /// The translations to score, one a line; - is standard input
    #[arg(default_value = "-")]
    hypotheses: PathBuf,
    /// The right translations
    #[arg(long = "ref", value_name = "REF")]
    references: PathBuf,
    /// The text that was translated; adds the score of merely copying it
    #[arg(long, value_name = "SRC")]
    source: Option<PathBuf>,
    /// Ignore case
    #[arg(long)]
    lowercase: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    system: Scores,
    #[serde(skip_serializing_if = "Option::is_none")]
    copy: Option<Scores>,
}

impl Score {
    pub fn run(self) -> Result<()> {
        let files = [&self.hypotheses, &self.references].into_iter().chain(&self.source);
        if files.filter(|file| *file == Path::new("-")).count() > 1 {
            let message = "standard input can be only one of the texts; name the others as files\n";
            clap::Error::raw(ErrorKind::ArgumentConflict, message).exit();
        }
        let references: Vec<_> = read_lines(&self.references)?.collect::<Result<_>>()?;
        ensure!(!references.is_empty(), "{} is empty; give one reference a line", name(&self.references));
        let score_file = |file: &Path| {
            let mut lines: Vec<_> = read_lines(file)?.collect::<Result<_>>()?;
            // Editors leave blank lines at the end of either file.
            let shared = lines.len().min(references.len());
            let only_blanks_differ = lines[shared..].iter().chain(&references[shared..]).all(|line| is_blank(line));
            ensure!(
                only_blanks_differ,
                "{} has {} lines but {} has {}; give one line for each reference, blank if need be",
                name(file),
                lines.len(),
                name(&self.references),
                references.len()
            );
            lines.truncate(shared);
            Ok(score(&lines, &references[..shared], self.lowercase))
        };
        let copy = self.source.as_deref().map(score_file).transpose()?;
        let report = Report { system: score_file(&self.hypotheses)?, copy };
        let copy = report.copy.as_ref().map(|copy| ("copy", copy));
        let rows = Vec::from_iter([("system", &report.system)].into_iter().chain(copy));
        output::result(self.json, &report, &table(&rows))
    }
}

fn name(file: &Path) -> String {
    if file == Path::new("-") { "standard input".into() } else { file.display().to_string() }
}

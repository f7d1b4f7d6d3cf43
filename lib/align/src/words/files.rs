//! Parallel text in, Pharaoh lines out.

use std::path::Path;

use anyhow::{Result, ensure};
use patois_corpus::{is_blank, read_lines};

use super::{Link, Skip};

/// As many targets as sources.
pub struct ParallelText {
    pub sources: Vec<String>,
    pub targets: Vec<String>,
}

impl ParallelText {
    pub fn read(source: &Path, target: &Path) -> Result<Self> {
        let (sources, targets) = rayon::join(|| all_lines(source), || all_lines(target));
        let (mut sources, mut targets) = (sources?, targets?);
        // Editors leave blank lines at the end of either file.
        let pairs = sources.len().min(targets.len());
        ensure!(
            sources[pairs..].iter().chain(&targets[pairs..]).all(|line| is_blank(line)),
            "{} has {} lines but {} has {}: line N of one must translate line N of the other, so add or remove the \
             lines that have no partner",
            name(source),
            sources.len(),
            name(target),
            targets.len()
        );
        sources.truncate(pairs);
        targets.truncate(pairs);
        let text = Self { sources, targets };
        ensure!(
            text.skips().any(|skip| skip.is_none()),
            "{} and {} have no pair with 1 to {} tokens on both sides: give a sentence a line, with spaces between \
             its tokens",
            name(source),
            name(target),
            super::MAX_TOKENS
        );
        Ok(text)
    }

    /// For each pair, why it gets no links, if so.
    pub fn skips(&self) -> impl Iterator<Item = Option<Skip>> {
        self.sources.iter().zip(&self.targets).map(|(source, target)| Skip::of(source, target))
    }
}

pub(super) fn all_lines(path: &Path) -> Result<Vec<String>> {
    read_lines(path)?.collect()
}

pub(super) fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// As in `0-0 1-2`, without a line end.
pub fn pharaoh(links: &[Link]) -> String {
    Vec::from_iter(links.iter().map(|(source, target)| format!("{source}-{target}"))).join(" ")
}

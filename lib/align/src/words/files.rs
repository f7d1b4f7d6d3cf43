//! Parallel text in, Pharaoh lines out.

use anyhow::{Result, ensure};
use patois_corpus::{Source, is_blank, read_lines};

use super::{Link, Skip};

/// As many targets as sources.
pub struct ParallelText {
    pub sources: Vec<String>,
    pub targets: Vec<String>,
}

impl ParallelText {
    pub fn read(source: &Source, target: &Source) -> Result<Self> {
        let (sources, targets) = rayon::join(|| all_lines(source), || all_lines(target));
        let (mut sources, mut targets) = (sources?, targets?);
        // Editors leave blank lines at the end of either file.
        let pairs = sources.len().min(targets.len());
        ensure!(
            sources[pairs..].iter().chain(&targets[pairs..]).all(|line| is_blank(line)),
            "{} has {} lines but {} has {}: line N of one must translate line N of the other, so add or remove the \
             lines that have no partner",
            source,
            sources.len(),
            target,
            targets.len()
        );
        sources.truncate(pairs);
        targets.truncate(pairs);
        let text = Self { sources, targets };
        ensure!(
            text.skips().any(|skip| skip.is_none()),
            "{} and {} have no pair with 1 to {} tokens on both sides: give a sentence a line, with spaces between \
             its tokens",
            source,
            target,
            super::MAX_TOKENS
        );
        Ok(text)
    }

    /// For each pair, why it gets no links, if so.
    pub fn skips(&self) -> impl Iterator<Item = Option<Skip>> {
        self.sources.iter().zip(&self.targets).map(|(source, target)| Skip::of(source, target))
    }
}

pub(super) fn all_lines(source: &Source) -> Result<Vec<String>> {
    read_lines(source)?.collect()
}

/// As in `0-0 1-2`, without a line end.
pub fn pharaoh(links: &[Link]) -> String {
    Vec::from_iter(links.iter().map(|(source, target)| format!("{source}-{target}"))).join(" ")
}

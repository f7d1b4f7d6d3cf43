//! Texts that correspond line by line.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use patois_corpus::{Source, is_blank, read_lines};
use patois_job::Aligned;
use serde::Serialize;

use crate::Direction;

/// All of one length.
pub struct Texts {
    pub references: Vec<Vec<String>>,
    pub source: Option<Vec<String>>,
    pub translations: Vec<Vec<String>>,
}

impl Texts {
    /// Given at least one reference.
    pub fn read(references: &[Source], source: Option<&Source>, translations: &[Source]) -> Result<Self> {
        let mut texts = read_aligned(references.iter().chain(source).chain(translations))?.into_iter();
        Ok(Self {
            references: texts.by_ref().take(references.len()).collect(),
            source: source.and_then(|_| texts.next()),
            translations: texts.collect(),
        })
    }
}

/// Editors leave blank lines at the end of any file, so those that not all of them have are dropped.
fn read_aligned<'a>(files: impl IntoIterator<Item = &'a Source>) -> Result<Vec<Vec<String>>> {
    let mut texts: Vec<(&Source, Vec<String>)> = Vec::new();
    for file in files {
        let lines: Vec<_> = read_lines(file)?.collect::<Result<_>>()?;
        let has_text = lines.iter().any(|line| !is_blank(line));
        ensure!(has_text || !texts.is_empty(), "{file} is empty; give one sentence a line");
        for (other, other_lines) in &texts {
            let shared = lines.len().min(other_lines.len());
            ensure!(
                lines[shared..].iter().chain(&other_lines[shared..]).all(|line| is_blank(line)),
                "{file} has {} lines but {other} has {}; give one line for each sentence, blank if need be",
                lines.len(),
                other_lines.len()
            );
        }
        texts.push((file, lines));
    }
    let shared = texts.iter().map(|(_, lines)| lines.len()).min().unwrap_or(0);
    texts.iter_mut().for_each(|(_, lines)| lines.truncate(shared));
    Ok(texts.into_iter().map(|(_, lines)| lines).collect())
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Test,
    /// Training may have chosen the model by it.
    Validation,
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if *self == Self::Test { "test text" } else { "validation text" })
    }
}

/// Pairs of files to score on, not yet read.
pub struct HeldOut {
    pub(crate) role: Role,
    pub(crate) sets: Vec<Set>,
    from_job: bool,
}

#[derive(Clone)]
pub(crate) struct Set {
    /// As written.
    pub direction: Direction,
    pub source: Source,
    pub reference: Source,
}

impl Set {
    fn reversed(&self) -> Self {
        Self { direction: self.direction.reversed(), source: self.reference.clone(), reference: self.source.clone() }
    }

    pub fn in_direction(&self, direction: &Direction) -> Option<Self> {
        [self.clone(), self.reversed()].into_iter().find(|set| set.direction == *direction)
    }
}

/// One direction of a pair of files.
pub struct Case {
    pub(crate) role: Role,
    pub(crate) set: Set,
    pub(crate) source: Vec<String>,
    pub(crate) reference: Vec<String>,
}

impl HeldOut {
    pub fn test(sets: &[Aligned], source: impl Fn(&Path) -> Source) -> Self {
        let set = |pair: &Aligned| {
            let ((from, first), (to, second)) = (pair.first()?, pair.get_index(1)?);
            let direction = Direction { from: from.clone(), to: to.clone() };
            Some(Set { direction, source: source(first), reference: source(second) })
        };
        Self { role: Role::Test, sets: sets.iter().filter_map(set).collect(), from_job: false }
    }

    pub(crate) fn of_job(role: Role, sets: &[Aligned]) -> Self {
        Self { role, from_job: true, ..Self::test(sets, |path| path.into()) }
    }

    /// Each pair as written, and then the other way round.
    pub fn read(&self) -> Result<Vec<Case>> {
        let mut cases = Vec::new();
        for set in &self.sets {
            let mut texts = self.explained(read_aligned([&set.source, &set.reference]))?;
            let (reference, source, role) = (texts.remove(1), texts.remove(0), self.role);
            cases.push(Case { role, set: set.clone(), source: source.clone(), reference: reference.clone() });
            cases.push(Case { role, set: set.reversed(), source: reference, reference: source });
        }
        Ok(cases)
    }

    fn explained<T>(&self, outcome: Result<T>) -> Result<T> {
        if !self.from_job {
            return outcome;
        }
        outcome.with_context(|| format!("cannot use the job's {} (--test names other text)", self.role))
    }

    /// For a message.
    pub(crate) fn languages<'a>(sets: impl IntoIterator<Item = &'a Set>) -> String {
        let mut names = Vec::from_iter(sets.into_iter().flat_map(|set| [&*set.direction.from, &*set.direction.to]));
        names.sort_unstable();
        names.dedup();
        names.join(", ")
    }
}

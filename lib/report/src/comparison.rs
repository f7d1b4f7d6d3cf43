//! Runs and files of translations side by side, each tested against the first.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use patois_corpus::Source;
use patois_score::{Compared, Difference, Signatures, comparison_table};
use serde::Serialize;

use crate::texts::{HeldOut, Role, Set, Texts};
use crate::{Direction, Run, Scoring, Translator};

pub enum System {
    Run(Run),
    /// A translation a line.
    File(Source),
}

impl System {
    pub fn run(&self) -> Option<&Run> {
        if let Self::Run(run) = self { Some(run) } else { None }
    }

    fn file(&self) -> Option<Source> {
        if let Self::File(file) = self { Some(file.clone()) } else { None }
    }

    fn name(&self) -> String {
        match self {
            Self::Run(run) => run.path.display().to_string(),
            Self::File(file) => file.to_string(),
        }
    }
}

/// What the systems are scored against.
pub enum Basis {
    HeldOut(HeldOut),
    Files { references: Vec<Source>, source: Option<Source> },
}

#[derive(Serialize)]
pub struct Comparison {
    directions: Vec<Table>,
}

#[derive(Serialize)]
struct Table {
    #[serde(flatten)]
    direction: Option<Direction>,
    text: Role,
    /// The first.
    reference: String,
    #[serde(flatten)]
    signatures: Signatures,
    systems: Vec<Row>,
    copy: Option<Compared>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    #[serde(flatten)]
    compared: Compared,
}

/// The input of one table.
struct Trial {
    direction: Option<Direction>,
    role: Role,
    reference: String,
    texts: Texts,
}

impl Comparison {
    /// Without a `direction`: in all that the runs share, or if there are files, in that of the text as written.
    pub fn of(
        systems: &[System],
        basis: &Basis,
        direction: Option<Direction>,
        scoring: Scoring,
        translator: &dyn Translator,
    ) -> Result<Self> {
        let table = |Trial { direction, role, reference, texts }| {
            let Texts { references, source, translations } = texts;
            let mut files = translations.into_iter();
            let lines_of = |system: &System| match (system, &direction, &source) {
                (System::File(_), ..) => Ok(files.next().expect("each file was read")),
                (System::Run(run), Some(direction), Some(source)) => translator.translate(&run.path, direction, source),
                _ => bail!("{} needs a source and a direction to translate in", system.name()),
            };
            let outputs = systems.iter().map(lines_of).collect::<Result<Vec<_>>>()?;
            let scorer = scoring.scorer(&references, direction.as_ref().map(|direction| direction.to.as_str()));
            let mut all = scorer.compare(&Vec::from_iter(outputs.iter().chain(&source).map(Vec::as_slice))).into_iter();
            let row = |(system, compared): (&System, _)| Row { name: system.name(), compared };
            let rows = systems.iter().zip(all.by_ref()).map(row).collect();
            Ok(Table {
                direction,
                text: role,
                reference,
                signatures: scorer.signatures(),
                systems: rows,
                copy: all.next(),
            })
        };
        Ok(Self { directions: trials(systems, basis, direction)?.into_iter().map(table).collect::<Result<_>>()? })
    }
}

fn trials(systems: &[System], basis: &Basis, direction: Option<Direction>) -> Result<Vec<Trial>> {
    let files = Vec::from_iter(systems.iter().filter_map(System::file));
    let trial = |direction, role, references: &[Source], source: Option<&Source>| {
        let texts = Texts::read(references, source, &files)?;
        Ok(vec![Trial { direction, role, reference: references[0].to_string(), texts }])
    };
    let held_out = match basis {
        Basis::Files { references, source } => return trial(direction, Role::Test, references, source.as_ref()),
        Basis::HeldOut(held_out) => held_out,
    };
    let lacking = || format!("the text is in {}; name a pair with --from and --to", HeldOut::languages(&held_out.sets));
    if !files.is_empty() {
        let wanted = |set: &Set| set.in_direction(direction.as_ref().unwrap_or(&set.direction));
        let mut sets = held_out.sets.iter().filter_map(wanted);
        let set = sets.next().with_context(lacking)?;
        ensure!(sets.next().is_none(), "a file translates one text, but there are several; name its own with --test");
        return trial(Some(set.direction), held_out.role, &[set.reference], Some(&set.source));
    }

    let mut cases = held_out.read()?;
    cases.retain(|case| direction.as_ref().is_none_or(|direction| case.set.direction == *direction));
    ensure!(!cases.is_empty(), lacking());
    for run in systems.iter().filter_map(System::run) {
        let (trained, wanted) =
            (run.directions()?, Vec::from_iter(cases.iter().map(|case| case.set.direction.clone())));
        cases.retain(|case| trained.contains(&case.set.direction));
        ensure!(
            !cases.is_empty(),
            "{} translates {}, but the comparison is of {}; give runs and text of the same languages",
            run.path.display(),
            Direction::list(&trained),
            Direction::list(&wanted)
        );
    }
    let trials = cases.into_iter().map(|case| Trial {
        direction: Some(case.set.direction),
        role: case.role,
        reference: case.set.reference.to_string(),
        texts: Texts { references: vec![case.reference], source: Some(case.source), translations: Vec::new() },
    });
    Ok(trials.collect())
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for Table { direction, text, reference, signatures, systems, copy } in &self.directions {
            let direction = direction.as_ref().map_or("Scores".into(), Direction::to_string);
            writeln!(out, "{direction} on {} lines of {text} ({reference})", systems[0].compared.scores.sentences)?;
            let rows = systems.iter().map(|row| (row.name.as_str(), &row.compared));
            let rows = Vec::from_iter(rows.chain(copy.iter().map(|copy| ("copy", copy))));
            writeln!(out, "{}{signatures}", comparison_table(&rows))?;
        }
        writeln!(out, "* differs from the first row at p < {}, by a two-sided paired bootstrap test", Difference::LEVEL)
    }
}

//! Raw text in, raw text out, a line for a line.

mod arrivals;
mod combinations;
pub mod output;
mod translator;
mod unseen;

use anyhow::{Context, Result, anyhow, ensure};
use patois_corpus::Damaged;
use patois_job::{Sampling, find_model};
use patois_model::Search;
use patois_proto::trainer::Translation;

use crate::checkpoint::{Checkpoint, Manifest, is_statistical};
use crate::device::Claimed;
use crate::statistical;
use arrivals::Arrivals;
use output::{Candidate, Lines, Translates};
pub use translator::Translator;

/// The numbers of two languages that a model was trained to translate between.
pub struct Direction {
    pub from: usize,
    pub to: usize,
}

impl Direction {
    pub fn new(manifest: &Manifest, from: &str, to: &str) -> Result<Self> {
        let (text, directions) = (&manifest.training.text, &manifest.directions);
        let number = |name: &str| {
            let known = text.languages.iter().position(|language| language == name);
            known.with_context(|| {
                format!("the model has no language `{name}`; use one of {}", text.languages.join(", "))
            })
        };
        let numbers = (number(from)?, number(to)?);
        ensure!(!directions.is_empty(), "this checkpoint is only pretrained and cannot translate; use a later one");
        let trained: Vec<_> = directions.iter().map(|(from, to)| format!("{from} to {to}")).collect();
        ensure!(
            directions.contains(&(from.to_owned(), to.to_owned())),
            "the model was not trained from {from} to {to}; it translates {}",
            trained.join(", ")
        );
        Ok(Self { from: numbers.0, to: numbers.1 })
    }
}

struct Neural {
    translator: Translator,
    beam: usize,
    sampling: Option<Sampling>,
}

impl Translates for Neural {
    fn best(&mut self, lines: &Lines) -> Result<Vec<String>> {
        match (self.sampling, self.beam) {
            (Some(_), _) => Ok(self.list(lines, 1)?.into_iter().flatten().map(|sample| sample.text).collect()),
            (None, 1) => self.translator.translate(&lines.texts, Search::Greedy),
            (None, beam) => self.translator.translate(&lines.texts, Search::Beam(beam)),
        }
    }

    fn list(&mut self, lines: &Lines, count: usize) -> Result<Vec<Vec<Candidate>>> {
        match self.sampling {
            Some(sampling) => self.translator.samples(lines, sampling, count),
            None => self.translator.candidates(&lines.texts, self.beam, count),
        }
    }
}

fn with_cure(error: anyhow::Error) -> anyhow::Error {
    anyhow!("{error:#}; copy the model again, or run its `patois train` again, which restores it")
}

pub fn filter(translation: &Translation) -> Result<()> {
    let Translation { model, input, from, to, beam, sampling, device, precision, .. } = translation;
    let folder = find_model(model)?;
    // The first batch gathers while the model loads.
    let arrivals = Arrivals::start(input);
    if is_statistical(&folder) {
        ensure!(sampling.is_none(), "a statistical model cannot sample; --nbest lists other translations");
        let with_cure = |error: anyhow::Error| if error.is::<Damaged>() { with_cure(error) } else { error };
        let mut model = statistical::Model::load(&folder, [from, to], *beam).map_err(with_cure)?;
        return output::answer(translation, arrivals, &mut model);
    }
    let hardware = Claimed::new(device.unwrap_or_else(Claimed::best))?.hardware(*precision);
    let checkpoint = Checkpoint::open(&folder).map_err(with_cure)?;
    let direction = Direction::new(&checkpoint.manifest, from, to)?;
    let translator = Translator::load(&checkpoint, direction, hardware).map_err(with_cure)?;
    output::answer(translation, arrivals, &mut Neural { translator, beam: *beam, sampling: *sampling })
}

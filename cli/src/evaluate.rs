//! `patois evaluate`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use patois_corpus::Source;
use patois_job::{Aligned, parse_aligned};
use patois_report::{Evaluation, HeldOut, Run};

use crate::args::TextArgs;
use crate::output;
use crate::score::{ScoringArgs, read_standard_input_once};
use crate::translate::SearchArgs;

#[derive(Args)]
#[command(after_help = "Example:\n  patois evaluate run --test dsb=test.dsb,hsb=test.hsb")]
pub struct Evaluate {
    /// A run's folder, or one of its checkpoints
    run: PathBuf,
    #[command(flatten)]
    trial: TrialArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// On what text, and how, a run is scored.
#[derive(Args)]
pub struct TrialArgs {
    /// Two files that translate each other line by line; may be repeated [default: the job's test text, or else its
    /// validation text]
    #[arg(long, value_name = "LANG=FILE,LANG=FILE", value_parser = parse_aligned)]
    test: Vec<Aligned>,
    #[command(flatten)]
    pub scoring: ScoringArgs,
    #[command(flatten)]
    pub text: TextArgs,
    #[command(flatten)]
    pub search: SearchArgs,
}

impl TrialArgs {
    pub fn given(&self) -> Option<HeldOut> {
        read_standard_input_once(&Vec::from_iter(self.test.iter().flat_map(Aligned::values).map(Source::from)));
        (!self.test.is_empty()).then(|| HeldOut::test(&self.test, |path| self.text.source(path)))
    }
}

pub fn warn_of_retraining(run: &Run) {
    if let Some(retraining) = run.retraining() {
        output::note(&format!("warning: {retraining}; the scores are that model's\n"));
    }
}

impl Evaluate {
    pub fn run(self) -> Result<()> {
        let (run, trial) = (Run::open(&self.run)?, &self.trial);
        let directions = run.directions()?;
        warn_of_retraining(&run);
        let sets = trial.given().map_or_else(|| run.held_out(), Ok)?.read()?;
        let evaluation = Evaluation::of(&run, &directions, &sets, trial.scoring.chosen(), &trial.search)?;
        output::result(self.json, &evaluation, &evaluation.to_string())
    }
}

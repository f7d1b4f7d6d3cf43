//! `patois compare`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use patois_report::{Basis, Comparison, Direction, Run, System};

use crate::args::misused;
use crate::evaluate::{TrialArgs, warn_of_retraining};
use crate::output;
use crate::score::read_standard_input_once;

#[derive(Args)]
#[command(after_help = "Example:
  patois compare run run2
  patois compare fairseq.hsb run --test dsb=test.dsb,hsb=test.hsb
  patois compare old.hsb new.hsb --ref test.hsb --source test.dsb")]
pub struct Compare {
    /// Folders of runs or checkpoints, or files with a translation a line. The first is the baseline
    #[arg(value_name = "RUN|FILE", required = true, num_args = 2..)]
    systems: Vec<PathBuf>,
    /// In place of --test: the right translations; repeat it for several references
    #[arg(long = "ref", value_name = "REF", conflicts_with = "test")]
    references: Vec<PathBuf>,
    /// With --ref: the text that was translated, for the runs and for the score of merely copying it
    #[arg(long, value_name = "SRC", requires = "references", conflicts_with = "test")]
    source: Option<PathBuf>,
    /// Compare in this direction only [default: all that the runs share, or for files that of --test as written]
    #[arg(long, value_name = "LANG", requires = "to")]
    from: Option<String>,
    /// Goes with --from
    #[arg(long, value_name = "LANG", requires = "from")]
    to: Option<String>,
    #[command(flatten)]
    trial: TrialArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Compare {
    pub fn run(self) -> Result<()> {
        let (trial, source) = (&self.trial, |path: &PathBuf| self.trial.text.source(path));
        let system = |path: &PathBuf| {
            if path.is_dir() { Run::open(path).map(System::Run) } else { Ok(System::File(source(path))) }
        };
        let systems = self.systems.iter().map(system).collect::<Result<Vec<_>>>()?;
        let named = self.systems.iter().chain(&self.references).chain(&self.source);
        read_standard_input_once(&Vec::from_iter(named.map(source)));
        let direction = self.from.clone().zip(self.to.clone()).map(|(from, to)| Direction { from, to });
        let basis = match (trial.given(), systems.iter().find_map(System::run)) {
            (Some(test), _) => Basis::HeldOut(test),
            (None, Some(_)) if !self.references.is_empty() && (self.source.is_none() || direction.is_none()) => {
                misused("with --ref, a run needs --source, --from and --to; or give --test LANG=FILE,LANG=FILE instead")
            }
            _ if !self.references.is_empty() => Basis::Files {
                references: self.references.iter().map(source).collect(),
                source: self.source.as_ref().map(source),
            },
            (None, Some(first)) => {
                let text = systems.iter().filter_map(System::run).find_map(|run| run.named_text().transpose());
                Basis::HeldOut(text.unwrap_or_else(|| first.held_out())?)
            }
            (None, None) => misused("none of these is a run's folder, so name the right translations with --ref FILE"),
        };
        systems.iter().filter_map(System::run).for_each(warn_of_retraining);
        let comparison = Comparison::of(&systems, &basis, direction, trial.scoring.chosen(), &trial.search)?;
        output::result(self.json, &comparison, &comparison.to_string())
    }
}

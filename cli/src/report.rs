//! `patois report`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use clap::Args;
use patois_report::{Page, Run};

use crate::evaluate::TrialArgs;
use crate::output;

#[derive(Args)]
#[command(after_help = "Example:\n  patois report run --test dsb=test.dsb,hsb=test.hsb --out report.html")]
pub struct Report {
    /// A run's folder, finished or not
    run: PathBuf,
    /// The file to write; - is standard output [default: RUN/report.html]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    trial: TrialArgs,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let (run, trial) = (Run::open(&self.run)?, &self.trial);
        let file = Some(self.out.unwrap_or_else(|| self.run.join("report.html"))).filter(|out| out != Path::new("-"));
        file.as_deref().map(Page::check_place).transpose()?;
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let page = Page::of(&run, trial.given(), trial.scoring.chosen(), &trial.search, now)?;
        if let Some(reason) = page.why_unscored() {
            output::note(&format!("warning: the report has no scores: {reason}\n"));
        }
        match file {
            Some(file) => page.save(&file).and_then(|()| output::text(&format!("{}\n", file.display()))),
            None => output::text(&page.html()),
        }
    }
}

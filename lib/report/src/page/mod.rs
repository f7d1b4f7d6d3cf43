//! One HTML file that needs nothing else, and runs no script. Maud escapes all text that goes into it.

mod chart;
mod curves;
mod examples;
mod marks;
mod scores;
mod time;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use patois_corpus::write_atomically;
use patois_job::find_model;

use crate::history::History;
use crate::{Evaluation, HeldOut, Run, Scoring, Translator};

const GENERATOR: &str = "patois report 1";
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

pub struct Page {
    name: String,
    /// The date and time.
    made: String,
    history: History,
    /// Or why there is none.
    evaluation: Result<Evaluation, String>,
}

impl Page {
    /// Text that is `given` must be scored. Otherwise a run that lacks a model or text gets a page without scores.
    pub fn of(
        run: &Run,
        given: Option<HeldOut>,
        scoring: Scoring,
        translator: &dyn Translator,
        made: String,
    ) -> Result<Self> {
        let (history, is_given) = (History::of(run)?, given.is_some());
        if history.training.is_empty() {
            find_model(&run.path)?;
        }
        let prepare = || -> Result<_> {
            let trained = run.directions()?;
            if let Some(retraining) = run.retraining() {
                bail!("{retraining}; let its `patois train` finish, or score that model with `patois evaluate`");
            }
            Ok((trained, given.map_or_else(|| run.held_out(), Ok)?.read()?))
        };
        let evaluation = match prepare() {
            Ok((trained, cases)) => Ok(Evaluation::of(run, &trained, &cases, scoring, translator)?),
            Err(error) if is_given => return Err(error),
            Err(error) => Err(format!("{error:#}")),
        };
        Ok(Self { name: last_name(&run.path.canonicalize()?), made, history, evaluation })
    }

    pub fn why_unscored(&self) -> Option<&str> {
        self.evaluation.as_ref().err().map(String::as_str)
    }

    /// Only an earlier report may be replaced.
    pub fn check_place(file: &Path) -> Result<()> {
        let is_report = || {
            let mut start = Vec::new();
            let read = File::open(file).and_then(|file| file.take(300).read_to_end(&mut start));
            read.is_ok() && (start.is_empty() || String::from_utf8_lossy(&start).contains("content=\"patois report"))
        };
        ensure!(
            !file.exists() || (file.is_file() && is_report()),
            "{} exists, and is no earlier report; give --out another file",
            file.display()
        );
        Ok(())
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        write_atomically(file, |out| Ok(out.write_all(self.html().as_bytes())?))
    }

    pub fn html(&self) -> String {
        let (history, evaluation) = (&self.history, self.evaluation.as_ref().ok());
        let sections = [
            ("scores", "Scores", Some(scores::section(evaluation))),
            ("curves", "Curves", curves::section(history)),
            ("time", "Where the time went", time::section(history)),
            ("examples", "Examples", examples::section(evaluation, history)),
        ];
        let sections = Vec::from_iter(sections.into_iter().filter_map(|(id, title, body)| Some((id, title, body?))));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="generator" content=(GENERATOR);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    link rel="icon" href="data:,";
                    title { (self.name) " · Patois report" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    header {
                        p.quiet { "Patois report, as of " time { (self.made) } }
                        h1 { bdi { (self.name) } }
                        p.quiet { (time::summary(history)) }
                        nav { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } } }
                    }
                    main { @for (id, title, body) in &sections { section id=(id) { h2 { (title) } (body) } } }
                }
            }
        };
        page.into_string()
    }
}

/// A page gets passed around, so it names no folders.
fn last_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

fn arrow(direction: &crate::Direction) -> String {
    format!("{} → {}", direction.from, direction.to)
}

/// A bar from the left, as a share of its cell.
fn bar(class: &str, share: f64) -> Markup {
    html! { span class={ "bar " (class) } style=(format!("width:{:.2}%", 100.0 * share.clamp(0.0, 1.0))) {} }
}

/// With commas between thousands.
fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

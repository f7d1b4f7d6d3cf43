//! What `translate` writes, for any kind of model.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};
use patois_proto::trainer::{Listing, Translation};
use serde::Serialize;

use super::arrivals::Arrivals;

/// Lines that arrived together.
pub struct Lines {
    pub texts: Vec<String>,
    /// The number of the first in the whole input, counted from 1.
    pub first: u64,
}

#[derive(Serialize)]
pub struct Candidate {
    /// Without tabs and line breaks.
    pub text: String,
    /// Higher is better.
    pub score: f32,
}

/// A model that is set to one direction and one way of searching.
pub trait Translates {
    /// A translation for each line.
    fn best(&mut self, lines: &Lines) -> Result<Vec<String>>;

    /// From one to `count` translations for each line. The first is that of [`Self::best`].
    fn list(&mut self, lines: &Lines, count: usize) -> Result<Vec<Vec<Candidate>>>;
}

#[derive(Serialize)]
struct Listed<'a> {
    line: u64,
    source: &'a str,
    translations: &'a [Candidate],
}

/// Answers each batch of lines as soon as it has arrived.
pub fn answer(translation: &Translation, arrivals: Arrivals, model: &mut dyn Translates) -> Result<()> {
    let Translation { input, from, to, listing, .. } = translation;
    if input.is_standard_input() && io::stdin().is_terminal() {
        let _ = writeln!(io::stderr(), "Type a line of {from} to get it in {to}. Ctrl-D ends.");
    }
    let mut first = 1;
    for texts in arrivals {
        let lines = Lines { texts: texts?, first };
        let text = match *listing {
            None => model.best(&lines)?.join("\n") + "\n",
            Some(Listing { count, json }) => listed(&lines, &model.list(&lines, count)?, json)?,
        };
        io::stdout().write_all(text.as_bytes()).context("cannot write the translations to standard output")?;
        first += lines.texts.len() as u64;
    }
    Ok(())
}

fn listed(lines: &Lines, lists: &[Vec<Candidate>], json: bool) -> Result<String> {
    let mut out = String::new();
    for ((source, translations), line) in lines.texts.iter().zip(lists).zip(lines.first..) {
        if json {
            out += &(serde_json::to_string(&Listed { line, source, translations })? + "\n");
        } else {
            let row =
                |(Candidate { text, score }, rank): (&Candidate, u32)| format!("{line}\t{rank}\t{score:.4}\t{text}\n");
            out.extend(translations.iter().zip(1..).map(row));
        }
    }
    Ok(out)
}

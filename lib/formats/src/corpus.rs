//! What every format is read into and written from, and its division into parts.

use std::rc::Rc;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use rustc_hash::FxHashSet;

use crate::sentence::Sentence;

/// A sentence, or a paragraph where sentences are not marked.
pub(crate) struct Passage {
    pub(crate) text: String,
    /// Where the source tells the words apart.
    pub(crate) analysis: Option<Box<Sentence>>,
}

/// What one language has in a row. It is empty where the translation is missing.
pub(crate) type Cell = Vec<Rc<Passage>>;
/// A cell for each language.
pub(crate) type Row = Vec<Cell>;

pub(crate) fn cell_of_text(text: String) -> Cell {
    if text.trim().is_empty() { Vec::new() } else { vec![Rc::new(Passage { text, analysis: None })] }
}

pub(crate) fn text_of_cell(cell: &Cell) -> String {
    Vec::from_iter(cell.iter().map(|passage| passage.text.as_str())).join(" ")
}

#[derive(Default)]
pub(crate) struct Corpus {
    /// `None` where the source does not say.
    pub(crate) languages: Vec<Option<String>>,
    pub(crate) rows: Vec<Row>,
}

/// Names of languages and parts become parts of file names.
pub fn parse_language(name: &str) -> Result<String> {
    let plain = name.chars().all(|character| character.is_ascii_alphanumeric() || "-_".contains(character));
    ensure!(plain && (1..=35).contains(&name.len()), "{name:?} cannot be a name: use letters, digits, - and _");
    Ok(name.into())
}

impl Corpus {
    pub(crate) fn names(&self) -> Vec<String> {
        let name = |(at, language): (usize, &Option<String>)| match (language, self.languages.len()) {
            (Some(language), _) => language.clone(),
            (None, 1) => "txt".into(),
            (None, 2) => ["src", "trg"][at].into(),
            (None, _) => format!("column{}", at + 1),
        };
        self.languages.iter().enumerate().map(name).collect()
    }

    /// Keeps these languages, in this order. Where the source names none or only some, they are its names instead.
    pub(crate) fn select(&mut self, wanted: &[String]) -> Result<()> {
        let names = self.names();
        let columns = |language: &String| {
            let matching =
                |test: &dyn Fn(&str) -> bool| Vec::from_iter((0..names.len()).filter(|&at| test(&names[at])));
            let same = matching(&|name| name.eq_ignore_ascii_case(language));
            let main =
                |name: &str| name.split(['-', '_']).next().is_some_and(|main| main.eq_ignore_ascii_case(language));
            if same.is_empty() { matching(&main) } else { same }
        };
        let columns = Vec::from_iter(wanted.iter().map(columns));
        let missing = columns.iter().position(Vec::is_empty);
        if let Some(missing) = missing {
            let fits = |(known, wanted): (&Option<String>, _)| known.as_ref().is_none_or(|known| known == wanted);
            ensure!(
                wanted.len() == names.len() && self.languages.iter().zip(wanted).all(fits),
                "there is no text in {}: choose from {}, or give one name for each of them",
                wanted[missing],
                names.join(", ")
            );
        } else {
            for row in &mut self.rows {
                let first = |choices: &Vec<usize>| choices.iter().map(|&at| &row[at]).find(|cell| !cell.is_empty());
                *row = columns.iter().map(|choices| first(choices).cloned().unwrap_or_default()).collect();
            }
        }
        self.languages = wanted.iter().cloned().map(Some).collect();
        Ok(())
    }

    /// Gives `train` and the held-out parts, and how many rows were dropped since they recur in a held-out part.
    pub(crate) fn split(mut self, hold_out: &HoldOut) -> Result<(Vec<(String, Self)>, usize)> {
        let held = hold_out.0.iter().fold(0, |sum: usize, (_, rows)| sum.saturating_add(*rows));
        let rows = self.rows.len();
        ensure!(held < rows, "holding out {held} of {rows} rows leaves none to train on: hold out fewer");
        let held_rows = self.rows.split_off(rows - held);
        let keys = |row: &Row| Vec::from_iter(row.iter().map(letters).enumerate());
        let seen: FxHashSet<_> = held_rows.iter().flat_map(keys).collect();
        self.rows.retain(|row| !keys(row).iter().any(|key| seen.contains(key)));
        ensure!(!self.rows.is_empty(), "every training row recurs among those held out: remove repeated text first");
        let (dropped, languages) = (rows - held - self.rows.len(), self.languages.clone());
        let (mut parts, mut held_rows) = (vec![("train".to_string(), self)], held_rows.into_iter());
        for (name, rows) in &hold_out.0 {
            let rows = held_rows.by_ref().take(*rows).collect();
            parts.push((name.clone(), Self { languages: languages.clone(), rows }));
        }
        Ok((parts, dropped))
    }
}

/// The text without case, spacing and punctuation.
fn letters(cell: &Cell) -> String {
    let characters = cell.iter().flat_map(|passage| passage.text.chars());
    characters.filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The names and sizes of the parts that are taken from the end, in order.
#[derive(Clone, Debug)]
pub struct HoldOut(Vec<(String, usize)>);

impl FromStr for HoldOut {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts: Vec<(String, usize)> = Vec::new();
        for part in text.split(',') {
            let sized = part.split_once('=').and_then(|(name, rows)| Some((name.trim(), rows.trim().parse().ok()?)));
            let (name, rows) = sized.filter(|(_, rows)| *rows > 0).context("write it as valid=500,test=500")?;
            ensure!(name != "train", "train is what remains: leave it out");
            ensure!(parts.iter().all(|(other, _)| other != name), "{name} is named twice");
            parts.push((parse_language(name)?, rows));
        }
        Ok(Self(parts))
    }
}

//! One side of a corpus as single-spaced lines, which other threads make ready ahead of need.

use std::path::PathBuf;

use anyhow::Result;

use crate::blocks::map_ahead;
use crate::read::{Passage, read_passages};
use crate::source::{Source, TextFile};
use crate::text::push_single_spaced;

#[derive(Default)]
struct Spaced {
    text: String,
    /// Where each line ends, and its words.
    lines: Vec<(usize, usize)>,
}

impl Spaced {
    fn of(passage: &Passage) -> Result<Self> {
        let mut spaced = Self { text: String::with_capacity(passage.bytes.len()), lines: Vec::new() };
        for line in passage.lines() {
            let words = push_single_spaced(&mut spaced.text, &line?);
            spaced.lines.push((spaced.text.len(), words));
        }
        Ok(spaced)
    }
}

/// The lines of several files, less the blank ones that end each file, which would shift the next file's pairs.
pub(crate) struct Side<'a> {
    sources: &'a [PathBuf],
    /// Those of the current source that are still to be opened.
    files: std::vec::IntoIter<TextFile>,
    open: Box<dyn Iterator<Item = Result<Spaced>>>,
    passage: Spaced,
    /// The next line of the passage.
    at: usize,
    /// Blank lines that were passed over to reach it, and are still to be given.
    blanks: u64,
    pub(crate) lines: u64,
    pub(crate) trailing_blanks: u64,
}

impl<'a> Side<'a> {
    pub(crate) fn new(sources: &'a [PathBuf]) -> Self {
        let (files, open) = (Default::default(), Box::new(std::iter::empty()));
        Self { sources, files, open, passage: Spaced::default(), at: 0, blanks: 0, lines: 0, trailing_blanks: 0 }
    }

    /// With its number of words.
    pub(crate) fn next_line(&mut self) -> Result<Option<(&str, usize)>> {
        let (end, words) = loop {
            match self.passage.lines.get(self.at).copied() {
                Some((_, 0)) => (self.at, self.blanks) = (self.at + 1, self.blanks + 1),
                Some(line) => break line,
                None if self.next_passage()? => {}
                None => return Ok(None),
            }
        };
        self.lines += 1;
        if self.blanks > 0 {
            self.blanks -= 1;
            return Ok(Some(("", 0)));
        }
        let start = self.passage.lines[..self.at].last().map_or(0, |(end, _)| *end);
        self.at += 1;
        Ok(Some((&self.passage.text[start..end], words)))
    }

    fn next_passage(&mut self) -> Result<bool> {
        loop {
            if let Some(passage) = self.open.next() {
                (self.passage, self.at) = (passage?, 0);
                return Ok(true);
            }
            self.trailing_blanks += std::mem::take(&mut self.blanks);
            if let Some(file) = self.files.next() {
                self.open = Box::new(map_ahead(read_passages(&file)?, |passage| Spaced::of(&passage?)));
            } else {
                let Some(source) = self.sources.split_off_first() else { return Ok(false) };
                self.files = Source::from(source).files()?.into_iter();
            }
        }
    }
}

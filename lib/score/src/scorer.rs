//! Scores systems against one or more references.

use std::borrow::Cow;
use std::fmt;

use rayon::prelude::*;
use serde::Serialize;

use crate::bootstrap::{Counts, Difference, Estimate, estimate};
use crate::{Scores, Tokenisation, bleu, chrf};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// Applies to both metrics.
    pub lowercase: bool,
    /// Applies to BLEU.
    pub tokenisation: Tokenisation,
}

/// All that a score depends on besides the text, in sacreBLEU's notation.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Signatures {
    #[serde(rename = "signature")]
    pub bleu: String,
    #[serde(rename = "chrf_signature")]
    pub chrf: String,
}

/// Two lines.
impl fmt::Display for Signatures {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "BLEU|{}\nchrF2|{}", self.bleu, self.chrf)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Compared {
    #[serde(flatten)]
    pub scores: Scores,
    /// The first system has none.
    pub against_first: Option<Differences>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Differences {
    pub bleu: Difference,
    pub chrf: Difference,
}

pub struct Scorer<'a> {
    references: Vec<&'a [String]>,
    settings: Settings,
}

impl<'a> Scorer<'a> {
    /// Each of the `references` is a whole text, a line for each sentence. There must be at least one.
    pub fn new(references: Vec<&'a [String]>, settings: Settings) -> Self {
        Self { references, settings }
    }

    pub fn signatures(&self) -> Signatures {
        let case = if self.settings.lowercase { "lc" } else { "mixed" };
        let (start, version) = (format!("nrefs:{}|case:{case}", self.references.len()), env!("CARGO_PKG_VERSION"));
        Signatures {
            bleu: format!(
                "{start}|eff:no|tok:{}|smooth:exp|version:patois-{version}",
                self.settings.tokenisation.name()
            ),
            chrf: format!("{start}|eff:yes|nc:{}|nw:0|space:no|version:patois-{version}", chrf::ORDERS),
        }
    }

    /// Panics unless all texts have the same length.
    pub fn score(&self, hypotheses: &[String]) -> Scores {
        self.compare(&[hypotheses]).swap_remove(0).scores
    }

    /// Scores each system, and tests it against the first. Panics unless all texts have the same length.
    pub fn compare(&self, systems: &[&[String]]) -> Vec<Compared> {
        let sentences = self.references[0].len();
        let has_every_line = |text: &&[String]| text.len() == sentences;
        assert!(systems.iter().chain(&self.references).all(has_every_line), "each hypothesis needs its references");
        let mut counts = Vec::from_iter(systems.iter().map(|_| Vec::with_capacity(sentences)));
        for line in (0..sentences).into_par_iter().map(|at| self.count(systems, at)).collect::<Vec<_>>() {
            counts.iter_mut().zip(line).for_each(|(system, sentence)| system.push(sentence));
        }
        let estimates = estimate(&counts);
        let compared = |(at, [bleu, chrf]): (usize, &[Estimate; 2])| {
            let differing = counts[at].iter().zip(&counts[0]).filter(|(one, other)| one != other).count();
            let [first_bleu, first_chrf] = &estimates[0];
            Compared {
                scores: Scores {
                    bleu: bleu.score,
                    chrf: chrf.score,
                    bleu_interval: bleu.interval(),
                    chrf_interval: chrf.interval(),
                    sentences,
                },
                against_first: (at > 0).then(|| Differences {
                    bleu: bleu.less(first_bleu, differing),
                    chrf: chrf.less(first_chrf, differing),
                }),
            }
        };
        estimates.iter().enumerate().map(compared).collect()
    }

    /// One line of each system.
    fn count(&self, systems: &[&[String]], at: usize) -> Vec<Counts> {
        let read = |text: &&[String]| {
            let line = if self.settings.lowercase { Cow::from(text[at].to_lowercase()) } else { Cow::from(&text[at]) };
            (self.settings.tokenisation.spaced(&line), chrf::ngrams(&line))
        };
        let (all_words, all_characters): (Vec<_>, Vec<_>) = self.references.iter().map(read).unzip();
        let count = |(words, characters): (String, _)| {
            Counts::new(&bleu::count_spaced(&words, &all_words), &chrf::count_best(&characters, &all_characters))
        };
        systems.iter().map(read).map(count).collect()
    }
}

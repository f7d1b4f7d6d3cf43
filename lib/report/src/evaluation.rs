//! A run's scores in every direction, beside those of copying.

use std::{fmt, slice};

use anyhow::{Result, ensure};
use patois_score::{Differences, Scores, Signatures, copy_rate, table};
use serde::Serialize;

use crate::texts::{Case, HeldOut, Role};
use crate::{Direction, Run, Scoring, Translator};

#[derive(Serialize)]
pub struct Evaluation {
    run: String,
    pub(crate) beam: usize,
    pub(crate) directions: Vec<Scored>,
    /// Trained, but without text to score them on.
    pub(crate) unscored: Vec<Direction>,
}

#[derive(Serialize)]
pub(crate) struct Scored {
    #[serde(flatten)]
    pub direction: Direction,
    pub text: Role,
    pub source: String,
    pub reference: String,
    #[serde(flatten)]
    pub scores: Scores,
    #[serde(flatten)]
    pub signatures: Signatures,
    pub copy: Scores,
    pub against_copy: Differences,
    pub copy_rate: f64,
    /// Of the translations translated back, against the source. It needs the reverse direction.
    pub round_trip_bleu: Option<f64>,
    pub round_trip_bleu_interval: Option<[f64; 2]>,
    #[serde(skip)]
    pub lines: Lines,
}

pub(crate) struct Lines {
    pub source: Vec<String>,
    pub translation: Vec<String>,
    pub reference: Vec<String>,
    pub round_trip: Option<Vec<String>>,
}

impl Evaluation {
    /// Scores the cases in the run's `trained` directions.
    pub fn of(
        run: &Run,
        trained: &[Direction],
        cases: &[Case],
        scoring: Scoring,
        translator: &dyn Translator,
    ) -> Result<Self> {
        let score = |case: &Case| {
            let Case { role, set, source, reference } = case;
            let (direction, back) = (&set.direction, set.direction.reversed());
            let translation = translator.translate(&run.path, direction, source)?;
            let round_trip = trained.contains(&back).then(|| translator.translate(&run.path, &back, &translation));
            let round_trip = round_trip.transpose()?;
            let scorer_of = |lines, language: &str| scoring.scorer(slice::from_ref(lines), Some(language));
            let returned = round_trip.as_ref().map(|lines| scorer_of(source, &direction.from).score(lines));
            let scorer = scorer_of(reference, &direction.to);
            let mut compared = scorer.compare(&[source, &translation]);
            let (model, copy) = (compared.remove(1), compared.remove(0));
            Ok(Scored {
                direction: direction.clone(),
                text: *role,
                source: set.source.to_string(),
                reference: set.reference.to_string(),
                scores: model.scores,
                signatures: scorer.signatures(),
                copy: copy.scores,
                against_copy: model.against_first.expect("it is the second"),
                copy_rate: copy_rate(source, &translation),
                round_trip_bleu: returned.as_ref().map(|scores| scores.bleu),
                round_trip_bleu_interval: returned.map(|scores| scores.bleu_interval),
                lines: Lines { source: source.clone(), translation, reference: reference.clone(), round_trip },
            })
        };
        let usable = Vec::from_iter(cases.iter().filter(|case| trained.contains(&case.set.direction)));
        ensure!(
            !usable.is_empty(),
            "{} translates {}, but the text is in {}; give --test a pair of the run's languages",
            run.path.display(),
            Direction::list(trained),
            HeldOut::languages(cases.iter().map(|case| &case.set))
        );
        let unscored = trained.iter().filter(|&direction| usable.iter().all(|case| case.set.direction != *direction));
        Ok(Self {
            run: run.path.display().to_string(),
            beam: translator.beam(),
            unscored: unscored.cloned().collect(),
            directions: usable.into_iter().map(score).collect::<Result<_>>()?,
        })
    }

    /// Each once.
    pub(crate) fn signatures(&self) -> Vec<&Signatures> {
        let mut all = Vec::from_iter(self.directions.iter().map(|scored| &scored.signatures));
        all.sort_by_key(|signatures| &signatures.bleu);
        all.dedup();
        all
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for scored in &self.directions {
            let Scored { direction, text, source, scores, copy, .. } = scored;
            writeln!(out, "{direction}, beam {}, on {} lines of {text} ({source})", self.beam, scores.sentences)?;
            write!(out, "{}", table(&[("model", scores), ("copy", copy)]))?;
            if let Some((bleu, [low, high])) = scored.round_trip_bleu.zip(scored.round_trip_bleu_interval) {
                write!(out, "round-trip BLEU {bleu:.2} [{low:.1}, {high:.1}], ")?;
            }
            writeln!(out, "copy rate {:.1}%\n", 100.0 * scored.copy_rate)?;
        }
        if !self.unscored.is_empty() {
            writeln!(out, "Not scored, for want of text: {}\n", Direction::list(&self.unscored))?;
        }
        self.signatures().iter().try_for_each(|signatures| write!(out, "{signatures}"))
    }
}

//! Validation during a training stage: what it translates, at which steps, and when it ends the stage early. All of it
//! follows from the stage's settings and length, so every trainer and every resumed run agrees on it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Aligned, Objective, Rate, Training};

/// Of a stage's work.
const BUDGET: f64 = 0.03;
/// Of translating and scoring a token, beside training on one.
const TOKEN_COST: f64 = 0.6;
const ROUNDS: u64 = 10;
/// A longer stage gets more rounds, so that an alarm comes in good time.
const LONGEST_INTERVAL: u64 = 5_000;
const LEAST_LINES: usize = 100;
const MOST_LINES: usize = 1_000;
const MOST_DIRECTIONS: usize = 24;
const LEAST_PATIENCE: u64 = 5;
/// Below this, a criterion's ups and downs are chance.
const LEAST_TELLING: f64 = 5.0;
/// A criterion that stays under this share of its best is on no plateau: the model has got worse.
const COLLAPSED: f64 = 0.8;
/// The learning rate has decayed once it has no more than this share of its peak left to fall.
const DECAYED: f64 = 0.2;

/// The job file's `[validation]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "Validation during training.")]
pub struct ValidationSettings {
    /// Without it, a stage runs to its end, and its last weights are its result.
    pub enabled: bool,
    /// By default "bleu" if there is validation text, and otherwise "round-trip".
    pub criterion: Option<Criterion>,
    /// Steps between validations; by default, as often as fits in 3% of the time.
    pub every: Option<u64>,
    /// Translated in each direction.
    pub lines: Option<usize>,
    /// A stage stops after so many validations without a new best; 0 is never. By default it waits for the learning
    /// rate to decay.
    pub patience: Option<u64>,
    /// So many of the best checkpoints are kept, and their average is validated too. With 0 the last weights win.
    pub average: usize,
}

impl Default for ValidationSettings {
    fn default() -> Self {
        Self { enabled: true, criterion: None, every: None, lines: None, patience: None, average: 3 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Criterion {
    Bleu,
    Chrf,
    /// BLEU of text that is translated there and back, so far as it was really translated on the way.
    RoundTrip,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validating {
    pub sets: Vec<Aligned>,
    /// For each language of the job's text.
    pub own_text: Vec<OwnText>,
    /// In a line, on average.
    pub line_tokens: u64,
    pub settings: ValidationSettings,
}

/// Token shards with real sentences of one language.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnText {
    pub shards: Vec<PathBuf>,
    pub side: usize,
}

/// What is translated in one direction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trial {
    pub from: usize,
    pub to: usize,
    /// Lines of the validation text.
    pub referenced: bool,
    /// Lines of the source language's own text,
    pub own: bool,
    /// and their translations back again.
    pub returns: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ValidationPlan {
    pub criterion: Criterion,
    pub trials: Vec<Trial>,
    /// In each direction, at most.
    pub lines: usize,
    pub every: u64,
    /// An estimate of its time, beside 1 for the steps.
    pub share: f64,
    steps: u64,
    patience: Option<u64>,
    rate: Rate,
}

impl Training {
    /// `None` if the stage is not validated, or does not translate.
    pub fn validation_plan(&self, steps: u64) -> Option<ValidationPlan> {
        let validating @ Validating { settings, line_tokens, .. } = self.validation.as_ref()?;
        let (criterion, trials) = self.trials(validating);
        let passes = trials.iter().flat_map(|trial| [trial.referenced, trial.own, trial.returns]).filter(|&made| made);
        let line_cost = (passes.count() as u64 * line_tokens) as f64 * TOKEN_COST;
        let work = steps as f64 * self.tokens as f64;
        let affordable_lines = (BUDGET * work / line_cost) as u64;
        // The average of the best checkpoints is one round more.
        let wanted = ROUNDS.max(steps / LONGEST_INTERVAL);
        let lines =
            settings.lines.unwrap_or(((affordable_lines / (wanted + 1)) as usize).clamp(LEAST_LINES, MOST_LINES));
        let rounds = (affordable_lines / lines as u64).saturating_sub(1).clamp(1, wanted);
        let every = settings.every.unwrap_or(steps.div_ceil(rounds));
        let share = (steps.div_ceil(every) + 1) as f64 * lines as f64 * line_cost / work;
        let (patience, rate) = (settings.patience, self.rate.clone());
        (!trials.is_empty()).then_some(ValidationPlan { criterion, trials, lines, every, share, steps, patience, rate })
    }

    fn trials(&self, Validating { sets, settings, .. }: &Validating) -> (Criterion, Vec<Trial>) {
        let translating = self.streams.iter().filter(|it| !matches!(it.objective, Objective::Mlm | Objective::Tlm));
        let directions = translating.map(|stream| (stream.source.language, stream.target.language));
        let trained = BTreeSet::from_iter(directions.filter(|(from, to)| from != to));
        let names = &self.text.languages;
        let has_references = |&(from, to): &(usize, usize)| {
            sets.iter().any(|set| set.contains_key(&names[from]) && set.contains_key(&names[to]))
        };
        let criterion = match trained.iter().any(has_references) {
            true => settings.criterion.unwrap_or(Criterion::Bleu),
            false => Criterion::RoundTrip,
        };
        let mut trials = Vec::from_iter(trained.iter().map(|&(from, to)| {
            let (referenced, goes_round) = (has_references(&(from, to)), criterion == Criterion::RoundTrip);
            let returns = goes_round && trained.contains(&(to, from));
            Trial { from, to, referenced, own: returns || !referenced, returns }
        }));
        // In this order every language has its turn before any has a second.
        trials.sort_by_key(|trial| (!trial.referenced, (trial.to + names.len() - trial.from) % names.len()));
        trials.truncate(MOST_DIRECTIONS);
        (criterion, trials)
    }
}

impl ValidationPlan {
    /// Whether the weights are validated after so many steps.
    pub fn is_due(&self, step: u64) -> bool {
        step > 0 && (step.is_multiple_of(self.every) || step == self.steps)
    }

    /// Whether the stage should end after `step`, given its criterion at each validation so far.
    pub fn stops(&self, curve: &[f64], step: u64) -> bool {
        let best = curve.iter().copied().fold(0.0, f64::max);
        let since = &curve[curve.iter().position(|&criterion| criterion == best).map_or(0, |at| at + 1)..];
        if let Some(patience) = self.patience {
            return patience > 0 && since.len() as u64 >= patience;
        }
        let patience = LEAST_PATIENCE.max(self.steps / self.every / 2) as usize;
        let stays_under = |bar: f64| since.len() >= patience && since.iter().rev().take(patience).all(|&it| it < bar);
        // A plateau at a high learning rate is healthy: the gain comes as the rate falls.
        let left_to_fall = self.rate.at(step, self.steps) - self.rate.at(self.steps - 1, self.steps);
        let has_decayed = left_to_fall <= DECAYED * self.rate.peak;
        best >= LEAST_TELLING && stays_under(if has_decayed { best } else { COLLAPSED * best })
    }
}

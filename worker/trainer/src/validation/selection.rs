//! The best weights of a stage so far. They are part of its state, so they are in every checkpoint and hand-over, and
//! no clean-up can lose them.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use patois_proto::trainer::Validation;
use serde::{Deserialize, Serialize};
use tch::Tensor;

#[derive(Serialize, Deserialize)]
pub struct Candidate {
    /// One, or those that it is the average of.
    pub steps: Vec<u64>,
    pub directions: Vec<Validation>,
    /// Flat, on the host, and never changed.
    #[serde(skip)]
    pub weights: Tensor,
}

impl Candidate {
    /// `None` where there are no references and no way back.
    pub fn criterion(&self) -> Option<f64> {
        let each = Vec::from_iter(self.directions.iter().filter_map(|row| row.criterion));
        (!each.is_empty()).then(|| each.iter().sum::<f64>() / each.len() as f64)
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        let steps = Vec::from_iter(self.steps.iter().map(u64::to_string)).join(", ");
        write!(to, "{} {steps}", if self.steps.len() > 1 { "the average of steps" } else { "step" })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Selection {
    /// The last step that was.
    pub validated: u64,
    /// The stage has ended.
    pub concluded: bool,
    /// The criterion at each validation since the stage got its present length.
    pub curve: Vec<f64>,
    /// In each direction, of the text that the kept were scored on.
    pub lines: usize,
    /// The best first.
    kept: Vec<Candidate>,
}

fn name(place: usize) -> String {
    format!("kept.{place}")
}

impl Selection {
    /// Differs between any two states of one step.
    pub fn progress(&self) -> i64 {
        ((self.lines as i64) << 32 | self.validated as i64) << 1 | i64::from(self.concluded)
    }

    /// For a stage that goes on with another length. Its best so far stay candidates, so its result is no worse.
    pub fn reopen(&mut self) {
        (self.concluded, self.curve) = Default::default();
    }

    pub fn best(&self) -> Option<&Candidate> {
        self.kept.first()
    }

    /// The steps of the result, for a stage that ends at `step`.
    pub fn chosen(&self, step: u64) -> Vec<u64> {
        self.best().map_or(vec![step], |best| best.steps.clone())
    }

    /// Once the stage has ended, its result, unless that is the weights of its last `step`.
    pub fn result_other_than(&self, step: u64) -> Option<Tensor> {
        self.best().filter(|best| self.concluded && best.steps != [step]).map(|best| best.weights.shallow_clone())
    }

    /// The steps and weights of each.
    pub fn kept(&self) -> Vec<(Vec<u64>, Tensor)> {
        self.kept.iter().map(|it| (it.steps.clone(), it.weights.shallow_clone())).collect()
    }

    pub fn named_weights(&self) -> Vec<(String, Tensor)> {
        self.kept.iter().enumerate().map(|(place, it)| (name(place), it.weights.shallow_clone())).collect()
    }

    /// Gives the weights back, by name, to a selection that was read as JSON.
    pub fn fill(&mut self, mut weights: impl FnMut(&str) -> Result<Tensor>) -> Result<()> {
        for (place, candidate) in self.kept.iter_mut().enumerate() {
            candidate.weights = weights(&name(place))?;
        }
        Ok(())
    }

    /// Takes the kept ones as they score on other lines.
    pub fn replace(&mut self, kept: Vec<Candidate>, lines: usize) {
        (self.kept, self.lines) = (kept, lines);
        self.rank();
    }

    pub fn add_step(&mut self, step: u64, candidate: Candidate, most_kept: usize) {
        self.validated = step;
        self.curve.extend(candidate.criterion());
        self.offer(candidate, most_kept);
    }

    /// Of the kept ones, if there are several.
    pub fn average(&self) -> Option<(Vec<u64>, Tensor)> {
        let [first, others @ ..] = &self.kept[..] else { return None };
        let steps = BTreeSet::from_iter(self.kept.iter().flat_map(|it| &it.steps).copied());
        let sum = || others.iter().fold(first.weights.shallow_clone(), |sum, it| sum + &it.weights);
        (!others.is_empty()).then(|| (steps.into_iter().collect(), sum() / self.kept.len() as f64))
    }

    pub fn conclude(&mut self, average: Option<Candidate>, most_kept: usize) {
        self.concluded = true;
        // An average that only draws level has shown nothing.
        if let Some(average) = average.filter(|it| it.criterion() > self.best().and_then(Candidate::criterion)) {
            self.offer(average, most_kept);
        }
    }

    fn offer(&mut self, candidate: Candidate, most_kept: usize) {
        if candidate.criterion().is_some() && candidate.weights.sum(None).double_value(&[]).is_finite() {
            self.kept.insert(0, candidate);
            self.rank();
            self.kept.truncate(most_kept);
        }
    }

    /// Of equals, the one that came later stays ahead: it has learned for longer.
    fn rank(&mut self) {
        self.kept.sort_by(|a, b| b.criterion().unwrap_or_default().total_cmp(&a.criterion().unwrap_or_default()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidate(steps: &[u64], criterion: f64, weight: f32) -> Candidate {
        let directions = vec![Validation { criterion: Some(criterion), ..Validation::default() }];
        Candidate { steps: steps.into(), directions, weights: Tensor::from_slice(&[weight]) }
    }

    #[test]
    fn the_best_few_are_averaged_and_the_best_candidate_is_the_result() {
        for (criterion_of_average, chosen, weight) in [(41.0, vec![2, 4, 5], 5.0), (40.0, vec![4], 4.0)] {
            let mut selection = Selection::default();
            let steps = [(10.0, 1.0), (40.0, 2.0), (99.0, f32::NAN), (40.0, 4.0), (30.0, 9.0), (20.0, 6.0)];
            for (step, (criterion, weight)) in (1..).zip(steps) {
                selection.add_step(step, candidate(&[step], criterion, weight), 3);
            }
            assert!(selection.result_other_than(6).is_none(), "a checkpoint on the way holds the weights of its step");
            let (steps, weights) = selection.average().unwrap();
            selection.conclude(Some(Candidate { weights, ..candidate(&steps, criterion_of_average, 0.0) }), 3);
            assert_eq!(selection.chosen(6), chosen);
            assert_eq!(selection.result_other_than(6).unwrap().double_value(&[0]), weight);
        }
    }
}

//! One job's series.

use std::collections::BTreeMap;

use patois_proto::State;
use patois_proto::trainer::{Progress, Usage, Validation};

use super::counts::publish_latest;
use super::ledger::{Heading, Ledger};
use super::sheet::Sheet;
use crate::core::Standing;

/// Its times are Unix seconds.
#[derive(Default)]
pub struct Run {
    pub ledger: Ledger,
    pub standing: Standing,
    /// When it came into its state, as far as this leader knows.
    pub since: f64,
    /// No step has been made since a fault.
    pub recovering: bool,
    /// The latest step that the current stage has ever reached.
    pub furthest: u64,
    pub saved: f64,
    stepped: f64,
    latest: Progress,
    /// The latest of each direction, of validation and of back-translation.
    validations: BTreeMap<(String, String, bool), Validation>,
}

impl Run {
    pub fn stand(&mut self, now: f64, standing: Standing) {
        if self.since == 0.0 || standing.state != self.standing.state {
            self.since = now;
        }
        self.standing = standing;
    }

    /// Takes a report of rank 0.
    pub fn step(&mut self, now: f64, progress: &Progress) {
        let pause = Some(progress.checkpoint_pause_seconds).filter(|pause| *pause > 0.0);
        let checkpoint_pause_seconds = pause.unwrap_or(self.latest.checkpoint_pause_seconds);
        self.latest = Progress { checkpoint_pause_seconds, ..progress.clone() };
        (self.stepped, self.saved) = (now, self.saved.max(now - progress.unsaved_seconds));
        (self.recovering, self.furthest) = (false, self.furthest.max(progress.step));
    }

    pub fn validated(&mut self, validations: &[Validation]) {
        for new in validations {
            let latest =
                self.validations.entry((new.from.clone(), new.to.clone(), new.is_of_fixed_text())).or_default();
            // A validation stage scores the weights that the last criterion was of, and has none itself.
            let (criterion, round_trip_bleu) =
                (new.criterion.or(latest.criterion), new.round_trip_bleu.or(latest.round_trip_bleu));
            *latest = Validation { criterion, round_trip_bleu, ..new.clone() };
        }
    }

    /// For time in a gang that makes no steps.
    pub fn interlude(&self) -> Heading {
        if self.recovering { Heading::Recovery } else { Heading::Regrouping }
    }

    pub fn publish(&self, sheet: &mut Sheet, members: &[&Usage]) {
        self.ledger.publish(sheet, &Heading::LOST_BY_JOBS);
        publish_latest(sheet, &self.latest, self.stepped, members);
        sheet.gauge("last_checkpoint_timestamp_seconds", &[], self.saved, "When the state was last saved or loaded.");
        let pause = self.latest.checkpoint_pause_seconds;
        sheet.gauge("checkpoint_pause_seconds", &[], pause, "How long the latest checkpoint held training up.");
        self.publish_standing(sheet);
        for ((from, to, validated), validation) in &self.validations {
            let direction = [("from", from.as_str()), ("to", to.as_str())];
            let labels = [&direction[..], &[("text", if *validated { "validation" } else { "training" })]].concat();
            sheet.gauge("copy_ratio", &labels, validation.copy_rate, "The share of sentences that came out unchanged.");
            if let Some(rate) = validation.wrong_language_rate {
                let help = "The share of translations that are in another of the job's languages.";
                sheet.gauge("wrong_language_ratio", &direction, rate, help);
            }
            let Validation { bleu, chrf, copy_bleu, copy_chrf, round_trip_bleu, criterion, .. } = *validation;
            if let Some(criterion) = criterion {
                sheet.gauge(
                    "validation_criterion",
                    &direction,
                    criterion,
                    "What picks the best weights, from 0 to 100.",
                );
            }
            let round_trip = ("round_trip_bleu", [round_trip_bleu, None]);
            for (metric, scores) in [("bleu", [bleu, copy_bleu]), ("chrf", [chrf, copy_chrf]), round_trip] {
                for (system, score) in ["model", "copy"].into_iter().zip(scores) {
                    let Some(score) = score else { continue };
                    let labels = [&direction[..], &[("metric", metric), ("system", system)]].concat();
                    sheet.gauge("validation_score", &labels, score, "The latest score, from 0 to 100.");
                }
            }
        }
    }

    fn publish_standing(&self, sheet: &mut Sheet) {
        let Standing { state, stage, step, steps, trains, trainers, missing_trainers, straggler } = &self.standing;
        for other in State::ALL {
            sheet.gauge("job_state", &[("state", &other.to_string())], f64::from(other == *state), "1 for its state.");
        }
        sheet.gauge("job_stage", &[], f64::from(*stage), "The number of its current stage.");
        sheet.gauge("job_step", &[], *step as f64, "The step of its latest training stage.");
        sheet.gauge("job_planned_steps", &[], *steps as f64, "The length of that stage.");
        sheet.gauge("job_training", &[], f64::from(*trains), "1 while steps are due from it.");
        sheet.gauge("job_trainers", &[], *trainers as f64, "Trainers at work on it.");
        sheet.gauge(
            "job_missing_trainers",
            &[],
            *missing_trainers as f64,
            "Trainers that the cluster lacks to run it.",
        );
        let help = "1 while its gang keeps waiting for the trainer that is named.";
        sheet.gauge("job_straggler", &[("trainer", straggler)], f64::from(!straggler.is_empty()), help);
    }
}

//! The curves of loss and validation.

use maud::{Markup, html};

use super::arrow;
use super::chart::{Line, chart};
use crate::history::{History, Validation};

type Figure = fn(&Validation) -> Option<f64>;

/// Each with the same figure for copying.
const VALIDATED: [(&str, Figure, Figure); 5] = [
    ("Validation BLEU", |row| row.bleu, |row| row.copy_bleu),
    ("Validation chrF", |row| row.chrf, |row| row.copy_chrf),
    ("Round-trip BLEU", |row| row.round_trip_bleu, |_| None),
    ("Copy rate, %", |row| Some(100.0 * row.copy_rate?), |_| None),
    ("Wrong language, %", |row| Some(100.0 * row.wrong_language_rate?), |_| None),
];

pub fn section(history: &History) -> Option<Markup> {
    let stages = Vec::from_iter(history.training.iter().map(|stage| (stage.earlier_steps as f64, stage.name.as_str())));
    let losses = history.training.iter().map(|stage| {
        let points = stage.losses.iter().map(|&(step, loss)| (stage.earlier_steps as f64 + step, loss)).collect();
        Line {
            name: if stages.len() > 1 { String::new() } else { stage.name.clone() },
            colour: 0,
            dashed: false,
            points,
        }
    });
    let validated = VALIDATED.map(|(title, model, copy)| {
        let lines = [lines(history, model, false), lines(history, copy, true)];
        chart(title, lines.into_iter().flatten().collect(), &stages)
    });
    let charts =
        Vec::from_iter([chart("Training loss", losses.collect(), &stages)].into_iter().chain(validated).flatten());
    (!charts.is_empty()).then(|| {
        html! {
            div.charts { @for chart in &charts { (chart) } }
            p.quiet {
                "By step, counted through all stages. Each stage has objectives of its own, so compare losses only "
                "within one."
                @if !history.validations.is_empty() {
                    " Validation during training is greedy, and has text of its own, so its scores differ from "
                    "those above."
                }
            }
        }
    })
}

/// One for each direction.
fn lines(history: &History, figure: Figure, of_copying: bool) -> Vec<Line> {
    let point = |row: &Validation| Some(((history.stage(&row.stage)?.earlier_steps + row.step) as f64, figure(row)?));
    let lines = history.directions().into_iter().enumerate().map(|(colour, direction)| Line {
        name: arrow(direction) + if of_copying { ", copy" } else { "" },
        colour,
        dashed: of_copying,
        points: history.validations.iter().filter(|row| row.direction == *direction).filter_map(point).collect(),
    });
    lines.collect()
}

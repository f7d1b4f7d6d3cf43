//! Sentences with their translations.

use maud::{Markup, html};
use patois_corpus::is_blank;
use patois_score::chrf;

use super::marks::{marked, shortened};
use super::{arrow, grouped};
use crate::Evaluation;
use crate::evaluation::Lines;
use crate::history::{History, Sample};

/// For each direction.
const SHOWN: usize = 7;

/// Those of the evaluation, or else the samples of the last validation.
pub fn section(evaluation: Option<&Evaluation>, history: &History) -> Option<Markup> {
    if let Some(evaluation) = evaluation {
        return Some(html! {
            p.quiet {
                "From the best line to the worst by chrF, at even intervals. Marked are the words in which the "
                "translation and the reference differ, and those of the round trip that the source lacks."
            }
            @for scored in &evaluation.directions {
                details open { summary { (arrow(&scored.direction)) } (spread(&scored.lines)) }
            }
        });
    }
    let latest =
        |direction| history.validations.iter().rfind(|row| &row.direction == direction && !row.samples.is_empty());
    let rows = Vec::from_iter(history.directions().into_iter().filter_map(latest));
    (!rows.is_empty()).then(|| {
        html! {
            p.quiet {
                "From the last validation. Marked are the words in which the translation differs from the reference, "
                "or without one, from the source."
            }
            @for row in rows {
                details open {
                    summary { (arrow(&row.direction)) }
                    @for Sample { source, translation, reference } in &row.samples {
                        (example(&row.stage, source, translation, reference.as_deref(), None))
                    }
                }
            }
        }
    })
}

fn spread(Lines { source, translation, reference, round_trip }: &Lines) -> Markup {
    let lines = (0..source.len()).filter(|&at| !is_blank(&source[at]));
    let mut ranked = Vec::from_iter(lines.map(|at| (chrf::score(&chrf::count(&translation[at], &reference[at])), at)));
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let count = SHOWN.min(ranked.len());
    html! {
        @for (score, at) in (0..count).map(|place| ranked[place * (ranked.len() - 1) / (count - 1).max(1)]) {
            @let heading = format!("Line {} · chrF {score:.0}", grouped(at as u64 + 1));
            @let back = round_trip.as_ref().map(|lines| lines[at].as_str());
            (example(&heading, &source[at], &translation[at], Some(&reference[at]), back))
        }
    }
}

fn example(heading: &str, source: &str, translation: &str, reference: Option<&str>, back: Option<&str>) -> Markup {
    let [translated, other] = marked(translation, reference.unwrap_or(source));
    let row = |class: &str, name: &str, text: &Markup| html! { dt { (name) } dd class=(class) dir="auto" { (text) } };
    html! {
        article.example {
            p.quiet { (heading) }
            dl {
                @if reference.is_some() {
                    (row("source", "Source", &html! { (shortened(source)) }))
                    (row("translation wrong", "Translation", &translated))
                    (row("reference", "Reference", &other))
                } @else {
                    (row("source", "Source", &other))
                    (row("translation", "Translation", &translated))
                }
                @if let Some(back) = back { (row("back", "Round trip", &marked(back, source)[0])) }
            }
        }
    }
}

//! The table of scores.

use std::path::Path;

use maud::{Markup, html};
use patois_score::{Difference, Scores};

use super::{arrow, bar, grouped, last_name};
use crate::evaluation::Scored;
use crate::texts::Role;
use crate::{Direction, Evaluation};

pub fn section(evaluation: Option<&Evaluation>) -> Markup {
    let Some(evaluation) = evaluation else {
        return html! {
            p.warn {
                "There are no scores: they need a finished model, and text with its translation. Name such text with "
                code { "--test LANG=FILE,LANG=FILE" } "."
            }
        };
    };
    html! {
        div.cards { @for scored in &evaluation.directions { (card(scored)) } }
        @if !evaluation.unscored.is_empty() {
            p.warn { "Not scored, for want of text: " (Direction::list(&evaluation.unscored)) "." }
        }
        @if evaluation.directions.iter().any(|scored| scored.text == Role::Validation) {
            p.warn { "Training may have chosen the model by this validation text, so test text may score lower." }
        }
        p.quiet {
            "Translated with a beam of " (evaluation.beam) ". Brackets hold 95% of the scores of resampled texts. "
            "The copy row scores the source as if it were the translation. The round trip translates there and back, "
            "and scores that against the source; copying would get 100, so read it beside the copy rate."
        }
        @for signatures in evaluation.signatures() { pre.quiet { (signatures.to_string()) } }
    }
}

fn card(scored: &Scored) -> Markup {
    let Scored { direction, text, source, scores, copy, against_copy, .. } = scored;
    html! {
        article {
            h3 { (arrow(direction)) }
            p.quiet {
                (grouped(scores.sentences as u64)) " lines of " (text.to_string()) ", "
                bdi { (last_name(Path::new(source))) }
            }
            table {
                thead { tr { td {} th scope="col" { "BLEU" } th scope="col" { "chrF" } } }
                tbody {
                    (row("model", "Model", scores))
                    (row("copy", "Copy", copy))
                    tr.gain { th scope="row" { "Gain" } (gain(&against_copy.bleu)) (gain(&against_copy.chrf)) }
                }
            }
            dl.facts {
                @if let Some((bleu, ends)) = scored.round_trip_bleu.zip(scored.round_trip_bleu_interval) {
                    div.round-trip { dt { "Round-trip BLEU" } dd { (with_interval(bleu, ends)) } }
                }
                div.copy-rate { dt { "Copy rate" } dd { b { (format!("{:.1}%", 100.0 * scored.copy_rate)) } } }
            }
        }
    }
}

fn row(class: &str, name: &str, scores: &Scores) -> Markup {
    html! {
        tr class=(class) {
            th scope="row" { (name) }
            @for (score, ends) in [(scores.bleu, scores.bleu_interval), (scores.chrf, scores.chrf_interval)] {
                td { (with_interval(score, ends)) div.track { (bar(class, score / 100.0)) } }
            }
        }
    }
}

fn with_interval(score: f64, [low, high]: [f64; 2]) -> Markup {
    html! { b { (format!("{score:.1}")) } " " span.interval { (format!("[{low:.1}, {high:.1}]")) } }
}

fn gain(change: &Difference) -> Markup {
    let class = match (change.is_significant(), change.difference > 0.0) {
        (false, _) => "warn",
        (true, true) => "good",
        (true, false) => "bad",
    };
    let p = if change.p < 0.001 { "p < 0.001".into() } else { format!("p = {:.3}", change.p) };
    html! { td { b class=(class) { (format!("{:+.1}", change.difference)) } " " span.interval { (p) } } }
}

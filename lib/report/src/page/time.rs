//! Where the time went.

use maud::{Markup, html};

use super::{bar, grouped};
use crate::history::{History, Training};

pub fn summary(history: &History) -> String {
    let sum = |of: fn(&Training) -> u64| grouped(history.training.iter().map(of).sum());
    let work = format!("{} steps on {} tokens", sum(|stage| stage.steps), sum(|stage| stage.tokens));
    match (history.training.is_empty(), history.times.is_empty()) {
        (true, true) => String::new(),
        (true, false) => format!("Made in {}", duration(total(history))),
        (false, true) => format!("{work} so far"),
        (false, false) => format!("{work}, in {}", duration(total(history))),
    }
}

pub fn section(history: &History) -> Option<Markup> {
    let whole = total(history);
    (whole > 0.0).then(|| {
        html! {
            table {
                thead { tr { th { "Stage" } th.number { "Time" } th.number { "Share" } td.wide {} } }
                tbody {
                    @for (name, seconds) in &history.times {
                        @let training = history.stage(name);
                        tr {
                            th scope="row" { (name) }
                            td.number { (duration(*seconds)) }
                            td.number { (format!("{:.1}%", 100.0 * seconds / whole)) }
                            td { div.track { (bar(training.map_or("copy", |_| "model"), seconds / whole)) } }
                        }
                        @if let Some(training) = training {
                            tr.details { td.interval colspan="4" { (details(training, *seconds)) } }
                        }
                    }
                }
                tfoot { tr { th scope="row" { "All" } td.number { (duration(whole)) } td {} td {} } }
            }
        }
    })
}

fn total(history: &History) -> f64 {
    history.times.iter().map(|(_, seconds)| seconds).sum()
}

fn details(stage: &Training, seconds: f64) -> String {
    let rate = grouped((stage.tokens as f64 / seconds.max(1e-3)) as u64);
    let pauses = [("validation", stage.validation_seconds), ("checkpoints", stage.checkpoint_seconds)];
    let pauses = pauses.iter().filter(|it| it.1 >= 0.05).map(|(name, it)| format!(" · {} for {name}", duration(*it)));
    format!("{} steps · {rate} tokens/s{}", grouped(stage.steps), String::from_iter(pauses))
}

fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        0..60 => format!("{seconds:.1} s"),
        whole @ 60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

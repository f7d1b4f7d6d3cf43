//! Scores as text for a terminal.

use crate::Scores;

/// A header and a line for each named row, each ending in a line break.
pub fn table(rows: &[(&str, &Scores)]) -> String {
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let line = |[name, bleu, bleu_interval, chrf, chrf_interval]: [&str; 5]| {
        format!("{name:width$}  {bleu:>6}  {bleu_interval:>14}  {chrf:>6}  {chrf_interval:>14}\n")
    };
    let number = |score: f64| format!("{score:.2}");
    let interval = |[low, high]: [f64; 2]| format!("[{low:.1}, {high:.1}]");
    let mut text = line(["", "BLEU", "95% interval", "chrF", "95% interval"]);
    for (name, Scores { bleu, chrf, bleu_interval, chrf_interval, .. }) in rows {
        text += &line([name, &number(*bleu), &interval(*bleu_interval), &number(*chrf), &interval(*chrf_interval)]);
    }
    text
}

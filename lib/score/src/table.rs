//! Scores as text for a terminal.

use crate::{Compared, Difference, Scores};

const INTERVAL: &str = "95% interval";

/// A header and a line for each named row, each ending in a line break.
pub fn table(rows: &[(&str, &Scores)]) -> String {
    let cells = |it: &Scores| score_cells(it.bleu, it.bleu_interval) + &score_cells(it.chrf, it.chrf_interval);
    let header = two_columns("BLEU", INTERVAL) + &two_columns("chrF", INTERVAL);
    named_lines(header, rows.iter().map(|(name, scores)| (*name, cells(scores))).collect())
}

/// [`table`], with each row's difference from the first and its p-value. A star marks the significant ones.
pub fn comparison_table(rows: &[(&str, &Compared)]) -> String {
    let test_columns = |change: &str, p: &str, star: &str| format!("  {change:>7}  {p:>6}{star:1}");
    let test = |difference: Option<&Difference>| match difference {
        Some(it) => {
            let star = if it.is_significant() { "*" } else { "" };
            let p = if it.p < 0.001 { "<0.001".to_owned() } else { format!("{:.3}", it.p) };
            test_columns(&format!("{:+.2}", it.difference), &p, star)
        }
        None => test_columns("", "", ""),
    };
    let cells = |Compared { scores, against_first }: &Compared| {
        let (bleu, chrf) = against_first.as_ref().map(|it| (&it.bleu, &it.chrf)).unzip();
        let bleu = score_cells(scores.bleu, scores.bleu_interval) + &test(bleu);
        bleu + &score_cells(scores.chrf, scores.chrf_interval) + &test(chrf)
    };
    let header = ["BLEU", "chrF"].map(|metric| two_columns(metric, INTERVAL) + &test_columns("change", "p", ""));
    named_lines(header.concat(), rows.iter().map(|(name, compared)| (*name, cells(compared))).collect())
}

fn two_columns(score: &str, interval: &str) -> String {
    format!("  {score:>6}  {interval:>14}")
}

fn score_cells(score: f64, [low, high]: [f64; 2]) -> String {
    two_columns(&format!("{score:.2}"), &format!("[{low:.1}, {high:.1}]"))
}

fn named_lines(header: String, rows: Vec<(&str, String)>) -> String {
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let line = |(name, cells): (&str, String)| format!("{name:width$}{}\n", cells.trim_end());
    [("", header)].into_iter().chain(rows).map(line).collect()
}

//! Validations as lines of `validation.jsonl` and of the log.

use std::io::Write;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use patois_corpus::write_atomically;
use patois_job::VALIDATION_FILE;
use patois_proto::trainer::Validation;

use crate::serve::log;

/// A row's time: Unix seconds, to the millisecond.
pub fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as f64 / 1000.0
}

pub fn encode(rows: &[Validation]) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    for row in rows {
        writeln!(lines, "{}", serde_json::to_string(row)?)?;
    }
    Ok(lines)
}

pub fn parse(lines: &[u8]) -> Result<Vec<Validation>> {
    Ok(serde_json::Deserializer::from_slice(lines).into_iter().collect::<Result<_, _>>()?)
}

/// Replaces the run's file.
pub fn publish(run: &Path, rows: &[Validation]) -> Result<()> {
    write_atomically(&run.join(VALIDATION_FILE), |to| Ok(to.write_all(&encode(rows)?)?))
}

pub fn describe(row: &Validation) -> String {
    let mut parts = Vec::new();
    for (metric, scores) in [("BLEU", row.bleu.zip(row.copy_bleu)), ("chrF", row.chrf.zip(row.copy_chrf))] {
        parts.extend(scores.map(|(model, copy)| format!("{metric} {model:.1} (copying {copy:.1})")));
    }
    let round_trip = row.round_trip_bleu.zip(row.criterion);
    parts.extend(round_trip.map(|(all, counted)| format!("round trip {all:.1}, of which {counted:.1} counts")));
    parts.push(format!("{:.0}% copied", 100.0 * row.copy_rate));
    parts.extend(row.wrong_language_rate.map(|rate| format!("{:.0}% in a wrong language", 100.0 * rate)));
    format!("{} to {}: {}", row.from, row.to, parts.join("; "))
}

pub fn raise_alarm(directions: &[Validation]) {
    let alarm = Validation::alarm(directions);
    if !alarm.is_empty() {
        log(format!("alarm: {alarm}. If that lasts, check each language's text, or add parallel text"));
    }
}

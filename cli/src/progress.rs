//! A job's progress on standard error: one live line on a terminal, and a plain line now and then elsewhere.

use std::io::IsTerminal;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use patois_agent::Update;
use patois_proto::{State, Status};
use terminal_size::terminal_size_of;

use crate::output::{note, quoted};

const FIRST_PLAIN_LINE: Duration = Duration::from_secs(1);
const PLAIN_INTERVAL: Duration = Duration::from_secs(10);
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Display {
    terminal: bool,
    /// On the terminal now.
    live: String,
    plain_due: Instant,
    /// The last stage whose training has had a plain line.
    plain_stage: Option<u32>,
}

impl Display {
    pub fn new() -> Self {
        let terminal = std::io::stderr().is_terminal() && std::env::var("TERM").as_deref() != Ok("dumb");
        Self { terminal, live: String::new(), plain_due: Instant::now() + FIRST_PLAIN_LINE, plain_stage: None }
    }

    pub fn update(&mut self, update: Update) {
        match update {
            Update::Status(status) => self.status(status),
            Update::Log(line) => self.log(line),
        }
    }

    pub fn status(&mut self, status: &Status) {
        let line = if status.state.has_ended() { String::new() } else { describe(status) };
        if self.terminal {
            if line != self.live {
                self.live = line;
                self.draw("");
            }
        } else if !line.is_empty() {
            let stage = status.progress.as_ref().map(|_| status.stage_number).or(self.plain_stage);
            if stage != self.plain_stage || Instant::now() >= self.plain_due {
                (self.plain_stage, self.plain_due) = (stage, Instant::now() + PLAIN_INTERVAL);
                self.log(&line);
            }
        }
    }

    pub fn log(&self, line: &str) {
        let line = format!("{line}\n");
        if self.terminal { self.draw(&line) } else { note(&line) }
    }

    fn draw(&self, above: &str) {
        // A line that wrapped could not be erased.
        let columns = terminal_size_of(std::io::stderr()).map_or(usize::MAX, |(width, _)| width.0.into());
        let live: String = self.live.chars().take(columns.saturating_sub(1)).collect();
        note(&format!("{ERASE_LINE}{above}{live}"));
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if !self.live.is_empty() {
            note(ERASE_LINE);
        }
    }
}

/// Where the job stands, in one line. The time left is the stage's.
pub fn describe(status: &Status) -> String {
    let mut parts = Vec::new();
    if !status.stage.is_empty() {
        parts.push(format!("[{}/{}] {}", status.stage_number, status.stages, status.stage));
    }
    if let Some(progress) = &status.progress {
        let left = humantime::format_duration(Duration::from_secs(progress.seconds_left.ceil() as u64));
        parts.push(format!("step {}/{}", progress.step, progress.steps));
        if status.state == State::Running && status.workers > 0 {
            parts.push(format!("{:.0} tokens/s", progress.tokens_per_second));
            parts.push(format!("loss {:.3}", progress.loss));
            parts.push(format!("{left} left"));
        }
    } else if status.tasks > 1 {
        parts.push(format!("task {}/{}", status.tasks_done, status.tasks));
    }
    parts.extend(status.reason.lines().next().map(String::from));
    if parts.is_empty() { status.state.to_string() } else { parts.join("  ") }
}

/// Turns any ending but `done` into the command's error.
pub fn ensure_done(status: &Status) -> Result<()> {
    let Status { state, stage, reason, .. } = status;
    let verb = if *state == State::Failed { "failed".into() } else { format!("was {state}") };
    let place = if stage.is_empty() { String::new() } else { format!(" in stage {stage}") };
    let reason = if reason.is_empty() { String::new() } else { format!(": {reason}") };
    ensure!(*state == State::Done, "the job {verb}{place}{reason}");
    Ok(())
}

pub fn suggest_translating(run: &Path, status: &Status) {
    if let ([from, to, ..], run) = (&status.languages[..], quoted(run)) {
        note(&format!("Done. To translate:\n  patois translate {run} --from {from} --to {to} < input > output\n"));
    }
}

//! One `patois-trainer` process.

use std::collections::VecDeque;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use patois_proto::trainer::{Command, Order, Report};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::ChildStdin;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::libtorch::trainer_command;

const TAIL_LINES: usize = 12;
const TAIL_WIDTH: usize = 400;
/// For a process that has closed its output to finish dying.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// The trainer exits when its input closes, so it cannot outlive this process, even after kill -9.
pub struct Child {
    process: tokio::process::Child,
    orders: ChildStdin,
    reports: mpsc::UnboundedReceiver<Report>,
    tail: Arc<Mutex<VecDeque<String>>>,
    errors: JoinHandle<()>,
}

impl Child {
    /// With `echo`, whatever it prints besides reports also goes to standard error.
    pub fn spawn(command: &Command, echo: bool) -> Result<Self> {
        Self::spawn_process(trainer_command(command)?, echo)
    }

    fn spawn_process(command: std::process::Command, echo: bool) -> Result<Self> {
        let mut process = tokio::process::Command::from(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Ctrl-C goes to the terminal's whole group, and would kill a trainer before it could save.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .context("cannot start patois-trainer")?;
        let pipes = (process.stdin.take(), process.stdout.take(), process.stderr.take());
        let (Some(orders), Some(output), Some(errors)) = pipes else { unreachable!("all three are piped") };
        let tail = Arc::new(Mutex::new(VecDeque::new()));
        let kept = tail.clone();
        let remember = move |line: &str| {
            if echo {
                eprintln!("trainer: {line}");
            }
            let mut tail = kept.lock().expect("no holder panics");
            tail.push_back(line.chars().take(TAIL_WIDTH).collect());
            if tail.len() > TAIL_LINES {
                tail.pop_front();
            }
        };
        let errors = tokio::spawn(each_line(errors, remember.clone()));
        let (sender, reports) = mpsc::unbounded_channel();
        // Libraries such as NCCL print to standard output too.
        tokio::spawn(each_line(output, move |line| match serde_json::from_str(line) {
            Ok(report) => drop(sender.send(report)),
            Err(_) => remember(line),
        }));
        Ok(Self { process, orders, reports, tail, errors })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    /// If the process is dead, [`Child::report`] will tell.
    pub async fn order(&mut self, order: &Order) {
        let line = serde_json::to_string(order).expect("an order is plain data") + "\n";
        let _ = self.orders.write_all(line.as_bytes()).await;
    }

    /// `None` when the process has died.
    pub async fn report(&mut self) -> Option<Report> {
        self.reports.recv().await
    }

    /// How it died, and the last that it printed.
    pub async fn autopsy(&mut self) -> String {
        let mut cause = match timeout(LAST_WORDS, self.process.wait()).await {
            Ok(Ok(status)) => format!("the trainer died ({status})"),
            _ => "the trainer closed its output".into(),
        };
        let _ = timeout(LAST_WORDS, &mut self.errors).await;
        for line in self.tail.lock().expect("no holder panics").iter() {
            cause = cause + "\n" + line;
        }
        cause
    }

    /// Returns when the process is gone.
    pub async fn kill(mut self) {
        let _ = self.process.kill().await;
    }
}

async fn each_line(pipe: impl AsyncRead + Unpin, mut each: impl FnMut(&str)) {
    let mut lines = BufReader::new(pipe).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        each(&String::from_utf8_lossy(&line));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_crash_is_told_with_its_last_lines_and_noise_is_no_report() {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", r#"read order; echo noise; echo '"stopped"'; seq 100 >&2; echo "got $order" >&2; exit 7"#]);
        let mut child = Child::spawn_process(shell, false).unwrap();
        child.order(&Order::Stop).await;
        assert_eq!(child.report().await, Some(Report::Stopped));
        assert_eq!(child.report().await, None);
        let cause = child.autopsy().await;
        assert!(
            cause.contains("exit status: 7") && cause.contains("100\n") && cause.contains("got \"stop\""),
            "{cause}"
        );
        assert_eq!(cause.lines().count(), 1 + TAIL_LINES);
    }
}

//! One `patois-trainer` process.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use patois_proto::trainer::{Command, Condition, Fault, Order, Report};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Interval, MissedTickBehavior, interval, timeout};

use crate::libtorch::trainer_command;

const TAIL_LINES: usize = 12;
const TAIL_WIDTH: usize = 400;
/// For a process that has closed its output to finish dying.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// A trainer has a pulse every second, from a thread that does nothing else.
const SILENT_SECONDS: u32 = 20;
const STARTING_SECONDS: u32 = 300;
const SIGKILL: i32 = 9;

/// The trainer has the kernel kill it when this process dies.
pub struct Child {
    process: tokio::process::Child,
    orders: mpsc::UnboundedSender<Order>,
    reports: mpsc::UnboundedReceiver<Report>,
    tail: Arc<Mutex<VecDeque<String>>>,
    errors: JoinHandle<()>,
    /// Silence is counted in these, so that time in which this process stood still too does not count.
    seconds: Interval,
    silent: u32,
    started: bool,
    condition: Condition,
    /// At its last pulse.
    oom_kills: Option<u64>,
}

impl Child {
    /// With `echo`, whatever it prints besides reports also goes to the log.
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
        let (Some(mut input), Some(output), Some(errors)) = pipes else { unreachable!("all three are piped") };
        let tail = Arc::new(Mutex::new(VecDeque::new()));
        let kept = tail.clone();
        let remember = move |line: &str| {
            if echo {
                tracing::info!("trainer: {line}");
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
        // A task of its own, since a frozen trainer's pipe fills up.
        let (orders, mut unsent) = mpsc::unbounded_channel::<Order>();
        tokio::spawn(async move {
            while let Some(order) = unsent.recv().await {
                let line = serde_json::to_string(&order).expect("an order is plain data") + "\n";
                let _ = input.write_all(line.as_bytes()).await;
            }
        });
        let mut seconds = interval(Duration::from_secs(1));
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (silent, started, condition, oom_kills) = (0, false, Condition::Starting, oom_kills());
        Ok(Self { process, orders, reports, tail, errors, seconds, silent, started, condition, oom_kills })
    }

    pub fn has_started(&self) -> bool {
        self.started
    }

    /// As it last reported.
    pub fn condition(&self) -> &Condition {
        &self.condition
    }

    pub fn is_gone(&self) -> bool {
        self.reports.is_closed()
    }

    /// If the process is dead, [`Child::report`] will tell.
    pub fn order(&self, order: Order) {
        // What it printed for an earlier assignment explains nothing of this one.
        if self.started && matches!(order, Order::Run(_)) {
            self.tail.lock().expect("no holder panics").clear();
        }
        let _ = self.orders.send(order);
    }

    /// Its death, and its silence, come as [`Report::Failed`]. Safe to cancel.
    pub async fn report(&mut self) -> Report {
        loop {
            tokio::select! {
                biased;
                report = self.reports.recv() => {
                    let Some(report) = report else { return self.autopsy().await };
                    (self.silent, self.started) = (0, true);
                    if let Report::Condition(condition) = &report {
                        self.condition = condition.clone();
                    }
                    match report {
                        Report::Pulse => self.oom_kills = oom_kills(),
                        report => return report,
                    }
                }
                _ = self.seconds.tick() => {
                    self.silent += 1;
                    let patience = if self.started { SILENT_SECONDS } else { STARTING_SECONDS };
                    if self.silent > patience {
                        let cause = format!("the trainer is frozen: it gave no sign of life for {patience} s");
                        return Report::Failed { cause, fault: Fault::Hang };
                    }
                }
            }
        }
    }

    /// How it died, and the last that it printed.
    async fn autopsy(&mut self) -> Report {
        let mut cause = match timeout(LAST_WORDS, self.process.wait()).await {
            Ok(Ok(status)) if status.signal() == Some(SIGKILL) && oom_kills() > self.oom_kills => {
                "the kernel killed the trainer, as the machine was out of memory".into()
            }
            Ok(Ok(status)) => format!("the trainer died ({status})"),
            _ => "the trainer closed its output".into(),
        };
        if !self.errors.is_finished() {
            let _ = timeout(LAST_WORDS, &mut self.errors).await;
        }
        for line in self.tail.lock().expect("no holder panics").iter() {
            cause = cause + "\n" + line;
        }
        Report::Failed { fault: Fault::of_crash(&cause), cause }
    }

    /// Returns when the process is gone, unless it is stuck in the kernel.
    pub async fn kill(mut self) {
        let _ = timeout(LAST_WORDS, self.process.kill()).await;
    }
}

/// Processes that this machine has killed for want of memory.
fn oom_kills() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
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
        child.order(Order::Abandon);
        assert_eq!(child.report().await, Report::Stopped);
        let Report::Failed { cause, fault: Fault::Crash } = child.report().await else { panic!("it crashed") };
        assert!(
            cause.contains("exit status: 7") && cause.contains("100\n") && cause.contains("got \"abandon\""),
            "{cause}"
        );
        assert_eq!(cause.lines().count(), 1 + TAIL_LINES);
    }
}

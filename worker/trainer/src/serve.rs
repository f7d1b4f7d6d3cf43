//! Takes the agent's orders, one assignment after another.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::{fmt, process, thread};

use anyhow::{Result, anyhow};
use patois_proto::trainer::{Device, Order, Report, Role};

use crate::device::Claimed;
use crate::stages::{self, Context, Outcome};

/// Marks an error that another attempt would meet again.
#[derive(Debug)]
pub struct Hopeless(pub String);

impl fmt::Display for Hopeless {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(to)
    }
}

/// A task is a function of its files, so only their storage can behave otherwise next time. A gang has peers too.
fn may_pass(error: &anyhow::Error, role: &Role) -> bool {
    match role {
        Role::Task { .. } => error.chain().any(|cause| cause.is::<std::io::Error>()),
        Role::Member(_) => !error.is::<Hopeless>(),
    }
}

pub fn report(report: &Report) {
    let line = serde_json::to_string(report).expect("a report is plain data");
    if writeln!(std::io::stdout(), "{line}").is_err() {
        leave();
    }
}

pub fn log(line: impl Into<String>) {
    report(&Report::Log { line: line.into() });
}

/// The agent is gone. Whatever is half written has no name yet, so nothing needs finishing.
fn leave() -> ! {
    process::exit(0)
}

pub fn serve(device: Device, host: &str) -> Result<()> {
    let device = Claimed::new(device)?;
    let (sender, assignments) = mpsc::channel();
    thread::spawn(move || {
        let mut stop = Arc::new(AtomicBool::new(false));
        for line in std::io::stdin().lines().map_while(Result::ok) {
            match serde_json::from_str(&line) {
                Ok(Order::Stop) => stop.store(true, Ordering::Relaxed),
                Ok(Order::Run(assignment)) => {
                    stop = Arc::default();
                    let _ = sender.send((assignment, stop.clone()));
                }
                Err(error) => {
                    let cause = format!("patois-trainer cannot read its order, so it is of another release: {error}");
                    report(&Report::Failed { cause, retry: false });
                }
            }
        }
        leave();
    });

    for (assignment, stop) in assignments {
        let context = Context { assignment: &assignment, device, host, stop: &stop };
        // tch reports a device's errors by panicking.
        let outcome = catch_unwind(AssertUnwindSafe(|| stages::run(&context))).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Err(anyhow!(
                "the trainer crashed: {}",
                message.and_then(|text| text.lines().next()).unwrap_or("no message")
            ))
        });
        report(&match outcome {
            Ok(Outcome::Done(output)) => Report::Done { output },
            Ok(Outcome::Stopped) => Report::Stopped,
            Err(error) => Report::Failed { cause: format!("{error:#}"), retry: may_pass(&error, &assignment.role) },
        });
    }
    Ok(())
}

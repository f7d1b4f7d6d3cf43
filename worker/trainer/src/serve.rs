//! Takes the agent's orders, one assignment after another.

use std::io::Write;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{process, thread};

use anyhow::Result;
use patois_job::Work;
use patois_proto::trainer::{Assignment, Condition, Device, Fault, Order, Report};

use crate::control::Control;
use crate::device::Claimed;
use crate::fault::{catching, fault_of};
use crate::stages::{self, Context, Outcome, State};
use crate::vigil::{Signs, Vigil};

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
    patois_kernels::shim::follow_parent();
    let device = Claimed::new(device)?;
    let (sender, assignments) = mpsc::channel();
    thread::spawn(move || take_orders(&sender));
    let watched = Arc::new(Mutex::new(None));
    let current = watched.clone();
    thread::spawn(move || keep_watch(&current));
    let watch = |control| *watched.lock().expect("no holder panics") = control;

    let mut state = None;
    report(&Report::Condition(Condition::Ready(None)));
    for (assignment, control) in assignments {
        watch(Some((control.clone(), Vigil::default())));
        let context = Context { assignment: &assignment, device, host, control: &control };
        let outcome = catching(|| stages::run(&context, &mut state));
        watch(None);
        report(&Report::Condition(Condition::Ready(state.as_ref().map(State::held))));
        report(&match outcome {
            Ok(Outcome::Done(output)) => Report::Done { output },
            Ok(Outcome::Stopped) => Report::Stopped,
            Err(error) => Report::Failed { cause: format!("{error:#}"), fault: fault_of(&error, &assignment.role) },
        });
    }
    Ok(())
}

fn take_orders(assignments: &mpsc::Sender<(Box<Assignment>, Arc<Control>)>) {
    let (mut control, mut trains) = (Arc::<Control>::default(), false);
    for line in std::io::stdin().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Order::Run(assignment)) => {
                (control, trains) = (Arc::default(), matches!(assignment.stage.work, Work::Train(_)));
                let _ = assignments.send((assignment, control.clone()));
            }
            Ok(Order::Stop { save }) => {
                control.stop(save);
                // Other gangs have no state to leave whole.
                if !trains {
                    control.lifeline.cut();
                }
            }
            Ok(Order::Abandon) => control.lifeline.cut(),
            Err(error) => {
                let cause = format!("patois-trainer cannot read its order, so it is of another release: {error}");
                report(&Report::Failed { cause, fault: Fault::Hopeless });
            }
        }
    }
    leave();
}

fn keep_watch(current: &Mutex<Option<(Arc<Control>, Vigil)>>) {
    loop {
        thread::sleep(Duration::from_secs(1));
        let mut current = current.lock().expect("no holder panics");
        report(&current.as_mut().and_then(|(control, vigil)| vigil.look(Signs::of(control))).unwrap_or(Report::Pulse));
    }
}

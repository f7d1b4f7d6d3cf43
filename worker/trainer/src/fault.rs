//! What is to blame for an assignment's error.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, bail};
use patois_corpus::Damaged;
use patois_kernels::collective::GroupFailure;
use patois_proto::trainer::{Fault, Role};

/// An error that names its own fault.
#[derive(Debug)]
pub struct Blamed(pub Fault, pub String);

impl fmt::Display for Blamed {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        self.1.fmt(to)
    }
}

/// tch reports a device's errors by panicking, with a C++ stack after the message.
pub fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        let message = message.unwrap_or("no message");
        let first_line = message.lines().flat_map(|line| line.split("\\n")).next().unwrap_or_default();
        bail!(Blamed(Fault::of_crash(message), format!("the trainer crashed: {first_line}")))
    })
}

pub fn fault_of(error: &anyhow::Error, role: &Role) -> Fault {
    let named = error.downcast_ref().map(|Blamed(fault, _)| fault.clone());
    let named = named.or_else(|| error.downcast_ref().map(|Damaged { path, .. }| Fault::Damaged(path.clone())));
    let named = named.or_else(|| error.is::<GroupFailure>().then_some(Fault::Group));
    named.or_else(|| Fault::of_storage(error.as_ref())).unwrap_or_else(|| {
        match Fault::of_crash(&format!("{error:#}")) {
            // A task is a function of its files.
            Fault::Crash if matches!(role, Role::Task { .. }) => Fault::Hopeless,
            fault => fault,
        }
    })
}

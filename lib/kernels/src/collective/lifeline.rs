//! A member's waiting for its group, as other threads see it and end it.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Marks every error that another member or a link may have caused.
#[derive(Debug)]
pub struct GroupFailure(pub String);

impl fmt::Display for GroupFailure {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(to)
    }
}

#[derive(Default)]
pub struct Lifeline {
    cut: AtomicBool,
    turns: AtomicU64,
    waited_micros: AtomicU64,
}

impl Lifeline {
    /// Every wait for the group fails from now on.
    pub fn cut(&self) {
        self.cut.store(true, Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.cut.load(Relaxed), "the group was abandoned");
        Ok(())
    }

    /// Rises when a wait begins and when it ends, so it is odd during one.
    pub fn turns(&self) -> u64 {
        self.turns.load(Relaxed)
    }

    /// In all the waits that have ended.
    pub fn waited(&self) -> Duration {
        Duration::from_micros(self.waited_micros.load(Relaxed))
    }

    pub fn waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        self.turns.fetch_add(1, Relaxed);
        let outcome = wait();
        self.turns.fetch_add(1, Relaxed);
        self.waited_micros.fetch_add(started.elapsed().as_micros() as u64, Relaxed);
        outcome
    }

    /// For a call that nothing can interrupt. If the line is cut, its thread is left behind with all that it holds.
    pub(super) fn aside<T: Send + 'static>(&self, call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        self.check()?;
        let (sender, outcome) = channel();
        std::thread::Builder::new().spawn(move || sender.send(call()).is_ok())?;
        loop {
            match outcome.recv_timeout(LOOK_EVERY) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => self.check()?,
                Err(RecvTimeoutError::Disconnected) => bail!("a call to the group panicked"),
            }
        }
    }
}

//! Ctrl-C, SIGTERM and Slurm's SIGUSR1, as one request to leave.

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Once one is made, these signals no longer end the process by themselves.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    warning: Signal,
}

impl Signals {
    pub fn new() -> std::io::Result<Self> {
        let [interrupt, terminate, warning] =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::user_defined1()].map(signal);
        Ok(Self { interrupt: interrupt?, terminate: terminate?, warning: warning? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            _ = self.warning.recv() => {}
        }
    }
}

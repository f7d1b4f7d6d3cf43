//! A trainer, as seen from outside: a child of a worker or of `patois train`.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::wait_for;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trainer(Pid);

impl Trainer {
    pub(crate) fn new(id: i32) -> Self {
        Self(Pid::from_raw(id).unwrap())
    }

    fn file(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.0)
    }

    /// The kernel's letter for each thread's state.
    fn states(&self) -> Vec<char> {
        let threads = fs::read_dir(self.file("task")).into_iter().flatten().flatten();
        let lines = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
        lines.filter_map(|line| line.rsplit_once(") ")?.1.chars().next()).collect()
    }

    /// A zombie counts as gone, since a container's first process may never reap it.
    pub fn is_alive(&self) -> bool {
        self.states().iter().any(|state| !"ZX".contains(*state))
    }

    /// Rank 0 alone writes the metrics.
    pub fn is_rank_0(&self) -> bool {
        let files = fs::read_dir(self.file("fd")).into_iter().flatten().flatten();
        files.filter_map(|file| fs::read_link(file.path()).ok()).any(|path| path.ends_with("metrics.jsonl"))
    }

    /// What `RLIMIT_DATA` bounds.
    pub fn data_bytes(&self) -> u64 {
        let status = fs::read_to_string(self.file("status")).unwrap();
        1024 * status.split_once("VmData:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap()
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        kill_process(self.0, signal).unwrap_or_else(|error| panic!("{self:?} has already ended: {error}"));
    }

    /// SIGSTOP. Returns when every thread stands still.
    #[track_caller]
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        wait_for("a trainer to stop", || self.states().iter().all(|&state| state == 'T').then_some(()));
    }

    #[track_caller]
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.await_exit();
    }

    #[track_caller]
    pub fn await_exit(&self) {
        wait_for("a trainer to exit", || (!self.is_alive()).then_some(()));
    }
}

//! Child processes that never outlive their test.

use std::fs::{self, File};
use std::process::{Child, Command};

use rustix::process::Pid;
pub use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Trainer, wait_for};

/// Killed when dropped. Its streams are files, so it never blocks on a test that is not reading.
pub struct Process {
    child: Child,
    streams: TempDir,
    name: String,
}

impl Process {
    pub fn spawn(mut command: Command, input: &[u8]) -> Self {
        let streams = tempfile::tempdir().unwrap();
        let stream = |name| streams.path().join(name);
        fs::write(stream("in"), input).unwrap();
        command.stdin(File::open(stream("in")).unwrap());
        command.stdout(File::create(stream("out")).unwrap()).stderr(File::create(stream("err")).unwrap());
        let name = format!("{command:?}");
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { child, streams, name }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} has already ended", self.name);
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// `kill -9`. Returns when it and its trainers are gone.
    #[track_caller]
    pub fn kill(&mut self) {
        let trainers = self.trainers();
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
        trainers.iter().for_each(Trainer::await_exit);
    }

    pub fn trainers(&self) -> Vec<Trainer> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).unwrap().flatten();
        let lists = threads.map(|thread| fs::read_to_string(thread.path().join("children")).unwrap_or_default());
        let children = String::from_iter(lists);
        children.split_whitespace().map(|id| Trainer::new(id.parse().unwrap())).filter(Trainer::is_alive).collect()
    }

    /// Of a worker that has one.
    #[track_caller]
    pub fn trainer(&self) -> Trainer {
        wait_for("a trainer", || self.trainers().pop())
    }

    /// What it has written so far.
    pub fn stdout(&self) -> String {
        self.stream("out")
    }

    pub fn stderr(&self) -> String {
        self.stream("err")
    }

    /// Waits for something that must happen while the process runs.
    #[track_caller]
    pub fn run_until(&mut self, what: &str, mut happened: impl FnMut(&Self) -> bool) {
        wait_for(what, || {
            assert!(self.is_running(), "{} ended before {what}", self.name);
            happened(self).then_some(())
        });
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let status = wait_for(&self.name, || self.child.try_wait().unwrap());
        Outcome { code: status.code(), stdout: self.stdout(), stderr: self.stderr(), name: self.name.clone() }
    }

    fn stream(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.streams.path().join(name)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("standard error of {}:\n{}", self.name, self.stderr());
        }
    }
}

pub struct Outcome {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    name: String,
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0, &[])
    }

    /// Asserts the exit status, and that standard error has each of the phrases and no panic.
    #[track_caller]
    pub fn exits(self, code: i32, phrases: &[&str]) -> Self {
        let Self { name, stdout, stderr, .. } = &self;
        assert_eq!(self.code, Some(code), "{name}\n{stdout}{stderr}");
        assert!(!stderr.contains("panicked"), "{name}\n{stderr}");
        for phrase in phrases {
            assert!(stderr.contains(phrase), "{name} did not say {phrase:?}:\n{stderr}");
        }
        self
    }

    /// Standard output, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{}: {error}\n{}", self.name, self.stdout))
    }
}

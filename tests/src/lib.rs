//! What the end-to-end tests share. They run the real binaries, which `make build` must have built.
//!
//! Arguments are one string, split at white space, and paths in them are relative to the [`Sandbox`].

mod cluster;
#[path = "../../coordinator/tests/etcd_server/mod.rs"]
mod etcd_server;
mod job;
mod namespace;
mod process;
mod run;
mod trainer;
mod undisturbed;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub use cluster::{Cluster, Server};
pub use etcd_server::{EtcdServer, free_addresses};
pub use job::{Generation, Job, Origin};
pub use namespace::{in_private_namespaces, system};
pub use process::{Outcome, Process, Signal};
pub use run::{Row, assert_close_weights, assert_each_step_once, batches, last_row, metrics, weight_bytes};
pub use trainer::Trainer;
pub use undisturbed::undisturbed;

/// The monolingual files of [`Sandbox::with_demo_data`].
pub const MONO: &str = "--mono std=mono.std --mono dia=mono.dia";
/// A model that takes milliseconds a step. Add `--steps`.
pub const TINY: &str = "--set model.width=32 --set model.layers=1 --set model.heads=2 --set train.tokens=300 --set train.checkpoint_steps=5";
/// A tiny job whose one training stage, with a pool of back-translations, outlasts any test. So no fault comes too late.
pub const ENDLESS: &str = "--mono std=mono.std --mono dia=mono.dia --steps 10000000 --recipe xlm \
    --set train.weights.mlm=0 --set model.width=32 --set model.layers=1 --set model.heads=2 --set train.tokens=300 \
    --set train.checkpoint_steps=50";
/// Add it to [`ENDLESS`]. Only a job that is stopped in good order then saves.
pub const UNSAVED: &str = "--set train.checkpoint_steps=100000000";
/// Leaves only rounding between runs with different numbers of workers.
pub const EXACT: &str = "--set model.dropout=0 --set train.precision=f32";
/// Only turns a hang into a failure; no test measures time.
const PATIENCE: Duration = Duration::from_secs(180);

/// A binary in the folder that this test was built into.
pub fn binary(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let path = test.ancestors().nth(2).unwrap().join(name);
    assert!(path.is_file(), "{} is missing: run `make build` first", path.display());
    path
}

/// Polls until there is a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        if let Some(value) = poll() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        // A poll may start a process, and must leave the cores to what it waits for.
        std::thread::sleep(Duration::from_millis(5) + 4 * asked.elapsed());
    }
}

/// A temporary folder in which commands run.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn empty() -> Self {
        Self(tempfile::Builder::new().prefix("patois-test-").tempdir().unwrap())
    }

    /// Holds `mono`, `train`, `valid` and `test`, each as `.std` and `.dia`.
    pub fn with_demo_data() -> Self {
        let sandbox = Self::empty();
        sandbox.run("demo-data . --sentences 400").ok();
        sandbox
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// The paths that a shell's pattern names, in order.
    pub fn glob(&self, pattern: &str) -> Vec<PathBuf> {
        let root = glob::Pattern::escape(self.0.path().to_str().unwrap());
        glob::glob(&format!("{root}/{pattern}")).unwrap().flatten().collect()
    }

    /// `patois`, not yet started.
    pub fn command(&self, arguments: &str) -> Command {
        self.command_under(&[], arguments)
    }

    /// `patois` as the last argument of a program that turns into it, such as `prlimit`.
    pub fn command_under(&self, wrapper: &[&str], arguments: &str) -> Command {
        let mut command = self.program("env");
        command.args(wrapper).arg(binary("patois")).args(arguments.split_whitespace());
        command
    }

    /// Any program, in this folder and with the variables that `patois` gets.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).env_remove("PATOIS_COORDINATOR");
        command.env_remove("PATOIS_CREDENTIALS").env_remove("PATOIS_LOG_FORMAT");
        // Without keys, an S3 client would ask the cloud's metadata service for some.
        command.env("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1");
        command.env("XDG_CACHE_HOME", self.path("cache"));
        // Tests run side by side on few cores, where spinning threads would starve each other.
        command.env("OMP_WAIT_POLICY", "passive");
        command
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        Process::spawn(self.command(arguments), b"")
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.run_with_input(arguments, "")
    }

    pub fn run_with_input(&self, arguments: &str, input: impl AsRef<[u8]>) -> Outcome {
        Process::spawn(self.command(arguments), input.as_ref()).wait()
    }

    /// Trains a tiny model for 20 steps a stage, and gives the run's folder.
    #[track_caller]
    pub fn train(&self, out: &str, arguments: &str) -> PathBuf {
        self.run(&format!("train --out {out} --steps 20 {TINY} {arguments}")).ok();
        self.path(out)
    }
}

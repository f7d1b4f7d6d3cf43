//! `ops/slurm/train.sbatch` with a real etcd, coordinator and worker, and stand-ins for Slurm's three commands.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use patois_tests::{
    ENDLESS, Job, MONO, Origin, Process, Sandbox, Signal, TINY, UNSAVED, assert_each_step_once, binary, wait_for,
};
use rustix::process::{Pid, kill_process_group};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ops/slurm/train.sbatch");
const STAND_INS: [(&str, &str); 3] = [
    ("srun", r#"until [ "$1" = bash ]; do shift; done; exec "$@""#),
    ("scontrol", r#"if [ "$1" = show ]; then echo NodeAddr=127.0.0.1; else echo "$@" >>requests; fi"#),
    ("squeue", "cat state"),
];
/// A shell would make much of these names.
const JOB: &str = "my job; $(touch executed).toml";
const WORK: &str = "-my work's `touch executed`";

struct Slurm {
    sandbox: Sandbox,
    port: u16,
}

/// Kills what a script that failed has left.
struct Allocation(Pid);

impl Drop for Allocation {
    fn drop(&mut self) {
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}

impl Slurm {
    /// Tests that run side by side have different `lane`s, from 0 to 3.
    fn new(lane: u16, job: &str) -> Self {
        let sandbox = Sandbox::with_demo_data();
        for (name, body) in STAND_INS {
            sandbox.write(&format!("bin/{name}"), format!("#!/bin/sh\n{body}\n"));
            fs::set_permissions(sandbox.path("bin").join(name), Permissions::from_mode(0o755)).unwrap();
        }
        sandbox.write(JOB, sandbox.run(&format!("init {job}")).ok().stdout);
        sandbox.write("state", "RUNNING");
        sandbox.write("requests", "");
        // Below the ports that the kernel hands out to other tests.
        let first = 10_000 + (std::process::id() % 1000) as u16 * 16 + lane * 4;
        let is_free = |first: &u16| (*first..first + 4).all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok());
        Self { sandbox, port: (first..).step_by(16).find(is_free).unwrap() }
    }

    fn allocate(&self, id: u32) -> (Process, Allocation) {
        let mut command = Command::new(SCRIPT);
        command.args([JOB, WORK]).current_dir(self.sandbox.path("")).process_group(0);
        command.env("PATH", format!("{}:{}", self.sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
        command.env("PATOIS_PROGRAM", binary("patois")).env("XDG_CACHE_HOME", self.sandbox.path("cache"));
        command.env("SLURM_JOB_ID", id.to_string()).env("PATOIS_PORT", self.port.to_string());
        command.envs([("SLURM_JOB_NUM_NODES", "1"), ("SLURMD_NODENAME", "node1")]);
        command.envs([("PATOIS_DEVICES", "cpu:1"), ("OMP_WAIT_POLICY", "passive")]);
        let script = Process::spawn(command, b"");
        let group = Allocation(Pid::from_raw(script.id() as i32).unwrap());
        (script, group)
    }

    fn work(&self, name: &str) -> PathBuf {
        self.sandbox.path(WORK).join(name)
    }

    fn job(&self) -> Job {
        Job::local(wait_for("the job", || Some(fs::read_dir(self.work("storage/runs")).ok()?.next()?.ok()?.path())))
    }
}

#[test]
fn a_job_that_is_warned_is_requeued_and_loses_no_step_but_a_cancelled_one_is_not_requeued() {
    let slurm = Slurm::new(0, &format!("{ENDLESS} {UNSAVED}"));
    let (mut script, _first) = slurm.allocate(7);
    let job = slurm.job();
    let first = job.await_steps(1);
    slurm.allocate(8).0.wait().exits(1, &["Slurm job 7 is using"]);
    script.signal(Signal::USR1);
    script.wait().ok();
    assert_eq!(slurm.sandbox.read("requests"), "requeue 7\n");
    let reached = job.step();

    let (mut script, _second) = slurm.allocate(7);
    let second = job.await_successor(first, 1);
    assert_eq!((second.origin, second.step), (Origin::Checkpoint, reached));
    slurm.sandbox.write("state", "COMPLETING");
    script.signal(Signal::TERM);
    script.wait().exits(1, &["saving and stopping"]);
    assert_eq!(slurm.sandbox.read("requests"), "requeue 7\n");
    job.assert_undisturbed();
}

#[test]
fn a_finished_job_leaves_its_model_and_no_credentials() {
    let slurm = Slurm::new(1, &format!("{MONO} {TINY} --steps 10"));
    let (script, _allocation) = slurm.allocate(7);
    script.wait().exits(0, &["listening on https://127.0.0.1"]);
    assert_each_step_once(&slurm.work("run"), 10);
    assert!(slurm.work("run/model/weights.safetensors").is_file());
    assert!(!slurm.work("slurm-credentials").exists() && !slurm.sandbox.path("executed").exists());
    assert_eq!(slurm.sandbox.read("requests"), "");
    slurm.allocate(8).0.wait().exits(1, &["run is there already"]);
}

#[test]
fn a_job_that_is_refused_fails_and_is_not_requeued() {
    let slurm = Slurm::new(2, &format!("{MONO} {TINY} --steps 10"));
    fs::remove_file(slurm.sandbox.path("mono.dia")).unwrap();
    let (script, _allocation) = slurm.allocate(7);
    script.wait().exits(1, &["mono.dia"]);
    assert_eq!(slurm.sandbox.read("requests"), "");
}

//! Coordinators over a real etcd, with workers and clients as separate processes.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::{Deref, DerefMut};

use serde_json::Value;

use crate::{ENDLESS, EtcdServer, Job, Outcome, Process, Sandbox, free_addresses, wait_for};

/// Its storage is the sandbox's `root`.
pub struct Cluster {
    pub sandbox: Sandbox,
    pub etcd: Vec<EtcdServer>,
    /// Of two coordinators. Clients and workers know both.
    pub listen: [String; 2],
}

/// A coordinator or a worker.
pub struct Server {
    pub process: Process,
    pub http: String,
}

impl Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Server {
    /// The sum of the series that start so.
    pub fn metric(&self, series: &str) -> f64 {
        let (mut stream, mut page) = (TcpStream::connect(&self.http).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut page).unwrap();
        let lines = page.lines().filter(|line| line.starts_with(series));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    #[track_caller]
    pub fn await_metric(&self, series: &str, value: f64) {
        wait_for(&format!("{series} to be {value}"), || (self.metric(series) == value).then_some(()));
    }

    /// Waits until this coordinator has committed so many more.
    #[track_caller]
    pub fn await_checkpoints(&self, more: u32) {
        let committed = || self.metric("patois_checkpoints_total");
        let wanted = committed() + f64::from(more);
        wait_for("checkpoints", || (committed() >= wanted).then_some(()));
    }
}

impl Cluster {
    /// With an etcd of one member.
    pub fn start() -> Self {
        Self::over(vec![EtcdServer::start()])
    }

    pub fn over(etcd: Vec<EtcdServer>) -> Self {
        Self { etcd, sandbox: Sandbox::with_demo_data(), listen: free_addresses() }
    }

    fn serve(&self, wrapper: &[&str], arguments: &str, host: &str, ready: &str) -> Server {
        let command = self.sandbox.command_under(wrapper, &format!("{arguments} --http {host}:0"));
        let mut process = Process::spawn(command, b"");
        process.run_until(ready, |process| process.stderr().contains(ready));
        let http = process.stderr().split_once("metrics at http://").unwrap().1.split('/').next().unwrap().into();
        Server { process, http }
    }

    pub fn coordinator(&self, index: usize) -> Server {
        let etcd = Vec::from_iter(self.etcd.iter().map(|member| member.url.as_str())).join(",");
        let arguments = format!("coordinator --etcd {etcd} --listen {} --root root", self.listen[index]);
        self.serve(&[], &arguments, "127.0.0.1", "listening on")
    }

    /// With one trainer. Returns when it has joined.
    pub fn worker(&self, name: &str) -> Server {
        self.worker_at(&[], "127.0.0.1", name)
    }

    /// For `wrapper`, see [`Sandbox::command_under`].
    pub fn worker_at(&self, wrapper: &[&str], host: &str, name: &str) -> Server {
        let arguments = self.addressed(&format!("worker --devices cpu:1 --name {name} --advertise {host}"));
        let mut worker = self.serve(wrapper, &arguments, host, "joined");
        worker.run_until("its trainer", |process| !process.trainers().is_empty());
        worker
    }

    fn addressed(&self, arguments: &str) -> String {
        format!("{arguments} --coordinator http://{},http://{}", self.listen[0], self.listen[1])
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        self.sandbox.spawn(&self.addressed(arguments))
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.spawn(arguments).wait()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} --json")).ok().json()
    }

    /// Takes `train`'s flags, by way of a job file.
    #[track_caller]
    pub fn submit(&self, arguments: &str) -> Job {
        self.sandbox.write("job.toml", self.sandbox.run(&format!("init {arguments}")).ok().stdout);
        let id = self.run("submit job.toml").ok().stdout.trim().to_owned();
        Job { folder: self.sandbox.path(format!("root/runs/{id}")), id }
    }

    #[track_caller]
    pub fn submit_endless(&self, arguments: &str) -> Job {
        self.submit(&format!("{ENDLESS} {arguments}"))
    }

    #[track_caller]
    pub fn status(&self, job: &Job) -> Value {
        self.json(&format!("status {job}"))
    }

    /// Waits for the state, with a reason that has the phrase.
    #[track_caller]
    pub fn await_state(&self, job: &Job, state: &str, phrase: &str) -> Value {
        wait_for(&format!("the job to be {state} with {phrase:?}"), || {
            let status = self.status(job);
            assert!(status["state"] != "failed" || state == "failed", "{status}");
            (status["state"] == state && status["reason"].as_str()?.contains(phrase)).then_some(status)
        })
    }

    /// Waits until `patois workers` lists the worker in this state, and gives its entry.
    #[track_caller]
    pub fn await_worker(&self, name: &str, state: &str) -> Value {
        let is_it = |worker: &&Value| worker["name"] == name && worker["state"] == state;
        wait_for(&format!("{name} to be {state}"), || self.json("workers").as_array()?.iter().find(is_it).cloned())
    }

    /// The (step, generation) of each checkpoint on storage, rising.
    #[track_caller]
    pub fn checkpoints(&self, job: &Job) -> Vec<(u64, u64)> {
        let listed = self.json(&format!("checkpoints {job}"));
        let key = |entry: &Value| (entry["step"].as_u64().unwrap(), entry["generation"].as_u64().unwrap());
        let mut checkpoints = Vec::from_iter(listed.as_array().unwrap().iter().map(key));
        checkpoints.sort_unstable();
        checkpoints
    }

    /// Ends a job of [`ENDLESS`], and checks its steps against an undisturbed run.
    #[track_caller]
    pub fn conclude(&self, job: &Job) {
        assert_eq!(self.json(&format!("cancel {job}"))["state"], "cancelled");
        job.assert_undisturbed();
    }
}

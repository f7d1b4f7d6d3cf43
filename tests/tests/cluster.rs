//! A coordinator over a real etcd, with workers and clients as separate processes.

#[path = "../../coordinator/tests/etcd_server/mod.rs"]
mod etcd_server;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use etcd_server::{EtcdServer, free_addresses};
use patois_tests::*;
use serde_json::Value;

/// Enough to be in the middle of training when a test strikes.
const LONG: u64 = 150;

struct Cluster {
    sandbox: Sandbox,
    etcd: EtcdServer,
    /// Of two coordinators. Clients and workers know both.
    listen: [String; 2],
}

struct Server {
    process: Process,
    http: String,
}

impl Server {
    /// The sum of the series that start so.
    fn metric(&self, series: &str) -> f64 {
        let (mut stream, mut page) = (TcpStream::connect(&self.http).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut page).unwrap();
        let lines = page.lines().filter(|line| line.starts_with(series));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    #[track_caller]
    fn await_metric(&self, series: &str, least: f64) {
        wait_for(series, || (self.metric(series) >= least).then_some(()));
    }

    fn trainers(&self) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        let lists =
            threads.map(|thread| fs::read_to_string(thread.unwrap().path().join("children")).unwrap_or_default());
        lists.collect::<String>().split_whitespace().map(String::from).collect()
    }
}

impl Cluster {
    fn new() -> Self {
        Self { etcd: EtcdServer::start(), sandbox: Sandbox::with_demo_data(), listen: free_addresses() }
    }

    fn serve(&self, arguments: &str, ready: &str) -> Server {
        let mut process = self.sandbox.spawn(&format!("{arguments} --http 127.0.0.1:0"));
        process.run_until(ready, |process| process.stderr().contains(ready));
        let http = process.stderr().split_once("metrics at http://").unwrap().1.split('/').next().unwrap().into();
        Server { process, http }
    }

    fn coordinator(&self, index: usize) -> Server {
        let arguments = format!("coordinator --etcd {} --listen {} --root root", self.etcd.url, self.listen[index]);
        self.serve(&arguments, "listening on")
    }

    fn worker(&self, trainers: usize) -> Server {
        self.serve(&self.addressed(&format!("worker --devices cpu:{trainers}")), "joined")
    }

    fn addressed(&self, arguments: &str) -> String {
        format!("{arguments} --coordinator http://{},http://{}", self.listen[0], self.listen[1])
    }

    fn run(&self, arguments: &str) -> Outcome {
        self.sandbox.run(&self.addressed(arguments))
    }

    fn submit(&self, steps: u64, arguments: &str) -> String {
        let job = self.sandbox.run(&format!("init {MONO} {TINY} --steps {steps} {arguments}")).ok();
        self.sandbox.write("job.toml", job.stdout);
        self.run("submit job.toml").ok().stdout.trim().into()
    }

    fn status(&self, id: &str) -> Value {
        self.run(&format!("status {id} --json")).ok().json()
    }

    /// Waits for the job, downloads it, and checks that it took the steps of an undisturbed run.
    #[track_caller]
    fn finish(&self, id: &str, steps: u64) {
        self.run(&format!("wait {id}")).ok();
        self.run(&format!("download {id} run")).ok();
        assert_each_step_once(&self.sandbox.path("run"), steps);
        self.sandbox.run(&format!("train {MONO} {TINY} --steps {steps} --out calm")).ok();
        assert_eq!(batches(&self.sandbox.path("run")), batches(&self.sandbox.path("calm")));
    }

    /// The step at which each gang started.
    fn starts(&self, id: &str) -> Vec<u64> {
        let log = self.run(&format!("logs {id}")).ok().stdout;
        log.split("starts at step ").skip(1).map(|rest| rest.split(' ').next().unwrap().parse().unwrap()).collect()
    }
}

/// A zombie counts as gone, since a container's first process may never reap it.
fn await_exit(process: &str) {
    let alive = || fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    wait_for("a trainer to follow its worker", || (!alive()).then_some(()));
}

#[test]
fn a_job_goes_from_submit_to_translate() {
    let cluster = Cluster::new();
    let coordinator = cluster.coordinator(0);
    let id = cluster.submit(20, "--workers 2");
    let status = cluster.status(&id);
    assert_eq!(status["state"], "queued");
    assert!(status["reason"].as_str().unwrap().contains("no worker"), "{status}");
    cluster.run(&format!("download {id} run")).exits(1, &["queued"]);
    cluster.run("status nothing").exits(1, &["no job nothing"]);
    let follower = cluster.sandbox.spawn(&cluster.addressed(&format!("logs -f {id}")));

    let first = cluster.worker(1);
    wait_for("the gang to wait", || cluster.status(&id)["reason"].as_str()?.contains("needs 2").then_some(()));
    let _second = cluster.worker(1);
    cluster.finish(&id, 20);
    let status = cluster.status(&id);
    assert_eq!((&status["state"], &status["step"], &status["workers"]), (&"done".into(), &20.into(), &2.into()));
    let rows = metrics(&cluster.sandbox.path("run"));
    assert!(rows.iter().all(|row| row.workers == 2));

    let log = follower.wait().ok().stdout;
    assert!(log.ends_with(" done\n"), "{log}");
    assert_eq!(log, cluster.sandbox.read("run/job.log"));
    assert!(cluster.sandbox.path("run/resolved.json").is_file());
    cluster.run(&format!("download {id} run")).exits(1, &["not empty"]);
    let source = cluster.sandbox.read("test.dia").lines().take(3).collect::<Vec<_>>().join("\n");
    assert_eq!(
        cluster.sandbox.run_with_input("translate run --from dia --to std", source).ok().stdout.lines().count(),
        3
    );

    assert_eq!(coordinator.metric(&format!("patois_steps_total{{run=\"{id}\"}}")), rows.len() as f64);
    assert_eq!(first.metric("patois_worker_steps_total"), rows.len() as f64);
    assert_eq!(coordinator.metric("patois_jobs{state=\"done\"}"), 1.0);
    assert_eq!(coordinator.metric("patois_workers"), 2.0);
    for series in ["patois_tokens_total{objective=\"back_translate\"", "patois_loss", "patois_checkpoints_total"] {
        assert!(coordinator.metric(series) > 0.0, "{series}");
    }

    assert_eq!(cluster.submit(20, "--workers 2"), id);
    assert_eq!(cluster.run("jobs --json").ok().json(), Value::Array(vec![status]));
    assert_eq!(fs::read_dir(cluster.sandbox.path("root/uploads")).unwrap().count(), 2);
    let same_work = cluster.submit(20, "--workers 1");
    cluster.run(&format!("wait {same_work}")).ok();
    cluster.run(&format!("download {same_work} reused")).ok();
    assert_eq!(cluster.starts(&same_work), [0; 0]);
    assert_eq!(weight_bytes(&cluster.sandbox.path("reused")), weight_bytes(&cluster.sandbox.path("run")));
}

#[test]
fn text_that_the_root_holds_prepared_is_not_uploaded() {
    let cluster = Cluster::new();
    cluster.sandbox.run(&format!("corpus prepare {MONO} --out root")).ok();
    let _servers = (cluster.coordinator(0), cluster.worker(1));
    let id = cluster.submit(20, "--valid std=valid.std,dia=valid.dia");
    cluster.finish(&id, 20);
    assert!(cluster.sandbox.read("run/job.log").contains("encode: already done"));
    let uploads = || fs::read_dir(cluster.sandbox.path("root/uploads")).unwrap().count();
    assert_eq!(uploads(), 2, "only the validation text is read again");

    let cleaned_otherwise = cluster.submit(20, "--set data.max_words=100");
    assert_eq!(uploads(), 4);
    cluster.run(&format!("wait {cleaned_otherwise}")).ok();
}

#[test]
fn a_job_outlives_its_workers() {
    let cluster = Cluster::new();
    let coordinator = cluster.coordinator(0);
    let [mut killed, mut stopped, _survivor] = [(); 3].map(|()| cluster.worker(1));
    let id = cluster.submit(LONG, "");
    coordinator.await_metric("patois_checkpoints_total", 2.0);
    let orphans = killed.trainers();
    assert_eq!(orphans.len(), 1);
    killed.process.signal(Signal::KILL);
    await_exit(&orphans[0]);
    coordinator.await_metric("patois_restarts_total", 1.0);
    coordinator.await_metric("patois_checkpoints_total", coordinator.metric("patois_checkpoints_total") + 2.0);
    stopped.process.signal(Signal::TERM);
    stopped.process.wait().ok();

    cluster.finish(&id, LONG);
    assert_eq!(cluster.status(&id)["restarts"], 1);
    let mut sizes = Vec::from_iter(metrics(&cluster.sandbox.path("run")).iter().map(|row| row.workers));
    sizes.dedup();
    assert_eq!(sizes, [3, 2, 1]);
}

#[test]
fn a_job_outlives_its_coordinators_and_even_etcd() {
    let mut cluster = Cluster::new();
    let mut first = cluster.coordinator(0);
    let _worker = cluster.worker(2);
    let mut standby = cluster.coordinator(1);
    let id = cluster.submit(LONG, "");
    let mut waiter = cluster.sandbox.spawn(&cluster.addressed(&format!("wait {id}")));
    first.await_metric("patois_checkpoints_total", 2.0);
    assert_eq!(standby.metric("patois_leader"), 0.0);
    first.process.signal(Signal::KILL);
    standby.await_metric("patois_checkpoints_total", 2.0);
    assert!(waiter.is_running(), "`wait` did not ride out the election");
    drop(waiter);

    standby.process.signal(Signal::KILL);
    standby.process.wait();
    cluster.etcd = EtcdServer::start();
    let _restarted = cluster.coordinator(0);
    assert_eq!(cluster.submit(LONG, ""), id);
    cluster.finish(&id, LONG);
    let starts = cluster.starts(&id);
    assert!(starts[1] >= 10 && starts[2] >= starts[1] + 10, "{starts:?}");
}

#[test]
fn a_cancelled_job_frees_its_trainers_and_resumes_when_submitted_again() {
    let cluster = Cluster::new();
    let coordinator = cluster.coordinator(0);
    let _worker = cluster.worker(1);
    let id = cluster.submit(1_000_000, "");
    coordinator.await_metric("patois_checkpoints_total", 4.0);
    assert_eq!(cluster.status(&id)["state"], "running");
    cluster.run(&format!("cancel {id}")).ok();
    cluster.run(&format!("wait {id}")).exits(1, &["cancelled"]);
    coordinator.await_metric("patois_trainers{state=\"idle\"}", 1.0);

    let committed = coordinator.metric("patois_checkpoints_total");
    assert_eq!(cluster.submit(1_000_000, ""), id);
    coordinator.await_metric("patois_checkpoints_total", committed + 1.0);
    assert_eq!(cluster.starts(&id), [0, 5 * committed as u64]);
}

#[test]
fn servers_and_clients_refuse_what_they_cannot_do() {
    let sandbox = Sandbox::empty();
    let [unused] = free_addresses();
    sandbox.run(&format!("jobs --coordinator {unused}")).exits(1, &[&unused, "patois coordinator"]);
    let coordinator = format!("coordinator --etcd http://{unused}");
    sandbox.run(&format!("{coordinator} --listen 0.0.0.0:0 --root root")).exits(1, &["loopback", "TLS", "tunnel"]);
    assert!(!sandbox.path("root").exists());
    sandbox.run(&format!("worker --coordinator {unused} --devices 999")).exits(1, &["no GPU 999"]);
}

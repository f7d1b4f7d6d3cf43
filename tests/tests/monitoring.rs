//! The files in `ops/prometheus` and `ops/grafana`, against a real Prometheus and a cluster with credentials.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;

use patois_tests::*;
use serde_json::Value;

fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(shipped(path)).unwrap()
}

fn program(variable: &str, name: &str) -> Command {
    Command::new(std::env::var_os(variable).unwrap_or(name.into()))
}

#[track_caller]
fn promtool(arguments: &str, input: &str) {
    let mut command = program("PATOIS_PROMTOOL", "promtool");
    command.args(arguments.split(' ')).current_dir(shipped("ops/prometheus"));
    Process::spawn(command, input.as_bytes()).wait().ok();
}

fn get(address: &str, path: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
    stream.read_to_string(&mut answer).ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    assert!(!head.starts_with("HTTP/1.0 4"), "{path}: {answer}");
    head.starts_with("HTTP/1.0 200").then(|| body.into())
}

fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

struct Prometheus {
    _process: Process,
    address: String,
    started: f64,
}

impl Prometheus {
    /// With the shipped configuration, but for its addresses, paths and intervals.
    fn start(sandbox: &Sandbox, address: String, coordinators: [&str; 2]) -> Self {
        let config = read("ops/prometheus/prometheus.yml")
            .replace("coordinator-1:7701", coordinators[0])
            .replace("coordinator-2:7701", coordinators[1])
            .replace("/etc/patois", "keys")
            .replace("scrape_interval: 10s", "scrape_interval: 500ms\n  scrape_timeout: 500ms")
            .replace("refresh_interval: 10s", "refresh_interval: 1s");
        sandbox.write("prometheus.yml", config);
        sandbox.write("rules.yml", read("ops/prometheus/rules.yml"));
        let mut command = program("PATOIS_PROMETHEUS", "prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address", &address]);
        command.current_dir(sandbox.path(""));
        Self { _process: Process::spawn(command, b""), address, started: now() }
    }

    fn ask(&self, call: &str, query: &str) -> Vec<Value> {
        let query = String::from_iter(query.bytes().map(|byte| format!("%{byte:02X}")));
        let body = wait_for("Prometheus", || get(&self.address, &format!("/api/v1/{call}query={query}")));
        serde_json::from_str::<Value>(&body).unwrap()["data"]["result"].as_array().unwrap().clone()
    }

    fn value(&self, query: &str) -> Option<f64> {
        self.ask("query?", query).first()?["value"][1].as_str()?.parse().ok()
    }

    #[track_caller]
    fn await_true(&self, query: &str) -> f64 {
        wait_for(query, || self.value(query))
    }

    /// Whether a graph of it would show anything.
    fn has_data(&self, query: &str) -> bool {
        let series = self.ask(&format!("query_range?start={}&end={}&step=0.5&", self.started, now()), query);
        let mut points = series.iter().flat_map(|series| series["values"].as_array().unwrap());
        points.any(|point| point[1].as_str().unwrap().parse().is_ok_and(f64::is_finite))
    }

    /// The names, types and help of the series that a target serves over TLS.
    fn page_of(&self, instance: &str) -> String {
        let metadata = get(&self.address, "/api/v1/metadata").unwrap();
        let (metadata, mut page) = (serde_json::from_str::<Value>(&metadata).unwrap(), String::new());
        let series =
            self.ask("query?", &format!(r#"count by (__name__) ({{__name__=~"patois.*", instance="{instance}"}})"#));
        for name in series.iter().map(|series| series["metric"]["__name__"].as_str().unwrap()) {
            let [help, kind] = ["help", "type"].map(|key| metadata["data"][name][0][key].as_str().unwrap());
            page += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} 0\n");
        }
        page
    }
}

/// Every query of both dashboards, with Grafana's own variables filled in.
fn dashboard_queries() -> Vec<String> {
    let mut queries = Vec::new();
    for name in ["cluster", "job"] {
        let board: Value = serde_json::from_str(&read(&format!("ops/grafana/dashboards/{name}.json"))).unwrap();
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let targets = list(&board["panels"]).into_iter().flat_map(|panel| list(&panel["targets"]));
        queries.extend(targets.map(|target| target["expr"].as_str().unwrap().to_owned()));
        let labels_of = |variable: &Value| {
            let (series, label) = variable["query"].as_str()?.strip_prefix("label_values(")?.split_once(", ")?;
            Some(format!(r#"{series}{{{}="$run"}}"#, label.strip_suffix(')')?))
        };
        queries.extend(list(&board["templating"]["list"]).iter().filter_map(labels_of));
    }
    queries.iter().map(|query| query.replace("$__rate_interval", "10s").replace("$__range", "1h")).collect()
}

/// The names of the series in a text.
fn series_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("patois_")).collect()
}

#[test]
fn the_alerts_fire_when_they_should_and_each_has_a_test_and_a_runbook() {
    promtool("test rules rules.test.yml", "");
    let [rules, tests, runbook] =
        ["ops/prometheus/rules.yml", "ops/prometheus/rules.test.yml", "docs/runbook.md"].map(read);
    let alerts = Vec::from_iter(rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")));
    assert_eq!(alerts.len(), 10);
    for alert in alerts {
        assert!(tests.contains(&format!("alertname=\"{alert}\"")), "{alert}");
        assert!(runbook.contains(&format!("## {alert}\n")), "{alert}");
        assert!(rules.contains(&format!("runbook.md#{}\n", alert.to_lowercase())), "{alert}");
    }
}

#[test]
fn prometheus_follows_jobs_through_a_fault_and_a_failover_and_fills_both_dashboards() {
    let (sandbox, etcd) = (Sandbox::with_demo_data(), EtcdServer::start());
    let [first, second, first_http, second_http, own] = free_addresses();
    sandbox.run("credentials keys").ok();
    let serve = |arguments: String, role: &str, ready: &str| {
        let mut server = sandbox.spawn(&format!("{arguments} --credentials keys/{role}.json"));
        server.run_until(ready, |server| server.stderr().contains(ready));
        server
    };
    let coordinator = |listen, http, ready| {
        serve(
            format!("coordinator --etcd {} --root root --listen {listen} --http {http}", etcd.url),
            "coordinator",
            ready,
        )
    };
    let mut leader = coordinator(&first, &first_http, "leading");
    let _standby = coordinator(&second, &second_http, "listening");
    let cluster = format!("--coordinator {first},{second}");
    let worker =
        |name| serve(format!("worker {cluster} --devices cpu:1 --name {name} --http 127.0.0.1:0"), "worker", "joined");
    let workers = [worker("a"), worker("b")];
    let user = |arguments: &str| {
        sandbox.run(&format!("{arguments} {cluster} --credentials keys/submitter.json")).ok().stdout.trim().to_owned()
    };
    let prometheus = Prometheus::start(&sandbox, own, [&first_http, &second_http]);
    prometheus.await_true("count(up == 1) == 4");
    prometheus.await_true(r#"count(patois_worker_connected{worker=~"a|b"} == 1) == 2"#);
    assert_eq!(prometheus.value("sum(patois_cluster_restarts_total) + sum(patois_cluster_steps_total)"), Some(0.0));

    // Its last scores come a moment before its end, and must still be seen.
    let short = user(&format!("submit {MONO} {TINY} --steps 20 --min-workers 2 --valid std=valid.std,dia=valid.dia"));
    user(&format!("wait {short}"));
    prometheus.await_true(&format!(r#"patois_job_state{{run="{short}", state="done"}} == 1"#));
    let rows = metrics(&sandbox.path(format!("root/runs/{short}")));
    let of_short =
        |function, series| prometheus.value(&format!(r#"{function}(last_over_time({series}{{run="{short}"}}[1h]))"#));
    assert_eq!(of_short("sum", "patois_steps_total"), Some(rows.len() as f64));
    assert_eq!(of_short("sum", "patois_tokens_total"), Some(rows.iter().map(|row| row.tokens as f64).sum()));
    assert_eq!(of_short("sum", "patois_loss"), Some(rows[rows.len() - 1].loss));
    assert_eq!(of_short("count", "patois_validation_score"), Some(8.0));

    let id = user(&format!("submit {ENDLESS} --min-workers 2 --set validation.every=50 --set validation.lines=10"));
    let job = Job { folder: sandbox.path(format!("root/runs/{id}")), id };
    let generation = job.await_steps(2);
    prometheus.await_true(&format!(r#"patois_checkpoint_pause_seconds{{run="{job}"}} > 0"#));
    prometheus.await_true(&format!(r#"count(patois_phase_seconds_total{{run="{job}"}} > 0) == 7"#));
    prometheus.await_true(&format!(r#"0 < patois_model_flop_utilisation_ratio{{run="{job}"}} < 1"#));
    // Time is booked a few times a second, so the fault must last for a while.
    let victim = workers[1].trainer();
    victim.signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(1));
    victim.kill();
    job.await_successor(generation, 2);
    prometheus.await_true(&format!(r#"patois_restarts_total{{run="{job}", cause="crash"}} == 1"#));
    prometheus.await_true(&format!(r#"patois_lost_seconds_total{{run="{job}", cause="recovery"}} > 0"#));

    let queries = dashboard_queries();
    assert!(queries.len() > 35);
    for query in queries {
        wait_for(&query, || {
            [&job.id, &short].iter().find(|id| prometheus.has_data(&query.replace("$run", id))).map(drop)
        });
    }
    for series in series_in(&read("ops/prometheus/rules.yml")) {
        prometheus.await_true(&format!(r#"{series}{{run=~"{job}|"}}"#));
    }
    let worker_address = prometheus.ask("query?", r#"up{worker="a"}"#)[0]["metric"]["instance"].clone();
    let pages = [prometheus.page_of(&first_http), get(worker_address.as_str().unwrap(), "/metrics").unwrap()];
    let manual = read("docs/monitoring.md");
    for page in &pages {
        promtool("check metrics", page);
        for series in series_in(page) {
            let name = ["patois_cluster_", "patois_worker_", "patois_"].iter().find_map(|it| series.strip_prefix(it));
            assert!(manual.contains(&format!("{}`", name.unwrap())), "{series} is not documented");
        }
    }

    // The workers' series end with their work. A paused job keeps its own, and costs the test nothing.
    user(&format!("pause {job}"));
    prometheus.await_true(r#"absent({run!="", worker!=""})"#);
    prometheus.await_true(&format!(r#"absent({{run="{short}"}})"#));
    assert_eq!(prometheus.value(r#"sum(patois_cluster_ended_jobs_total{state="done"})"#), Some(1.0));

    user(&format!("resume {job}"));
    job.await_steps(2);
    let steps_before = job.step();
    leader.signal(Signal::TERM);
    let of_heir = |series| format!(r#"{series}{{run="{job}", instance="{second_http}"}}"#);
    for series in [
        "patois_loss",
        "patois_steps_total",
        "patois_last_checkpoint_timestamp_seconds",
        "patois_peak_flops_per_second",
    ] {
        prometheus.await_true(&format!("{} > 0", of_heir(series)));
    }
    let counted = prometheus.await_true(&of_heir("patois_steps_total"));
    assert!(counted <= (job.step() - steps_before) as f64 + 1.0, "the heir counted steps from before its time");
    prometheus.await_true(&of_heir("patois_copy_ratio"));
}

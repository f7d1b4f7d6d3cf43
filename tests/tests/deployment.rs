//! The Helm chart under Helm, and the flags that the deployment files give to `patois`.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use patois_tests::{Outcome, Process, Sandbox};

const OPS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ops");
const IMAGES: &str = "--set image.coordinator=small --set image.worker=large";
const BUCKET: &str = "--set storage.bucket=s3://bucket/prefix --set storage.secret=keys";

fn helm(verb: &str, arguments: &str) -> Outcome {
    let mut command = Command::new(std::env::var_os("PATOIS_HELM").unwrap_or("helm".into()));
    command.args(verb.split(' ')).arg(format!("{OPS}/helm/patois")).args(arguments.split_whitespace());
    Process::spawn(command, b"").wait()
}

fn render(template: &str, arguments: &str) -> String {
    let arguments = format!("--namespace ns --show-only templates/{template}.yaml {IMAGES} {arguments}");
    helm("template mt", &arguments).ok().stdout
}

fn read(path: &str) -> String {
    fs::read_to_string(format!("{OPS}/{path}")).unwrap()
}

#[test]
fn the_chart_passes_lint_with_either_kind_of_storage() {
    helm("lint --strict", &format!("{IMAGES} {BUCKET} --set monitoring.enabled=true")).ok();
    helm("lint --strict", &format!("{IMAGES} --set storage.claim=shared --set worker.gpus=0")).ok();
}

#[test]
fn the_chart_refuses_values_that_cannot_work() {
    for (values, cause) in [
        (BUCKET.to_owned(), "to where you pushed that image"),
        (IMAGES.to_owned(), "either storage.bucket or storage.claim"),
        (format!("{IMAGES} {BUCKET} --set storage.claim=shared"), "either storage.bucket or storage.claim"),
        (format!("{IMAGES} {BUCKET} --set worker.terminationGracePeriodSeconds=10"), "terminationGracePeriodSeconds"),
        (format!("{IMAGES} {BUCKET} --set worker.gpu=8"), "gpu"),
    ] {
        helm("template mt", &values).exits(1, &[cause]);
    }
}

#[test]
fn workers_know_every_coordinator_and_hold_no_secret_but_their_own() {
    let worker = render("worker", &format!("{BUCKET} --set coordinator.replicas=3 --set worker.gpus=2"));
    let coordinators = [0, 1, 2].map(|index| format!("mt-coordinator-{index}.mt-coordinator.ns.svc:7700")).join(",");
    for expected in [&format!("--coordinator={coordinators}\n"), "--devices=0,1\n", r#""nvidia.com/gpu":2"#] {
        assert!(worker.contains(expected), "no {expected} in {worker}");
    }
    assert!(worker.contains("items: [{ key: worker.json, path: worker.json }]") && !worker.contains("etcd"));
}

#[test]
fn values_stay_text() {
    let coordinator = render("coordinator", "--set-literal storage.bucket=s3://b/\"$(AWS_SECRET_ACCESS_KEY)");
    assert!(coordinator.contains(r#"- "--root=s3://b/\"$$(AWS_SECRET_ACCESS_KEY)""#), "{coordinator}");
}

#[test]
fn the_chart_has_the_one_set_of_rules_and_dashboards() {
    let monitoring = render("monitoring", &format!("{BUCKET} --set monitoring.enabled=true"));
    let rules = String::from_iter(read("prometheus/rules.yml").lines().map(|line| format!("  {line}\n")));
    assert!(monitoring.contains(&format!("spec:\n{}", rules.trim_end())), "{monitoring}");
    assert_eq!(
        monitoring.matches(".json: ").count(),
        fs::read_dir(format!("{OPS}/grafana/dashboards")).unwrap().count()
    );
}

/// Those in the text, up to `end`, that follows the first `start`.
fn flags(text: &str, start: &str, end: &str) -> BTreeSet<String> {
    let command = text.split_once(start).and_then(|(_, rest)| rest.split_once(end)).expect(start).0;
    let words = command.split(|c: char| c.is_whitespace() || "\"=".contains(c));
    words.filter(|word| word.starts_with("--")).map(String::from).collect()
}

#[test]
fn every_deployment_gives_credentials_and_only_flags_that_exist() {
    for server in ["coordinator", "worker"] {
        let help = Sandbox::empty().run(&format!("{server} --help")).ok().stdout;
        let known = flags(&(help + "\0"), "Options:", "\0");
        for used in [
            flags(&render(server, BUCKET), "args:", "ports:"),
            flags(&read("compose/compose.yaml"), &format!("- {server}\n"), "secrets:"),
            flags(&read(&format!("systemd/patois-{server}.service")), "ExecStart=", "Restart="),
        ] {
            assert!(used.contains("--credentials") && used.is_subset(&known), "{server} is given {used:?}");
        }
    }
}

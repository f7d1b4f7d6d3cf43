//! What each token allows, over gRPC and HTTP.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use patois_proto::rpc::Greeting;
use patois_tests::*;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_request::MessageRequest};

use crate::{assert_no_secret, bare_client, block_on, forge, refusal_of};

const GET: &str = "
import ssl, sys, urllib.error, urllib.request
url, authority, name, value = sys.argv[1:]
tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authority or None))
try:
    answer = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(urllib.request.Request(url, headers={name: value}))
except urllib.error.HTTPError as error:
    answer = error
print(answer.status, answer.read().decode())
";

/// The status and the body, as another TLS library sees them.
fn get(url: &str, authority: &str, [name, value]: [&str; 2]) -> String {
    let mut command = Command::new(std::env::var_os("PATOIS_PYTHON").unwrap_or("python3".into()));
    command.args(["-c", GET, url, authority, name, value]);
    Process::spawn(command, b"").wait().ok().stdout
}

fn lead(sandbox: &Sandbox, etcd: &EtcdServer, flags: &str) -> (Process, [String; 2]) {
    let [listen, http] = free_addresses();
    let mut coordinator =
        sandbox.spawn(&format!("coordinator --etcd {} --root root --listen {listen} --http {http} {flags}", etcd.url));
    coordinator.run_until("it leads", |coordinator| coordinator.stderr().contains("leading the cluster"));
    (coordinator, [listen, http])
}

#[test]
fn credentials_are_private_and_never_overwritten_and_needed_off_loopback() {
    let sandbox = Sandbox::empty();
    sandbox.run("credentials keys --host head.example").ok();
    assert_eq!(sandbox.glob("keys/*").len(), 6);
    assert!(sandbox.glob("keys/*").iter().all(|file| file.metadata().unwrap().permissions().mode() & 0o77 == 0));
    sandbox.run("credentials keys").exits(1, &["not empty"]);
    for flag in ["--listen", "--http"] {
        sandbox.run(&format!("coordinator --root root {flag} 0.0.0.0:0")).exits(1, &[flag, "patois credentials"]);
    }
    let refused =
        sandbox.run("coordinator --root root --credentials keys/worker.json").exits(1, &["not the coordinator.json"]);
    assert_no_secret(&sandbox, &refused.stderr);
    for (command, file) in
        [("coordinator --root root", "coordinator.json"), ("jobs", "reader.token"), ("jobs --help", "reader.json")]
    {
        let mut mistaken = sandbox.command(command);
        mistaken.env("PATOIS_CREDENTIALS", sandbox.read(&format!("keys/{file}")));
        let outcome = Process::spawn(mistaken, b"").wait();
        assert_no_secret(&sandbox, &(outcome.stdout + &outcome.stderr));
    }
    assert!(
        !sandbox.run("jobs --coordinator user:hidden@127.0.0.1:1").exits(1, &["no password"]).stderr.contains("hidden")
    );
    assert!(!sandbox.path("root").exists());
}

#[test]
fn each_token_allows_its_own_calls_and_pages() {
    let (sandbox, etcd) = (Sandbox::with_demo_data(), EtcdServer::start());
    sandbox.run("credentials keys").ok();
    sandbox.run("credentials other").ok();
    let flags = "--credentials keys/coordinator.json --log-format json --max-upload 1KiB";
    let (coordinator, [listen, http]) = lead(&sandbox, &etcd, flags);
    let run = |pass: &str, arguments: &str| {
        sandbox.run(&format!("{arguments} --coordinator {listen} --credentials {pass}.json"))
    };

    for command in ["jobs", "workers", "events"] {
        run("keys/reader", command).ok();
        run("keys/worker", command).exits(1, &["a worker's credentials do not allow"]);
    }
    for command in [&format!("submit {MONO}"), "cancel 1", "pause 1", "resume 1", "download 1 run", "drain a", "gc"] {
        run("keys/reader", command).exits(1, &["use submitter.json"]);
    }
    run("keys/submitter", "worker --devices cpu:1").exits(1, &["use worker.json"]);
    run("keys/submitter", "gc").ok();
    run("keys/submitter", &format!("submit {MONO}")).exits(1, &["--max-upload"]);
    run("other/submitter", "jobs").exits(1, &["not a coordinator of the cluster"]);
    forge(&sandbox, "keys/worker.json", "wrong.json", "guess");
    run("wrong", "worker --devices cpu:1").exits(1, &["token is missing or wrong"]);

    sandbox.write("private", "Not for jobs.\n");
    std::fs::create_dir_all(sandbox.path("root/uploads")).unwrap();
    ["a", "b"]
        .iter()
        .for_each(|side| symlink(sandbox.path("private"), sandbox.path(format!("root/uploads/link.{side}"))).unwrap());
    block_on(async {
        let mut rpc = bare_client(&listen, &sandbox.path("keys/submitter.json")).await;
        for path in ["private", "root/uploads/../../private", "root/uploads/link"] {
            let refusal = refusal_of(&mut rpc, "a", &sandbox.path(path)).await;
            assert!(refusal.contains("upload"), "{refusal}");
        }
        assert!(refusal_of(&mut rpc, "..", &sandbox.path("root/uploads/x")).await.contains("language"));
        let refusal = rpc.greet(Greeting { version: "0.0.0".into() }).await.unwrap_err();
        assert!(refusal.message().contains("Patois 0.0.0") && refusal.message().contains(patois_proto::VERSION));
    });

    let (authority, bearer) = (sandbox.path("keys/ca.pem"), format!("Bearer {}", sandbox.read("keys/reader.token")));
    let page = |path: &str, token: &str| {
        get(&format!("https://{http}{path}"), authority.to_str().unwrap(), ["Authorization", token])
    };
    for path in ["/", "/metrics", "/discovery"] {
        assert!(page(path, "Bearer guess").starts_with("401") && page(path, "").starts_with("401"), "{path}");
        let answer = page(path, &bearer);
        assert!(answer.starts_with("200"), "{answer}");
        assert_no_secret(&sandbox, &answer);
    }
    for probe in ["/healthz", "/readyz", "/leaderz"] {
        wait_for(probe, || page(probe, "").starts_with("200").then_some(()));
    }
    assert_no_secret(&sandbox, &coordinator.stderr());
    for line in coordinator.stderr().lines() {
        let line: serde_json::Value = serde_json::from_str(line).unwrap();
        assert!(["timestamp", "level", "message"].iter().all(|key| line[key].is_string()), "{line}");
    }
}

#[test]
fn probes_health_and_reflection_follow_the_lead_and_other_sites_cannot_read_the_page() {
    let (sandbox, mut etcd) = (Sandbox::empty(), EtcdServer::start());
    let (_coordinator, [listen, http]) = lead(&sandbox, &etcd, "");
    let page = |path: &str, host: &str| get(&format!("http://{http}{path}"), "", ["Host", host]);
    assert!(page("/", "localhost").starts_with("200") && page("/", "elsewhere.example").starts_with("403"));
    let connect =
        async || tonic::transport::Endpoint::from_shared(format!("http://{listen}")).unwrap().connect().await.unwrap();
    let request = HealthCheckRequest { service: "patois.v1.Coordinator".into() };
    let health = || {
        block_on(async { HealthClient::new(connect().await).check(request.clone()).await.unwrap().get_ref().status() })
    };
    wait_for("it to serve", || (health() == ServingStatus::Serving).then_some(()));
    let services = block_on(async {
        let list = ServerReflectionRequest {
            host: String::new(),
            message_request: Some(MessageRequest::ListServices(String::new())),
        };
        let answers =
            ServerReflectionClient::new(connect().await).server_reflection_info(tokio_stream::once(list)).await;
        format!("{:?}", answers.unwrap().into_inner().message().await)
    });
    assert!(services.contains("patois.v1.Coordinator"), "{services}");

    etcd.kill();
    wait_for("it to step down", || (health() == ServingStatus::NotServing).then_some(()));
    wait_for("it to be unready", || page("/readyz", "localhost").starts_with("503").then_some(()));
    assert!(page("/leaderz", "localhost").starts_with("503") && page("/healthz", "localhost").starts_with("200"));
}

//! Four machines that share nothing but a network: each has its own network namespace, and sees only its own folder.

use std::fs;
use std::path::Path;

use patois_tests::*;

use crate::s3_server::S3Server;
use crate::{assert_no_secret, bare_client, block_on, forge, refusal_of};

const HEAD: &str = "10.7.0.1";
const COORDINATOR: &str = "10.7.0.1:7700";

/// The head keeps the test's own network, with etcd and S3.
fn connect_machines() {
    system(&format!(
        "mount -t tmpfs none /run; ip link add hub type bridge; ip addr add {HEAD}/24 dev hub; ip link set hub up"
    ));
    for (name, number) in [("a", 2), ("b", 3), ("user", 4)] {
        system(&format!(
            "ip netns add {name}; ip link add to-{name} type veth peer name wire netns {name}
             ip link set to-{name} master hub up; ip -n {name} addr add 10.7.0.{number}/24 dev wire
             ip -n {name} link set wire up; ip -n {name} link set lo up"
        ));
    }
}

fn start(sandbox: &Sandbox, machine: &str, variables: &[(String, String)], arguments: &str) -> Process {
    let own_folder = format!(r#"mount --bind {machine} "$PWD" && cd "$PWD" && exec "$@""#);
    let enter: &[&str] = if machine == "head" { &["unshare", "--mount"] } else { &["ip", "netns", "exec", machine] };
    let mut command = sandbox.command_under(&[enter, &["sh", "-c", &own_folder, "sh"]].concat(), arguments);
    command.env("PATOIS_COORDINATOR", COORDINATOR).envs(variables.iter().cloned());
    Process::spawn(command, b"")
}

#[test]
fn a_job_from_a_fourth_machine_runs_over_tls_and_s3() {
    in_private_namespaces(
        "mount -t tmpfs none /run; ip link add hub type bridge; ip netns add a; ip netns exec a true",
        || {
            connect_machines();
            let (sandbox, etcd, s3) = (Sandbox::empty(), EtcdServer::start(), S3Server::start_on(HEAD));
            sandbox.run("credentials keys").ok();
            sandbox.run("demo-data user --sentences 400").ok();
            for (machine, role) in [("head", "coordinator"), ("a", "worker"), ("b", "worker"), ("user", "submitter")] {
                sandbox.write(&format!("{machine}/own.json"), sandbox.read(&format!("keys/{role}.json")));
            }
            let serve = |machine, arguments: String, ready| {
                let mut server = start(&sandbox, machine, &s3.env(), &format!("{arguments} --credentials own.json"));
                server.run_until(ready, |server| server.stderr().contains(ready));
                server
            };
            let servers = [
                serve(
                    "head",
                    format!("coordinator --etcd {} --listen {COORDINATOR} --root {}", etcd.url, s3.root()),
                    "leading",
                ),
                serve("a", "worker --devices cpu:1 --advertise 10.7.0.2".into(), "joined"),
                serve("b", "worker --devices cpu:1 --advertise 10.7.0.3".into(), "joined"),
            ];
            let user = |arguments: &str| start(&sandbox, "user", &[], arguments).wait();

            let job = format!("{MONO} {TINY} --steps 20 --min-workers 2");
            forge(&sandbox, "user/own.json", "user/wrong.json", &"x".repeat(43));
            forge(&sandbox, "user/own.json", "user/none.json", "");
            user(&format!("submit {job} --credentials wrong.json")).exits(1, &["token is missing or wrong"]);
            user(&format!("submit {job} --credentials none.json")).exits(1, &["token is missing or wrong"]);
            user(&format!("submit {job}")).exits(1, &["--credentials"]);
            sandbox.write("head/private.a", "The head's own text.\n");
            let refusal = block_on(async {
                let mut rpc = bare_client(COORDINATOR, &sandbox.path("user/own.json")).await;
                refusal_of(&mut rpc, "a", &sandbox.path("private")).await
            });
            assert!(refusal.contains("outside the root"), "{refusal}");
            assert_eq!(user("jobs --json --credentials own.json").ok().stdout.trim(), "[]");

            let id = user(&format!("submit {job} --credentials own.json")).ok().stdout;
            user(&format!("wait {id} --credentials own.json")).ok();
            user(&format!("download {id} run --credentials own.json")).ok();
            let translated = user("translate run test.dia --from dia --to std --beam 1").ok().stdout;
            assert_eq!(translated.lines().count(), sandbox.read("user/test.dia").lines().count());
            assert!(translated.lines().all(|line| !line.is_empty()));

            let run = sandbox.path("user/run");
            assert!(metrics(&run).iter().all(|row| row.workers == 2));
            user(&format!("train {MONO} {TINY} --steps 20 --out calm")).ok();
            assert_eq!(batches(&run), batches(&sandbox.path("user/calm")));

            let stored = ["user/run/**/*", "[ab]/cache/**/*"].map(|pattern| sandbox.glob(pattern)).concat();
            let read = |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
            let s3_secret = s3.env().into_iter().find(|(name, _)| name == "AWS_SECRET_ACCESS_KEY").unwrap().1;
            for text in stored.iter().map(|path| read(path)).chain(servers.iter().map(Process::stderr)) {
                assert_no_secret(&sandbox, &text);
                assert!(!text.contains(&s3_secret));
            }
        },
    );
}

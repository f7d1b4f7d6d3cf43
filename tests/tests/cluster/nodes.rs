//! What an operator sees of workers, and does to them.

use patois_tests::*;
use serde_json::json;

#[test]
fn a_drained_worker_leaves_its_gang_and_stays_out_through_restarts() {
    let cluster = Cluster::start();
    let mut coordinator = cluster.coordinator(0);
    let [mut drained, _other] = ["north", "south"].map(|name| cluster.worker(name));
    let mut follower = cluster.spawn("events -f");
    let job = cluster.submit_endless(UNSAVED);
    let both = job.await_steps(2);
    let entry = cluster.await_worker("north", "ready");
    assert_eq!(json!([entry["trainers"], entry["busy"], entry["jobs"]]), json!([1, 1, [job.id]]));
    assert!(cluster.run("workers").ok().stdout.contains("south"));
    cluster.run("drain nowhere").exits(1, &["nowhere"]);

    cluster.run("drain north").ok();
    assert_eq!(cluster.await_worker("north", "drained")["busy"], 0);
    let alone = job.await_successor(both, 1);
    assert_eq!(alone.origin, Origin::Memory);
    let tells = |line: &str| line.contains("north") && line.contains("drain");
    follower.run_until("the event", |follower| follower.stdout().lines().any(tells));
    assert!(cluster.json("events").as_array().unwrap().iter().any(|line| tells(line.as_str().unwrap())));

    drained.kill();
    cluster.await_worker("north", "absent");
    coordinator.signal(Signal::TERM);
    coordinator.process.wait().ok();
    let _servers = (cluster.coordinator(0), cluster.worker("north"));
    cluster.await_worker("north", "drained");
    job.await_log("adopted generation", 1);
    assert_eq!(job.await_steps(1), alone);
    cluster.run("undrain north").ok();
    let again = job.await_successor(alone, 2);
    assert_eq!(again.origin, Origin::Memory);

    let host = entry["host"].as_str().unwrap();
    cluster.run(&format!("drain {host}")).ok();
    assert_ne!(cluster.await_state(&job, "queued", "")["reason"], "");
    let _ = ["north", "south"].map(|name| cluster.await_worker(name, "drained"));
    let step = job.step();
    assert_eq!(cluster.checkpoints(&job).pop().unwrap().0, step);
    cluster.run(&format!("undrain {host}")).ok();
    assert_eq!(job.await_successor(again, 2).step, step);
    assert_eq!(cluster.status(&job)["restarts"], 0);
    cluster.conclude(&job);
}

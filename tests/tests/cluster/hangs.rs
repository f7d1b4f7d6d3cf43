//! Trainers and links that fall silent, and those that are only slow.

use std::thread::sleep;
use std::time::Duration;

use patois_tests::*;

use crate::elastic::{assert_carried_on, take};

/// Takes half a second, in which they run for a twelfth of it.
fn starve(trainers: &[Trainer]) {
    trainers.iter().for_each(|trainer| trainer.signal(Signal::STOP));
    sleep(Duration::from_millis(460));
    trainers.iter().for_each(|trainer| trainer.signal(Signal::CONT));
    sleep(Duration::from_millis(40));
}

fn name_of(cluster: &Cluster, state: &str) -> String {
    wait_for(state, || {
        let listed = cluster.json("workers");
        Some(listed.as_array()?.iter().find(|worker| worker["state"] == state)?["name"].as_str()?.to_owned())
    })
}

#[test]
fn a_straggler_is_named_and_a_frozen_trainer_is_dropped_and_quarantined() {
    let cluster = Cluster::start();
    let _coordinator = cluster.coordinator(0);
    let mut workers = Vec::from(["left", "right"].map(|name| cluster.worker(name)));
    let job = cluster.submit_endless(UNSAVED);
    let first = job.await_steps(2);
    let slow = workers[1].trainer();
    wait_for("the straggler's name", || {
        starve(&[slow]);
        cluster.status(&job)["straggler"].as_str()?.contains("right").then_some(())
    });
    assert_eq!(job.await_steps(2), first);

    let name = if workers[0].trainer().is_rank_0() { "left" } else { "right" };
    let worker = take(&mut workers, true);
    let frozen = worker.trainer();
    frozen.freeze();
    let step = job.step();
    let second = job.await_successor(first, 1);
    assert!(job.await_log("is frozen", 1).contains(name));
    assert_carried_on(&job, first, step);
    frozen.await_exit();
    assert_eq!(name_of(&cluster, "quarantined"), name);

    cluster.run(&format!("undrain {name}")).ok();
    assert_eq!(job.await_successor(second, 2).origin, Origin::Memory);
    cluster.conclude(&job);
}

#[test]
fn a_slow_step_and_a_long_evaluation_are_not_taken_for_hangs() {
    let cluster = Cluster::start();
    let _coordinator = cluster.coordinator(0);
    let mut workers = Vec::from(["a", "b"].map(|name| cluster.worker(name)));
    let heavy = cluster.submit_endless("--workers 2 --set train.tokens=2000000 --set train.weights.back_translate=0");
    heavy.await_log("starts at step", 1);
    let member = take(&mut workers, false);
    let starved = member.trainer();
    starved.freeze();

    let evaluator = cluster.worker("c");
    for variety in ["std", "dia"] {
        let text = cluster.sandbox.read(&format!("valid.{variety}"));
        cluster.sandbox.write(&format!("long.{variety}"), text.repeat(3000));
    }
    let evaluated = cluster
        .submit(&format!("{MONO} {TINY} --steps 1 --set validation.enabled=false --valid std=long.std,dia=long.dia"));
    wait_for("the evaluation", || {
        starve(&[starved]);
        cluster.status(&evaluated)["stage"].as_str()?.starts_with("validate").then_some(())
    });

    let (step, generations) = (heavy.step(), heavy.generations());
    (0..64).for_each(|_| starve(&[starved, evaluator.trainer()]));
    assert!(heavy.step() <= step + 1, "the steps were not slow");
    assert_eq!(heavy.generations(), generations);
    let [heavy, evaluated] = [&heavy, &evaluated].map(|job| cluster.status(job));
    assert_eq!(evaluated["stage"], "validate-start", "the evaluation was not long");
    assert!(
        [&heavy, &evaluated].iter().all(|it| it["state"] == "running" && it["restarts"] == 0),
        "{heavy} {evaluated}"
    );
}

#[test]
fn a_worker_that_cannot_reach_its_peers_is_found_and_dropped() {
    const OWN_NETWORK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/own-network.sh");
    in_private_namespaces(&format!("'{OWN_NETWORK}' 1 true; ip rule add to 10.0.0.0 blackhole"), || {
        let cluster = Cluster::start();
        let _coordinator = cluster.coordinator(0);
        let _workers = ["1", "2", "3"]
            .map(|node| cluster.worker_at(&[OWN_NETWORK, node], &format!("10.0.{node}.2"), &format!("node{node}")));
        let job = cluster.submit_endless(UNSAVED);
        let first = job.await_steps(3);

        // Packets are lost without a word, and every worker still reaches the coordinator.
        let links = |verb| {
            for (from, to) in [(2, 1), (1, 2), (2, 3), (3, 2)] {
                system(&format!("ip rule {verb} from 10.0.{from}.2 to 10.0.{to}.2 blackhole"));
            }
        };
        links("add");
        let step = job.step();
        let second = job.await_successor(first, 2);
        job.await_log("cannot reach", 1);
        assert_carried_on(&job, first, step);
        assert_eq!(name_of(&cluster, "quarantined"), "node2");

        links("del");
        cluster.run("undrain node2").ok();
        assert_eq!(job.await_successor(second, 3).origin, Origin::Memory);
        cluster.conclude(&job);
    });
}

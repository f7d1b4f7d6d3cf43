//! Being told to leave, as by Ctrl-C, Kubernetes or Slurm.

use patois_tests::*;

#[test]
fn train_saves_its_very_last_step_at_each_signal() {
    let sandbox = Sandbox::with_demo_data();
    let (job, mut step) = (Job::local(sandbox.path("run")), 0);
    // Slurm signals every process of a job.
    for (signal, trainers_too) in [(Signal::INT, false), (Signal::TERM, true), (Signal::USR1, true)] {
        let earlier = job.generations().len();
        let mut train = sandbox.spawn(&format!("train {ENDLESS} {UNSAVED} --devices cpu:2 --out run"));
        job.await_steps(2);
        assert_eq!(job.generations()[earlier].step, step);
        let trainers = train.trainers();
        trainers.iter().filter(|_| trainers_too).for_each(|trainer| trainer.signal(signal));
        train.signal(signal);
        train.wait().exits(1, &["the same command carries on"]);
        assert!(!trainers.iter().any(Trainer::is_alive));
        step = job.step();
        let saved = sandbox.run("checkpoints run --json").ok().json();
        assert!(saved.as_array().unwrap().iter().any(|entry| entry["step"] == step), "{step} is not in {saved}");
    }
    job.assert_undisturbed();
}

#[test]
fn a_worker_leaves_its_gang_in_good_order_even_without_a_coordinator() {
    let cluster = Cluster::start();
    let mut coordinator = cluster.coordinator(0);
    let [mut first, mut second] = ["a", "b"].map(|name| cluster.worker(name));
    let job = cluster.submit_endless(UNSAVED);
    let both = job.await_steps(2);
    first.trainer().signal(Signal::USR1);
    first.signal(Signal::USR1);
    first.process.wait().ok();
    let alone = job.await_successor(both, 1);
    assert_eq!((alone.origin, &cluster.status(&job)["restarts"]), (Origin::Memory, &0.into()));

    coordinator.kill();
    second.signal(Signal::TERM);
    second.process.wait().ok();
    let step = job.step();
    let _servers = (cluster.coordinator(0), cluster.worker("b"));
    let resumed = job.await_successor(alone, 1);
    assert_eq!((resumed.origin, resumed.step), (Origin::Checkpoint, step));
    cluster.conclude(&job);
}

#[test]
fn trainers_never_outlive_their_agent_whether_they_wait_or_are_stopped() {
    let sandbox = Sandbox::with_demo_data();
    let mut train = sandbox.spawn(&format!("train {ENDLESS} --devices cpu:2 --out run"));
    Job::local(sandbox.path("run")).await_steps(2);
    let trainers = train.trainers();
    assert_eq!(trainers.len(), 2);
    trainers[0].freeze();
    train.signal(Signal::KILL);
    trainers.iter().for_each(Trainer::await_exit);
}

//! Gangs that lose and gain members.

use std::fs::{self, File};
use std::io::Write;

use patois_tests::*;
use rustix::fs::{CWD, Mode, OFlags};

/// Asserts that the first generation after `earlier` had the state in memory, and did at most one step again.
#[track_caller]
pub fn assert_carried_on(job: &Job, earlier: Generation, step: u64) {
    let next = job.generations().into_iter().find(|generation| generation.number > earlier.number).unwrap();
    assert!(next.origin == Origin::Memory && next.step + 1 >= step, "{next:?} after step {step}");
}

/// Takes out a worker whose trainer is rank 0, or one whose trainer is not.
pub fn take(workers: &mut Vec<Server>, rank_0: bool) -> Server {
    let at = workers.iter().position(|worker| worker.trainer().is_rank_0() == rank_0);
    workers.remove(at.expect("no trainer has the metrics open"))
}

#[test]
fn a_gang_loses_and_gains_trainers_and_workers_without_a_checkpoint() {
    let cluster = Cluster::start();
    let _coordinator = cluster.coordinator(0);
    let mut workers = vec![cluster.worker("a")];
    let job = cluster.submit_endless(&format!("{UNSAVED} --workers 3"));
    job.await_steps(1);
    workers.extend(["b", "c"].map(|name| cluster.worker(name)));
    let mut generation = job.await_steps(3);

    for (rank_0, newcomer) in [(false, "d"), (true, "e")] {
        let worker = take(&mut workers, rank_0);
        let trainer = worker.trainer();
        trainer.freeze();
        let step = job.step();
        trainer.kill();
        let regrown = job.await_successor(generation, 3);
        assert_carried_on(&job, generation, step);
        workers.push(worker);

        let mut worker = take(&mut workers, rank_0);
        worker.trainer().freeze();
        let step = job.step();
        worker.kill();
        job.await_successor(regrown, 2);
        assert_carried_on(&job, regrown, step);
        workers.push(cluster.worker(newcomer));
        generation = job.await_steps(3);
    }
    assert_eq!(cluster.status(&job)["restarts"], 4);

    // A spare stays out of a full gang, and then stands in. Two of three can die at once.
    let _spare = cluster.worker("f");
    assert_eq!(job.await_steps(3), generation);
    let step = job.step();
    for mut worker in [take(&mut workers, true), take(&mut workers, false)] {
        worker.signal(Signal::KILL);
    }
    job.await_successor(generation, 2);
    assert_carried_on(&job, generation, step);
    assert!(job.origins()[1..].iter().all(|&origin| origin == Origin::Memory));
    cluster.conclude(&job);
}

/// At one size the arithmetic is the same, so any weight, moment or back-translation that was lost would show.
#[test]
fn the_state_that_a_peer_hands_over_is_exact() {
    let sandbox = Sandbox::with_demo_data();
    let arguments = format!("{ENDLESS} --min-workers 2 --devices cpu:2");
    let train = sandbox.spawn(&format!("train {arguments} {UNSAVED} --out run"));
    let job = Job::local(sandbox.path("run"));
    let mut generation = job.await_steps(2);
    for rank_0 in [true, false, true] {
        train.trainers().iter().find(|trainer| trainer.is_rank_0() == rank_0).unwrap().kill();
        generation = job.await_successor(generation, 2);
        assert_eq!(generation.origin, Origin::Memory);
    }
    drop(train);
    job.assert_like(&arguments, |row| (row.step, row.batch.clone(), row.workers, row.loss, row.gradient_norm));
}

#[test]
fn a_lone_trainer_resumes_from_its_checkpoint_and_a_gang_below_its_minimum_waits() {
    let cluster = Cluster::start();
    let coordinator = cluster.coordinator(0);
    let first = cluster.worker("a");
    let lone = cluster.submit_endless("");
    coordinator.await_checkpoints(2);
    let generation = lone.await_steps(1);
    first.trainer().kill();
    let next = lone.await_successor(generation, 1);
    assert!(next.origin == Origin::Checkpoint && next.step >= 100, "{next:?}");
    cluster.conclude(&lone);

    let mut second = cluster.worker("b");
    let pair = cluster.submit_endless(&format!("{UNSAVED} --min-workers 2 --set model.dropout=0"));
    let (generation, step) = (pair.await_steps(2), pair.step());
    second.kill();
    cluster.await_state(&pair, "queued", "needs 2");
    let _third = cluster.worker("c");
    assert!(pair.await_successor(generation, 2).step + 1 >= step);
    assert!(metrics(&pair.folder).iter().all(|row| row.workers == 2));
    cluster.conclude(&pair);
}

#[test]
fn a_task_whose_worker_dies_runs_again_with_the_same_output() {
    let cluster = Cluster::start();
    let (sandbox, _coordinator) = (&cluster.sandbox, cluster.coordinator(0));
    let job = cluster.submit_endless("");

    // A pipe in place of its text holds the task halfway.
    let upload = sandbox.glob("root/uploads/*").remove(0);
    let text = fs::read(&upload).unwrap();
    fs::remove_file(&upload).unwrap();
    rustix::fs::mkfifoat(CWD, &upload, Mode::RWXU).unwrap();
    let mut doomed = cluster.worker("a");
    let open = || rustix::fs::open(&upload, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok();
    let mut pipe = File::from(wait_for("the task to read", open));
    pipe.write_all(&text[..text.len() / 2]).unwrap();
    doomed.kill();
    fs::remove_file(&upload).unwrap();
    fs::write(&upload, text).unwrap();

    let _worker = cluster.worker("b");
    job.await_steps(1);
    assert_eq!(cluster.status(&job)["restarts"], 1);
    cluster.conclude(&job);
    sandbox.run(&format!("corpus prepare {MONO} --out calm")).ok();
    let outputs = |root| {
        let files = ["clean-*/*/*.tsv", "encode-*/*/*.tokens"].map(|files| format!("{root}/stages/{files}"));
        Vec::from_iter(files.iter().flat_map(|files| sandbox.glob(files)).map(|file| fs::read(file).unwrap()))
    };
    assert!(outputs("calm").len() == 4 && outputs("root") == outputs("calm"));
}

#[test]
fn crashes_without_progress_quarantine_a_trainer_and_then_fail_the_job() {
    let cluster = Cluster::start();
    let _coordinator = cluster.coordinator(0);
    let workers = ["a", "b"].map(|name| cluster.worker(name));
    let job = cluster.submit_endless(&format!("{UNSAVED} --workers 1"));
    let mut generation = job.await_steps(1);
    let crash = || workers.iter().map(|worker| worker.trainer()).find(Trainer::is_rank_0).unwrap().kill();
    for _ in 0..5 {
        crash();
        generation = job.await_successor(generation, 1);
    }
    let listed = cluster.json("workers");
    assert!(listed.as_array().unwrap().iter().any(|worker| worker["state"] == "quarantined"), "{listed}");
    crash();
    cluster.run(&format!("wait {job}")).exits(1, &["gave up after 5 restarts", "SIGKILL"]);
    job.assert_undisturbed();
}

//! Running `patois train` again in the same folder.

use patois_tests::{MONO, Sandbox, Signal, TINY, assert_each_step_once, batches, metrics, weight_bytes};

#[test]
fn a_killed_or_interrupted_run_ends_with_the_bits_of_an_undisturbed_one() {
    const STEPS: u64 = 400;
    let sandbox = Sandbox::with_demo_data();
    // Checkpoints fall inside a pool until step 140, so its unused back-translations must survive too.
    let job =
        format!("{MONO} {TINY} --steps {STEPS} --devices cpu:1 --set train.pool=4 --set train.checkpoint_steps=35");
    sandbox.run(&format!("train {job} --out calm")).ok();

    let (command, run) = (format!("train {job} --out run"), sandbox.path("run"));
    let reached = |step| metrics(&run).iter().any(|row| row.stage == "back-translate" && row.step >= step);
    let mut first = sandbox.spawn(&command);
    first.run_until("training", |_| !metrics(&run).is_empty());
    sandbox.run(&command).exits(1, &["another `patois train`"]);
    first.run_until("the last stage's middle", |_| reached(55));
    first.signal(Signal::KILL);
    assert_eq!(first.wait().code, None);
    assert!(!reached(STEPS), "the kill came too late");
    let before = metrics(&run);

    let mut second = sandbox.spawn(&command);
    let since = before[before.len() - 1].time;
    second.run_until("a new step", |_| metrics(&run).last().is_some_and(|row| row.time > since && row.step > 70));
    second.signal(Signal::INT);
    second.wait().exits(1, &["the same command carries on"]);
    sandbox.run(&command).ok();

    assert_each_step_once(&run, STEPS);
    assert_eq!(batches(&run), batches(&sandbox.path("calm")));
    assert!(weight_bytes(&run) == weight_bytes(&sandbox.path("calm")), "the weights differ");
    // Rows have their time, so equal rows were not computed again.
    let saved = before.iter().position(|row| row.stage == "back-translate").unwrap() + 35;
    assert_eq!(metrics(&run)[..saved], before[..saved]);
}

#[test]
fn a_run_belongs_to_its_text_and_keeps_what_new_settings_leave_alone() {
    let sandbox = Sandbox::with_demo_data();
    let run = sandbox.train("run", MONO);
    let state = || (metrics(&run), weight_bytes(&run));
    let (finished, job) = (state(), sandbox.read("run/job.toml") + "# A note of mine.\n");

    sandbox.write("run/job.toml", &job);
    sandbox.run("train run/job.toml --out run").ok();
    assert!(state() == finished, "a finished run was trained again");

    sandbox.run("train --mono std=mono.std --mono dia=train.dia --out run").exits(1, &["other text", "`dia`"]);
    sandbox.run(&format!("train {MONO} --parallel std=train.std,dia=train.dia --out run")).exits(1, &["parallel"]);
    assert!(state() == finished && sandbox.read("run/job.toml") == job, "a refused job changed the run");

    std::fs::rename(sandbox.path("mono.dia"), sandbox.path("moved.dia")).unwrap();
    let moved = "--mono std=mono.std --mono dia=moved.dia";
    sandbox.train("run", moved);
    assert!(state() == finished, "moving a file made the run train again");

    sandbox.train("run", &format!("{moved} --set train.pool=3"));
    assert_each_step_once(&run, 20);
    assert!(weight_bytes(&run) != finished.1, "the new setting changed nothing");
    assert!(sandbox.read("run/job.toml").contains("\npool = 3"));
}

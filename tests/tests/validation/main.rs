//! Validation during training, TensorBoard's files, and jobs that start from others.

mod board;
mod further;

use std::fs;
use std::path::Path;

use board::{Watcher, assert_has_each_step_once};
use patois_proto::trainer::Validation;
use patois_tests::*;
use serde_json::Value;

const PARALLEL: &str = "--parallel std=train.std,dia=train.dia";
const VALID: &str = "--valid std=valid.std,dia=valid.dia";
/// Unlike BLEU, chrF tells tiny models apart.
const OFTEN: &str = "--set validation.criterion=chrf --set validation.every=20 --set validation.lines=20";

fn validations(run: &Path) -> Vec<Validation> {
    let text = fs::read_to_string(run.join("validation.jsonl")).unwrap_or_default();
    text.lines().map(|line| Validation { time: 0.0, ..serde_json::from_str(line).unwrap() }).collect()
}

/// Of each validation of a stage: the steps whose weights it was of, and its criterion.
fn criteria(run: &Path, stage: &str) -> Vec<(Vec<u64>, f64)> {
    let rows = Vec::from_iter(validations(run).into_iter().filter(|row| row.stage == stage));
    let of_both = |both: &[Validation]| {
        let steps = if both[0].averaged.is_empty() { vec![both[0].step] } else { both[0].averaged.clone() };
        (steps, (both[0].criterion.unwrap() + both[1].criterion.unwrap()) / 2.0)
    };
    rows.chunks(2).map(of_both).collect()
}

/// The name and the first report of each stage.
fn stages(run: &Path) -> Vec<(String, Value)> {
    let resolved: Value = serde_json::from_slice(&fs::read(run.join("resolved.json")).unwrap()).unwrap();
    let summary = |it: &Value| (it["stage"]["name"].as_str().unwrap().into(), it["outputs"][0].clone());
    resolved["stages"].as_array().unwrap().iter().map(summary).collect()
}

#[test]
fn faults_change_no_validation_and_no_bit_and_tensorboard_follows_through_them() {
    const STEPS: u64 = 160;
    let sandbox = Sandbox::with_demo_data();
    let job = format!(
        "{MONO} {VALID} {TINY} {OFTEN} --steps {STEPS} --workers 2 --min-workers 2 --devices cpu:2 \
         --set train.checkpoint_steps=50 --set validation.patience=0"
    );
    let (command, run, calm) = (format!("train {job} --out run"), sandbox.path("run"), sandbox.path("calm"));
    let mut watcher = Watcher::start(&run);
    sandbox.run(&format!("train {job} --out calm")).ok();

    let mut first = sandbox.spawn(&command);
    first.run_until("a step past a checkpoint", |_| last_row(&run).is_some_and(|row| row.step > 65));
    first.kill();
    let live = watcher.look();
    assert!(live["loss"].len() >= 65 && live["validation/dia_to_std/chrf"].len() >= 3);

    // A new trainer must be handed the kept weights, since it translates its share with their average.
    let mut second = sandbox.spawn(&command);
    second.run_until("the last stage", |_| {
        last_row(&run).is_some_and(|row| row.stage == "back-translate" && row.step > 41)
    });
    second.trainers()[0].kill();
    let log = second.wait().ok().stderr;
    assert!(log.contains("from a checkpoint") && log.contains("from memory"), "{log}");
    assert_eq!(validations(&run), validations(&calm));
    assert!(weight_bytes(&run) == weight_bytes(&calm), "the weights differ");

    let curves = watcher.look();
    assert_has_each_step_once(&curves, &run);
    assert_eq!(Watcher::start(&run).look(), curves);
    let steps = |tag: &str| Vec::from_iter(curves[tag].iter().map(|point| point.0));
    for name in ["criterion", "bleu", "bleu_of_copying", "chrf", "copy_rate", "wrong_language_rate", "samples"] {
        assert_eq!(steps(&format!("validation/dia_to_std/{name}")), Vec::from_iter((20..=2 * STEPS).step_by(20)));
        assert_eq!(steps(&format!("average/std_to_dia/{name}")), [STEPS, 2 * STEPS]);
    }
    assert_eq!(steps("loss/back_translate"), Vec::from_iter(STEPS + 1..=2 * STEPS));
    for (step, whole) in &curves["loss"] {
        let of_step = |tag| curves[tag].iter().find(|point| point.0 == *step).and_then(|point| point.1.as_f64());
        let parts = Vec::from_iter(["loss/lexicon", "loss/back_translate"].into_iter().filter_map(of_step));
        let whole = whole.as_f64().unwrap();
        assert!(parts.iter().any(|part| *part <= whole + 1e-3) && parts.iter().any(|part| *part >= whole - 1e-3));
    }
    let source = &validations(&run)[0].samples[0].source;
    assert!(
        curves["validation/std_to_dia/samples"]
            .iter()
            .chain(&curves["validation/dia_to_std/samples"])
            .any(|(_, text)| text.as_str().unwrap().starts_with(&format!("    source:      {source}\n")))
    );
}

#[test]
fn the_best_candidate_is_published() {
    let sandbox = Sandbox::with_demo_data();
    // At this rate the scores go up and down.
    let rough = "--recipe xlm --set train.weights.mlm=0 --set train.weights.tlm=0 --set train.learning_rate=0.05";
    let whole_set = "--set validation.lines=10000 --set validation.patience=0";
    sandbox.run(&format!("train {PARALLEL} {VALID} {TINY} {OFTEN} {rough} {whole_set} --steps 100 --out run")).ok();
    let run = sandbox.path("run");
    let candidates = criteria(&run, "train");
    let (average, singles) = candidates.split_last().unwrap();
    let mut ranked = singles.to_vec();
    ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut best_three = Vec::from_iter(ranked[2..].iter().map(|(steps, _)| steps[0]));
    best_three.sort();
    assert_eq!(average.0, best_three);

    let best = if average.1 > ranked[4].1 { average } else { &ranked[4] };
    assert_eq!(stages(&run).iter().find(|(name, _)| name == "train").unwrap().1["chosen"], Value::from(best.0.clone()));
    let published: f64 = validations(&run).iter().filter(|row| row.stage == "validate").flat_map(|row| row.chrf).sum();
    assert!((published / 2.0 - best.1).abs() < 0.01, "{published} against {candidates:?}");
}

#[test]
fn a_run_that_learns_nothing_stops_early_and_stays_finished() {
    let sandbox = Sandbox::with_demo_data();
    let settings = "--set validation.every=10 --set validation.lines=10 --set validation.patience=2";
    let command =
        format!("train {PARALLEL} {TINY} {settings} --set train.learning_rate=1e-8 --steps 5000 --out run --json");
    let status = sandbox.run(&command).exits(0, &["stopping early after step 30", "round trip"]).json();
    let run = sandbox.path("run");
    assert_each_step_once(&run, 30);
    assert_eq!((&status["step"], &status["steps"]), (&30.into(), &5000.into()));
    assert!(validations(&run).iter().all(|row| row.bleu.is_none() && row.round_trip_bleu.is_some()));
    let rows = metrics(&run);
    assert_eq!(sandbox.run(&command).ok().json()["step"], 30);
    assert_eq!(metrics(&run), rows);

    sandbox.run(&format!("{command} --set validation.criterion=bleu")).exits(1, &["validation.criterion", "--valid"]);
    let plain = sandbox.train("plain", &format!("{PARALLEL} --set validation.enabled=false"));
    assert_eq!(validations(&plain), []);
}

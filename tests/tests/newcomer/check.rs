//! `patois check`, and held-out lines in the training text.

use patois_tests::{MONO, Sandbox, TINY};
use serde_json::{Value, json};

const VALID: &str = "--valid std=valid.std,dia=valid.dia";
const TEST: &str = "--test std=test.std,dia=test.dia";

fn check(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("check {arguments} --json")).ok().json()
}

fn line(sandbox: &Sandbox, file: &str, index: usize) -> String {
    sandbox.read(file).lines().nth(index).unwrap().into()
}

fn append(sandbox: &Sandbox, file: &str, lines: &[&str]) {
    sandbox.write(file, sandbox.read(file) + &lines.join("\n") + "\n");
}

#[test]
fn held_out_lines_are_reported_and_never_reach_the_shards() {
    let sandbox = Sandbox::with_demo_data();
    let [valid, test, pair] = [("valid.std", 0), ("test.std", 1), ("test.dia", 2)].map(|(f, n)| line(&sandbox, f, n));
    let respelled = test.to_uppercase().replace('.', " !");
    append(&sandbox, "mono.std", &[&valid, "", &respelled, &line(&sandbox, "mono.std", 0), &"word ".repeat(151)]);
    append(&sandbox, "train.std", &["A translation that no other file has."]);
    append(&sandbox, "train.dia", &[&pair]);
    let job = format!("{MONO} --parallel std=train.std,dia=train.dia {VALID} {TEST}");

    let report = check(&sandbox, &job);
    let leak = |held_out, training, first_line| json!({"held_out": sandbox.path(held_out), "training": sandbox.path(training), "lines": 1, "first_line": first_line});
    let leaks =
        [leak("test.std", "mono.std", 403), leak("valid.std", "mono.std", 401), leak("test.dia", "train.dia", 401)];
    assert_eq!(report["overlap"], json!(leaks));
    let dropped = [0, 1, 2].map(|corpus| &report["corpora"][corpus]["dropped"]);
    assert_eq!(
        json!(dropped),
        json!([{}, {"blank": 1, "duplicate": 1, "held_out": 2, "too_long": 1}, {"held_out": 1}])
    );
    assert!(sandbox.run(&format!("check {job}")).ok().stdout.contains("first at its line 403"));

    let prepared = sandbox.run(&format!("corpus prepare {job} --out run --json")).ok().json();
    for (real, foretold) in prepared["corpora"].as_array().unwrap().iter().zip(report["corpora"].as_array().unwrap()) {
        assert!(foretold.as_object().unwrap().iter().all(|(key, value)| real[key] == *value), "{real} {foretold}");
        let text = sandbox.read(&format!("{}/text-00000.tsv", real["text"].as_str().unwrap()));
        assert!(!text.split(['\t', '\n']).any(|kept| [&valid, &respelled, &pair].iter().any(|held| kept == *held)));
    }

    let own = "check --parallel std=test.std,dia=test.dia --valid std=test.std,dia=test.dia";
    sandbox.run(own).exits(1, &["held_out", "not the training text"]);
}

#[test]
fn held_out_text_without_overlap_keeps_prepared_text_and_check_foretells_the_run() {
    let sandbox = Sandbox::with_demo_data();
    sandbox.run(&format!("corpus prepare {MONO} --out run")).ok();
    let job = format!("{MONO} {VALID} {TEST} {TINY} --steps 4");
    let report = check(&sandbox, &job);
    assert_eq!((&report["overlap"], &report["export_obstacle"]), (&json!([]), &Value::Null));
    sandbox.run(&format!("train {job} --devices cpu:1 --out run")).exits(0, &["clean: already done"]);

    let resolved: Value = serde_json::from_str(&sandbox.read("run/resolved.json")).unwrap();
    let mut stages =
        Vec::from_iter(resolved["stages"].as_array().unwrap().iter().map(|it| it["stage"]["name"].clone()));
    stages.push(json!("publish"));
    assert_eq!(report["stages"], json!(stages));
    let weights = sandbox.path("run/model/weights.safetensors").metadata().unwrap().len() as f64 / 4.0;
    let estimate = &report["estimates"][0];
    assert!((0.7..=1.0).contains(&(estimate["parameters"].as_f64().unwrap() / weights)), "{estimate} for {weights}");
    assert_eq!((&estimate["width"], &estimate["training"][1]["steps"]), (&json!(32), &json!(4)));
}

#[test]
fn estimates_follow_the_job() {
    let sandbox = Sandbox::with_demo_data();
    let estimate = |settings: &str| {
        let on_cpu = &check(&sandbox, &format!("{MONO} {settings}"))["estimates"][0];
        ["seconds", "memory_bytes"].map(|key| on_cpu[key].as_f64().unwrap())
    };
    let [short, long, wide] = ["--steps 100", "--steps 300", "--steps 100 --set model.width=1024"].map(estimate);
    assert!((2.8..3.2).contains(&(long[0] / short[0])) && long[1] == short[1], "{short:?} {long:?}");
    assert!(wide[0] > 100.0 * short[0] && wide[1] > 2.0 * short[1], "{short:?} {wide:?}");
    assert!((540.0..600.0).contains(&estimate("--time 10m")[0]));
}

#[test]
fn lines_in_the_wrong_language_and_swapped_files_are_named() {
    let sandbox = Sandbox::with_demo_data();
    assert_eq!(check(&sandbox, &format!("{MONO} {VALID} {TEST}"))["wrong_language"], json!([]));

    let swapped = format!("{MONO} --test std=test.dia,dia=test.std");
    let found = &check(&sandbox, &swapped)["wrong_language"];
    let partners = [0, 1].map(|side| &found[side]["swapped_with"]);
    assert_eq!(json!(partners), json!([sandbox.path("test.std"), sandbox.path("test.dia")]), "{found}");
    let printed = sandbox.run(&format!("check {swapped}")).ok().stdout;
    assert!(printed.contains("swapped") && printed.contains("sampled lines"), "{printed}");

    append(&sandbox, "mono.std", &Vec::from_iter(sandbox.read("train.dia").lines().take(60)));
    let lone = String::from_iter(sandbox.read("train.dia").split_inclusive('\n').skip(60).take(2));
    sandbox.write("mono.std", lone + &sandbox.read("mono.std"));
    let found = check(&sandbox, MONO)["wrong_language"].clone();
    let [stray] = &found.as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!((&stray["path"], &stray["reads_as"]), (&json!(sandbox.path("mono.std")), &json!("dia")));
    assert!(stray["example_line"].as_u64().unwrap() > 402 && stray["swapped_with"].is_null(), "{stray}");
}

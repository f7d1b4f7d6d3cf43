//! The commands that need no training.

use std::process::{Command, Stdio};

use patois_tests::{MONO, Process, Sandbox, binary};
use serde_json::json;

#[test]
fn only_the_trainer_links_libtorch() {
    let libraries = |name| {
        let mut ldd = Command::new("ldd");
        ldd.arg(binary(name));
        Process::spawn(ldd, b"").wait().ok().stdout
    };
    assert!(libraries("patois-trainer").contains("libtorch"));
    let light = libraries("patois");
    assert!(!light.contains("libtorch") && !light.contains("libc10"), "{light}");
}

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::empty();
    for (arguments, phrase) in [
        ("", "Usage"),
        ("trian", "train"),
        ("train --out run", "--mono"),
        ("train --mono a=x --mono b=y", "--out"),
        ("train --mono a.txt --out run", "LANGUAGE=FILE"),
        ("train --parallel en=a --out run", "two languages"),
        ("train job.toml --out run --time 15", "15m"),
        ("train job.toml --out run --time 1m --steps 5", "--steps"),
        ("train job.toml --out run --workers 0", "--workers"),
        ("train job.toml --out run --recipe best", "`xlm`"),
        ("train job.toml --out run --set width", "KEY=VALUE"),
        ("train job.toml --out run --devices tpu", "cpu:N"),
        ("translate run --from a --to b --beam 0", "--beam"),
        ("bench everything", "unmt"),
        ("bench mlm --width 30", "--heads"),
        ("completions dos", "bash"),
        ("score --ref -", "standard input"),
        ("coordinator --root root --max-upload lots", "--max-upload"),
    ] {
        assert_eq!(sandbox.run(arguments).exits(2, &[phrase]).stdout, "");
    }
    assert!(!sandbox.path("run").exists());
}

#[test]
fn a_file_from_init_works_in_another_folder() {
    let sandbox = Sandbox::with_demo_data();
    let flags = format!("{MONO} --valid dia=valid.dia,std=valid.std --recipe xlm --time 5m --set model.width=64");
    sandbox.write("elsewhere/job.toml", sandbox.run(&format!("init {flags}")).ok().stdout);
    assert_eq!(sandbox.run("init elsewhere/job.toml").ok().stdout, sandbox.read("elsewhere/job.toml"));

    let report = sandbox.run("check elsewhere/job.toml --json").ok().json();
    assert_eq!(report, sandbox.run(&format!("check {flags} --json")).ok().json());
    assert_eq!(report["languages"], json!(["dia", "std"]));
    let first = json!({"role": "mono", "language": "std", "path": sandbox.path("mono.std"), "lines": 400, "blank": 0});
    assert_eq!(report["files"][0], first);
    assert!(report["stages"].as_array().unwrap().contains(&json!("back-translate")), "{report}");
    assert!(sandbox.run("check elsewhere/job.toml").ok().stdout.contains("valid.dia"));
}

#[test]
fn score_has_a_copy_row_and_copying_the_demo_dialect_is_poor() {
    let sandbox = Sandbox::empty();
    sandbox.run("demo-data .").ok();
    let perfect = sandbox.read("test.std");
    let report = sandbox.run_with_input("score --ref test.std --source test.dia --json", &perfect).ok().json();
    let number = |report: &serde_json::Value, key: &str| report[key].as_f64().unwrap();
    assert!(number(&report, "bleu") > 99.99 && number(&report, "chrf") > 99.99, "{report}");
    let copy = &report["copy"];
    assert!(number(copy, "bleu") < 15.0 && number(copy, "bleu") < copy["bleu_interval"][1].as_f64().unwrap(), "{copy}");
    assert_eq!(*copy, sandbox.run("score test.dia --ref test.std --json").ok().json());
    assert!(sandbox.run("score test.std --ref test.std --source test.dia").ok().stdout.contains("copy"));

    let shouted = |flag| sandbox.run_with_input(&format!("score --ref test.std --json {flag}"), perfect.to_uppercase());
    assert!(number(&shouted("").ok().json(), "bleu") < 5.0);
    assert!(number(&shouted("--lowercase").ok().json(), "bleu") > 99.99);
}

#[test]
fn score_refuses_texts_of_different_lengths() {
    let sandbox = Sandbox::empty();
    sandbox.write("two", "a b\nc d\n");
    sandbox.write("three", "a b\nc d\ne f\n");
    sandbox.write("none", "");
    sandbox.run_with_input("score --ref three", "a\nb\n").exits(1, &["standard input has 2 lines", "three has 3"]);
    sandbox.run("score three --ref three --source two").exits(1, &["two has 2 lines"]);
    sandbox.run("score --ref none").exits(1, &["none is empty"]);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let sandbox = Sandbox::with_demo_data();
    for arguments in [format!("init {MONO}"), format!("check {MONO}"), "score test.dia --ref test.std".into()] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = sandbox.command(&arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), String::from_utf8(output.stderr).unwrap()), (Some(0), String::new()));
    }
}

#[test]
fn doctor_passes_here_and_names_what_fails() {
    let sandbox = Sandbox::empty();
    let checks = sandbox.run("doctor --json").ok().json();
    let names = Vec::from_iter(checks.as_array().unwrap().iter().map(|check| check["name"].as_str().unwrap()));
    assert!(["trainer", "libtorch", "gloo", "storage"].iter().all(|name| names.contains(name)), "{checks}");

    let mut broken = sandbox.command("doctor --root absent");
    broken.env("LIBTORCH", sandbox.path("no-torch"));
    let table = Process::spawn(broken, b"").wait().exits(1, &["trainer, storage"]).stdout;
    assert!(table.contains("no-torch") && table.contains("pip install") && table.contains("absent"), "{table}");
}

#[test]
fn doctor_compares_gradients_on_request() {
    let sandbox = Sandbox::empty();
    let checks = |arguments| sandbox.run(arguments).ok().json().as_array().unwrap().len();
    assert!(checks("doctor --json --gradients") > checks("doctor --json"));
}

#[test]
fn bench_prints_one_line_of_json() {
    let report = Sandbox::empty().run("bench mlm --shape small --updates 1").ok().json();
    assert!(report["tokens_per_second"].as_f64().unwrap() > 0.0, "{report}");
}

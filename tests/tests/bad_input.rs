//! Bad input is named with its cure before any training starts, and nothing is created or overwritten.

use std::fs;

use patois_tests::{MONO, Sandbox};

/// `train`, `check` and `submit` all refuse the job, the last before it looks for a coordinator.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, job: &str, phrases: &[&str]) {
    for command in ["train --out run", "check", "submit --coordinator 127.0.0.1:1"] {
        assert_eq!(sandbox.run(&format!("{command} {job}")).exits(1, phrases).stdout, "");
    }
    assert!(!sandbox.path("run").exists());
}

#[test]
fn a_missing_or_empty_file() {
    let sandbox = Sandbox::with_demo_data();
    sandbox.write("empty.txt", "");
    sandbox.write("blank.txt", "\u{feff}\r\n \n\n");
    fs::create_dir(sandbox.path("folder")).unwrap();
    for (file, cure) in [
        ("absent.txt", "check the path"),
        ("empty.txt", "one sentence a line"),
        ("blank.txt", "one sentence a line"),
        ("folder", "name a text file"),
    ] {
        assert_refused(&sandbox, &format!("--mono std=mono.std --mono dia={file}"), &[file, cure]);
        assert_refused(&sandbox, &format!("{MONO} --valid std=valid.std,dia={file}"), &[file, cure]);
    }
    assert_refused(&sandbox, "absent.toml", &["absent.toml", "patois init"]);
}

#[test]
fn invalid_utf8() {
    let sandbox = Sandbox::with_demo_data();
    sandbox.write("latin1.txt", [sandbox.read("mono.dia").as_bytes(), b"caf\xe9\n"].concat());
    assert_refused(
        &sandbox,
        "--mono std=mono.std --mono dia=latin1.txt",
        &["latin1.txt, line 401", "UTF-8", "--encoding"],
    );
}

#[test]
fn parallel_files_of_different_lengths() {
    let sandbox = Sandbox::with_demo_data();
    sandbox.write("longer.dia", sandbox.read("train.dia") + "One more.\n");
    let phrases = ["train.std has 400 lines", "longer.dia has 401", "add or remove"];
    assert_refused(&sandbox, "--parallel std=train.std,dia=longer.dia", &phrases);
    assert_refused(&sandbox, &format!("{MONO} --valid std=train.std,dia=longer.dia"), &phrases);
}

#[test]
fn text_that_cannot_be_read_twice() {
    let sandbox = Sandbox::with_demo_data();
    assert!(std::process::Command::new("mkfifo").arg(sandbox.path("pipe")).status().unwrap().success());
    for file in ["-", "/dev/stdin", "pipe"] {
        assert_refused(&sandbox, &format!("--mono std=mono.std --mono dia={file}"), &["save it to a file"]);
    }
}

#[test]
fn an_unknown_key() {
    let sandbox = Sandbox::with_demo_data();
    sandbox.write("job.toml", "[data.mono]\nstd = 'mono.std'\ndia = 'mono.dia'\n\n[model]\nwidht = 64\n");
    assert_refused(&sandbox, "job.toml", &["job.toml, line 6", "`widht`", "`width`"]);
    assert_refused(&sandbox, &format!("{MONO} --set train.lr=0.1"), &["train.lr", "`learning_rate`"]);
    assert_refused(&sandbox, &format!("{MONO} --set model.dropout=2"), &["`model.dropout`", "from 0 to 0.9"]);
}

#[test]
fn an_unknown_or_lonely_language() {
    let sandbox = Sandbox::with_demo_data();
    assert_refused(&sandbox, &format!("{MONO} --valid std=valid.std,fr=valid.dia"), &["`fr`", "dia, std"]);
    assert_refused(&sandbox, "--mono std=mono.std --mono std=mono.dia", &["`std` alone", "two languages"]);
    assert_refused(&sandbox, "--parallel std=train.std,dia=train.std", &["train.std", "the same text"]);
    assert_refused(&sandbox, "--mono std=mono.std --mono ../dia=mono.dia", &["../dia", "letters"]);
}

#[test]
fn an_out_that_holds_something_else() {
    let sandbox = Sandbox::with_demo_data();
    for (out, file, content, phrase) in [
        ("notes", "notes/thesis.txt", "mine", "thesis.txt"),
        ("lookalike", "lookalike/job.toml", "mine", "job.toml"),
        ("file", "file", "mine", "is a file"),
        ("damaged", "damaged/patois-run.json", "{", "damaged"),
        ("future", "future/patois-run.json", r#"{"version": 99}"#, "version 99"),
    ] {
        sandbox.write(file, content);
        sandbox.run(&format!("train {MONO} --out {out}")).exits(1, &[out, phrase, "new or empty folder"]);
        assert_eq!(sandbox.read(file), content);
        assert_eq!(fs::read_dir(sandbox.path(out)).map_or(1, Iterator::count), 1);
    }
}

#[test]
fn too_few_devices() {
    let sandbox = Sandbox::with_demo_data();
    fs::create_dir(sandbox.path("empty")).unwrap();
    for out in ["new/run", "empty"] {
        sandbox.run(&format!("train {MONO} --out {out} --workers 3 --devices cpu:2")).exits(1, &["--workers"]);
    }
    assert!(!sandbox.path("new").exists());
    assert_eq!(fs::read_dir(sandbox.path("empty")).unwrap().count(), 0);
}

//! `patois corpus prepare`, and what later commands make of its folder.

use std::fs;

use patois_tests::{MONO, Process, Sandbox, Signal, batches, weight_bytes};
use serde_json::{Value, json};

const REUSED: [&str; 3] = ["clean: already done", "tokenizer: already done", "encode: already done"];

fn shards(corpus: &Value) -> Vec<Vec<u8>> {
    let mut files =
        Vec::from_iter(fs::read_dir(corpus["shards"].as_str().unwrap()).unwrap().map(|f| f.unwrap().path()));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "tokens"));
    files.sort();
    files.iter().map(|file| fs::read(file).unwrap()).collect()
}

#[test]
fn the_report_accounts_for_every_line() {
    let sandbox = Sandbox::empty();
    let unspaced = String::from_iter('一'..'帀');
    sandbox.write("a", format!("one two\n\none  two\r\nthree\n{}\n{unspaced}\n", "w ".repeat(151)));
    sandbox.write("p.a", "yes\nno\n");
    sandbox.write("p.b", "\nnein\n");
    let command = "corpus prepare --mono a=a --parallel b=p.b,a=p.a --out out";
    let report = sandbox.run(&format!("{command} --json")).ok().json();
    let counts = |at: usize| json!(["name", "read", "kept", "dropped"].map(|key| &report["corpora"][at][key]));
    assert_eq!(counts(0), json!(["a", 6, 2, {"blank": 1, "duplicate": 1, "too_long": 1, "too_many_tokens": 1}]));
    assert_eq!(counts(1), json!(["b.a", 2, 1, {"one_side_blank": 1}]));
    let text = format!("{}/text-00000.tsv", report["corpora"][1]["text"].as_str().unwrap());
    assert_eq!(sandbox.read(&text), "nein\tno\n");
    assert!(sandbox.read(report["tokenizer"].as_str().unwrap()).contains("merges"));

    assert_eq!(sandbox.run(&format!("{command} --json")).exits(0, &REUSED).json(), report);
    let table = sandbox.run(command).ok().stdout;
    assert!(table.contains("1 blank, 1 duplicate, 1 too_long, 1 too_many_tokens"), "{table}");
}

#[test]
fn training_starts_from_prepared_text_and_ends_as_without() {
    let sandbox = Sandbox::with_demo_data();
    sandbox.run(&format!("corpus prepare {MONO} --time 1m --out ahead")).exits(0, &["patois train"]);
    assert!(!sandbox.path("ahead/metrics.jsonl").exists());
    let [ahead, plain] = ["ahead", "plain"].map(|out| sandbox.train(out, &format!("{MONO} --devices cpu:1")));
    assert!(REUSED.iter().all(|line| sandbox.read("ahead/job.log").contains(line)));
    assert!(!sandbox.path("ahead/job.1.toml").exists());
    assert!(batches(&ahead) == batches(&plain) && weight_bytes(&ahead) == weight_bytes(&plain));

    let job = sandbox.read("plain/job.toml");
    sandbox.run(&format!("corpus prepare {MONO} --out plain")).exits(0, &REUSED);
    assert!(sandbox.read("plain/job.toml") == job && weight_bytes(&plain) == weight_bytes(&ahead));
}

#[test]
fn neither_a_kill_nor_an_unwritable_cache_changes_a_large_corpus() {
    const LINES: usize = 1_750_000;
    let sandbox = Sandbox::empty();
    sandbox.write("a", String::from_iter((0..LINES).map(|line| format!("a{} {}\n", line / 1000, line % 1000))));
    let command = |out| format!("corpus prepare --mono a=a --json --out {out}");
    let mut uncached = sandbox.command(&command("calm"));
    uncached.env("XDG_CACHE_HOME", sandbox.path("a/no folder"));
    let calm = &Process::spawn(uncached, b"").wait().ok().json()["corpora"][0];
    assert_eq!((&calm["kept"], shards(calm).len()), (&json!(LINES), 18));

    let mut first = sandbox.spawn(&command("out"));
    first.run_until("its first stage", |_| sandbox.path("out/stages").exists());
    first.signal(Signal::KILL);
    first.wait();
    let resumed = &sandbox.run(&command("out")).ok().json()["corpora"][0];
    assert!(resumed["tokens"] == calm["tokens"] && shards(resumed) == shards(calm));

    // The file's hash is remembered by now, and must not outlive a change that keeps its size.
    sandbox.write("a", sandbox.read("a").replacen('a', "b", 1));
    let changed = &sandbox.run(&command("out")).ok().json()["corpora"][0];
    assert!(changed["shards"] != resumed["shards"] && shards(resumed) == shards(calm), "both are kept");
}

#[test]
fn bad_input_leaves_no_folder_and_a_foreign_one_is_refused() {
    let sandbox = Sandbox::empty();
    sandbox.write("bad", b"fine\ncaf\xe9\n");
    sandbox.write("good", "fine\n");
    sandbox.run("corpus prepare --mono a=bad --out out").exits(1, &["line 2", "UTF-8"]);
    sandbox.run("corpus prepare --out out").exits(2, &["--mono"]);
    assert!(!sandbox.path("out").exists());
    sandbox.run("corpus prepare --mono a=good --out .").exits(1, &["holds something else"]);
}

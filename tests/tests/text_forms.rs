//! Commands take text as people have it, and make the same of it as of plain files.

use patois_tests::{Cluster, Sandbox, TINY};
use serde_json::json;

const PLAIN: &str = "--mono std=mono.std --parallel std=train.std,dia=train.dia";
const OTHER: &str = "--mono std=parts --parallel std=train.csv#Standard,dia=train.jsonl#translation.dia";

/// Writes the text of [`PLAIN`] again as [`OTHER`] names it.
fn write_other_forms(sandbox: &Sandbox) {
    let mono = sandbox.read("mono.std");
    for (number, part) in Vec::from_iter(mono.lines()).chunks(150).enumerate() {
        let text = format!("\u{feff}{}\r\n\r\n", part.join("\r\n"));
        sandbox.write(&format!("parts/{number}.txt"), Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    }
    let rows = |name, row: fn(&str) -> String| String::from_iter(sandbox.read(name).lines().map(row));
    let csv = rows("train.std", |line| format!("private,\"{}\"\n", line.replace('"', "\"\"")));
    sandbox.write("train.csv", format!("Speaker,Standard\n{csv}"));
    sandbox.write("train.jsonl", rows("train.dia", |line| format!("{}\n", json!({ "translation": { "dia": line } }))));
}

#[test]
fn the_same_text_in_another_form_reuses_its_stages() {
    let sandbox = Sandbox::with_demo_data();
    write_other_forms(&sandbox);
    let prepare = |text, out| sandbox.run(&format!("corpus prepare {text} --out {out} --json")).ok();
    let (other, plain) = (prepare(OTHER, "out").json(), prepare(PLAIN, "out"));
    assert_eq!(plain.exits(0, &["clean: already done", "encode: already done"]).json(), other);

    let apart = prepare(PLAIN, "apart").json();
    for corpus in 0..2 {
        let [one, other] = [&apart, &other].map(|report| report["corpora"][corpus]["text"].as_str().unwrap());
        assert!(sandbox.read(&format!("{one}/text-00000.tsv")) == sandbox.read(&format!("{other}/text-00000.tsv")));
    }
}

#[test]
fn legacy_text_is_read_once_its_encoding_is_named() {
    let sandbox = Sandbox::empty();
    sandbox.write("old", b"Serb\x9a\xe6ina je r\xec\xe8 tu\n");
    sandbox.write("new", "Serbšćina je rěč tu\n");
    let prepare = |text: &str| sandbox.run(&format!("corpus prepare --out out --json --mono a={text}"));
    prepare("old").exits(1, &["old, line 1", "--encoding"]);
    prepare("old --encoding klingon").exits(2, &["no known encoding"]);
    let report = prepare("old --encoding cp1250").ok().json();
    let text = format!("{}/text-00000.tsv", report["corpora"][0]["text"].as_str().unwrap());
    assert_eq!(sandbox.read(&text), sandbox.read("new"));
    for texts in ["new --ref old#encoding=cp1250", "new#encoding=utf-8 --ref old --encoding cp1250"] {
        assert_eq!(sandbox.run(&format!("score --json {texts}")).ok().json()["chrf"], 100.0);
    }
}

#[test]
fn a_cluster_is_sent_the_text_alone_and_knows_it_in_any_form() {
    let cluster = Cluster::start();
    write_other_forms(&cluster.sandbox);
    let _servers = (cluster.coordinator(0), cluster.worker("a"));
    let finish = |text| {
        let job = cluster.submit(&format!("{text} {TINY} --steps 2"));
        cluster.run(&format!("wait {job}")).ok();
        job.log()
    };
    finish(OTHER);
    let uploads = cluster.sandbox.glob("root/uploads/*");
    let is_copy_of = |plain| {
        let scores = |upload: &std::path::PathBuf| {
            cluster.sandbox.run(&format!("score --json {plain} --ref {}", upload.display()))
        };
        uploads.iter().filter(|upload| scores(upload).ok().json()["chrf"] == 100.0).count() == 1
    };
    assert!(uploads.len() == 3 && ["mono.std", "train.std", "train.dia"].into_iter().all(is_copy_of));
    assert!(finish(PLAIN).contains("clean: already done"));
    assert_eq!(cluster.sandbox.glob("root/uploads/*"), uploads);
}

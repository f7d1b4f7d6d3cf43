//! `patois lm`.

use std::fs;

use patois_tests::Sandbox;
use serde_json::json;

const TEXT: &str = "The cat sat\nthe dog sat\nThe cat ran off\n";

fn with_model() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write("text", TEXT);
    sandbox.run("lm train text --order 3 --lowercase --out m.lm").ok();
    sandbox
}

#[test]
fn every_form_of_a_model_gives_the_same_scores() {
    let sandbox = with_model();
    let summary = sandbox.run_with_input("lm train --order 3 --lowercase --out m.arpa.gz --json", TEXT).ok().json();
    assert_eq!(json!([summary["sentences"], summary["words"], summary["orders"][0]["ngrams"]]), json!([3, 10, 9]));
    assert_eq!(summary["orders"][2]["fallback"], true);
    sandbox.run("lm convert m.arpa.gz --out converted.lm").ok();
    sandbox.write("test", "THE CAT SAT\n\nsat cat the\nthe bird sat\n");
    let [report, packed, converted] = ["m.lm", "m.arpa.gz", "converted.lm"]
        .map(|model| sandbox.run(&format!("lm score {model} test --lowercase --lines --json")).ok().json());
    assert_eq!([&packed, &converted], [&report; 2]);
    assert_eq!(json!([report["sentences"], report["words"], report["unknown"]]), json!([3, 9, 1]));
    let [fluent, _, shuffled, odd] = serde_json::from_value::<[f64; 4]>(report["lines"].clone()).unwrap();
    assert!(fluent > odd && odd > shuffled);
    let [whole, known] = ["perplexity", "perplexity_without_unknown"].map(|key| report[key].as_f64().unwrap());
    assert!((whole - 10f64.powf(-(fluent + shuffled + odd) / 12.0)).abs() < 1e-9 && known < whole);

    let plain = sandbox.run_with_input("lm score m.lm --lowercase --lines", sandbox.read("test"));
    let plain = plain.exits(0, &[&format!("{whole:.2}")]).stdout;
    assert!(plain.starts_with(&format!("{fluent:.6}\n")) && plain.lines().count() == 4, "{plain}");
    assert_eq!(sandbox.run("lm score m.lm test --json").ok().json()["unknown"], 4);
}

#[test]
fn several_texts_are_one_however_they_were_saved() {
    let sandbox = with_model();
    sandbox.write("a", "\u{feff}the cat  sat\r\n\r\nthe\tdog sat ");
    sandbox.write("b", "<s> the cat ran off </s>\n\n");
    sandbox.run("lm train a b --order 3 --out both.lm").ok();
    assert!(fs::read(sandbox.path("both.lm")).unwrap() == fs::read(sandbox.path("m.lm")).unwrap());
}

#[test]
fn mistakes_are_named_and_overwrite_nothing() {
    let sandbox = with_model();
    let model = fs::read(sandbox.path("m.lm")).unwrap();
    sandbox.write("blank", "\n \n");
    sandbox.write("text.arpa", TEXT);
    sandbox.write("cut.lm", &model[..500]);
    sandbox.write("bad.arpa", "\\data\\\nngram 1=3\n\n\\1-grams:\nlow\t<s>\n");
    sandbox.write("kenlm.bin", "mmap lm \0");
    for (command, code, phrase) in [
        ("train text --out m.lm --order 7", 2, "from 1 to 6"),
        ("train text --out m.lm --prune 0,2,1", 2, "fall"),
        ("train text --out m.lm --order 2 --prune 0,0,1", 2, "3 pruning thresholds for 2 orders"),
        ("train text --out m.lm --memory 4", 2, "at least 64"),
        ("train text missing --out m.lm", 1, "missing"),
        ("train blank --out m.lm", 1, "no words"),
        ("train text --out m.lm --scratch text/below", 1, "cannot write in text/below"),
        ("train text --out text", 1, "exists"),
        ("train text.arpa --out ./text.arpa", 1, "the text itself"),
        ("train text --out m.arpa.xz", 1, "would not be compressed"),
        ("convert m.lm --out bad.arpa", 2, "only the mapped form"),
        ("convert bad.arpa --out m.lm", 1, "bad.arpa, line 5: the probability `low`"),
        ("score m.lm blank", 1, "no words"),
        ("score text text", 1, "give an ARPA file"),
        ("score cut.lm text", 1, "cut.lm: it has 500 bytes"),
        ("score kenlm.bin text", 1, "KenLM's binary form"),
    ] {
        sandbox.run(&format!("lm {command}")).exits(code, &[phrase]);
    }
    assert!(fs::read(sandbox.path("m.lm")).unwrap() == model);
    assert_eq!([sandbox.read("text"), sandbox.read("text.arpa")], [TEXT; 2]);
}

#[test]
fn training_stays_within_its_memory() {
    let sandbox = Sandbox::empty();
    let word = |at: u32| xxhash_rust::xxh3::xxh3_64(&at.to_le_bytes()) % 100_000;
    let words = (0..1_500_000).map(|at| format!("{}{}", word(at), if at % 15 == 14 { '\n' } else { ' ' }));
    sandbox.write("text", String::from_iter(words));
    let mut training = sandbox.spawn("lm train text --memory 64MiB --out m.lm");
    let mut peak: u64 = 0;
    while training.is_running() {
        let status = fs::read_to_string(format!("/proc/{}/status", training.id())).unwrap_or_default();
        let kibibytes = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse().ok());
        peak = peak.max(kibibytes.unwrap_or(0) << 10);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    training.wait().ok();
    let size = fs::metadata(sandbox.path("m.lm")).unwrap().len();
    assert!(0 < peak && peak < 64 << 20 && 64 << 20 < size, "{peak} bytes at the peak, for a model of {size}");
}

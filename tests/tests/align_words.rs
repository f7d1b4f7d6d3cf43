//! `patois align words`, as a user runs it.

use patois_tests::Sandbox;
use serde_json::json;

const LINKS: &str = "0-0 1-1\n0-0 1-1\n\n0-0 1-1\n0-0 1-1\n";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write("en", "The house\nthe book\nlost\na book\na house\n");
    sandbox.write("de", "das Haus\ndas Buch\n\nein Buch\nein Heim\n");
    sandbox
}

#[test]
fn every_pair_gets_a_line_and_the_links_give_a_dictionary() {
    let sandbox = sandbox();
    let outcome = sandbox.run("align words en de --dictionary out/words.tsv").exits(0, &["4 of 5", "1 have a blank"]);
    assert_eq!(outcome.stdout, LINKS);
    let entries = "a ein 1 1 2\nbook buch 1 1 2\nhouse haus 0.5 1 1\nhouse heim 0.5 1 1\nthe das 1 1 2\n";
    assert_eq!(sandbox.read("out/words.tsv"), entries.replace(' ', "\t"));
    sandbox.run("align words en de --keep-case --dictionary out/words.tsv").ok();
    assert!(sandbox.read("out/words.tsv").starts_with("The\tdas\t1\t0.5\t1\n"));
}

#[test]
fn files_as_editors_save_them_give_the_same_links() {
    let sandbox = sandbox();
    let saved = format!("\u{feff}{}\r\n\r\n", sandbox.read("en").replace(' ', " \t").replace('\n', " \r\n"));
    assert_eq!(sandbox.run_with_input("align words - de", saved).ok().stdout, LINKS);
}

#[test]
fn an_over_long_pair_is_counted() {
    let sandbox = sandbox();
    sandbox.write("de", sandbox.read("de").replace("\n\n", &format!("\n{}\n", "x ".repeat(1025))));
    let report = sandbox.run("align words en de --json --symmetrisation grow-diag-final-and").ok().json();
    let both = json!([[0, 0], [1, 1]]);
    assert_eq!(report, json!({"pairs": 5, "blank": 0, "too_long": 1, "links": [both, both, [], both, both]}));
}

#[test]
fn gold_links_count_from_0_or_1() {
    let sandbox = sandbox();
    // Of 4 links found, 2 are sure and 1 is possible; 4 are sure in all.
    for gold in ["0-0 1p1 0-1\n0-0 0-0 1-0 0?1\n", "1-1 2p2 1-2\n1-1 2-1 1p2\n\n"] {
        sandbox.write("gold", gold);
        let report = sandbox.run("align words en de --gold gold --json").ok().json();
        assert_eq!(report["gold"], json!({"aer": 37.5, "precision": 75.0, "recall": 50.0, "pairs": 2}));
    }
    sandbox.write("gold", "1-1\n");
    sandbox.run("align words en de --gold gold").exits(1, &["from 0 or from 1", "--gold-base"]);
    let table = sandbox.run("align words en de --gold gold --gold-base 1").ok().stdout;
    assert_eq!(table, "AER    precision  recall  pairs\n33.33  50.00      100.00  1\n");
}

#[test]
fn bad_input_is_named_and_nothing_is_overwritten() {
    let sandbox = sandbox();
    let text = sandbox.read("en");
    for (gold, phrases) in [
        ("0-0\n0-0 1:1\n", ["gold, line 2", "\"1:1\" is not a link"]),
        ("0-0\n0-7\n", ["gold, line 2", "0-7 lies outside a pair of 2 and 2 tokens"]),
        ("0p0\n", ["gold has no sure link", "3-4"]),
        (&"0-0\n".repeat(6), ["gold has 6 lines", "the text has 5"]),
    ] {
        sandbox.write("gold", gold);
        sandbox.run("align words en de --gold gold --dictionary words.tsv").exits(1, &phrases);
    }
    assert!(!sandbox.path("words.tsv").exists());
    sandbox.write("short", "das Haus\n");
    sandbox.run("align words en short").exits(1, &["en has 5 lines but short has 1"]);
    sandbox.write("empty", "");
    sandbox.run("align words empty empty").exits(1, &["no pair", "a sentence a line"]);
    sandbox.run("align words en de --dictionary ./en").exits(1, &["would overwrite an input"]);
    sandbox.run("align words en de --dictionary .").exits(1, &["name a plain file"]);
    sandbox.run("align words - -").exits(2, &["standard input"]);
    sandbox.run("align words en de --symmetrisation both").exits(2, &["grow-diag-final-and"]);
    assert_eq!(sandbox.read("en"), text);
}

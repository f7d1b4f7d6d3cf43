//! The statistical recipe, and Moses's formats.

use std::fmt::Write;

use patois_tests::Sandbox;

const JOB: &str = "--recipe statistical --parallel dia=train.dia,std=train.std --steps 2";
const VALID: &str = "--valid dia=valid.dia,std=valid.std";

fn translate(sandbox: &Sandbox, arguments: &str, text: &str) -> String {
    sandbox.run_with_input(&format!("translate {arguments}"), text).ok().stdout
}

#[test]
fn a_statistical_model_serves_like_any_other_and_goes_through_moses_and_back() {
    let sandbox = Sandbox::with_demo_data();
    sandbox.run(&format!("check {JOB} {VALID}")).exits(0, &[]);
    sandbox.run(&format!("train {JOB} {VALID} --out run")).exits(0, &["by round 2"]);
    let (source, direction) = (sandbox.read("test.dia"), "--from dia --to std");
    let output = translate(&sandbox, &format!("run {direction}"), &source);
    let scores = sandbox.run_with_input("score --ref test.std --source test.dia --json", &output).ok().json();
    assert!(scores["bleu"].as_f64().unwrap() > scores["copy"]["bleu"].as_f64().unwrap() + 40.0, "{scores}");
    let evaluated = sandbox.run("evaluate run --test dia=test.dia,std=test.std").ok().stdout;
    assert!(evaluated.contains(&format!("{:.2}", scores["bleu"].as_f64().unwrap())), "{evaluated}");
    sandbox.run("report run --out report.html").ok();
    assert!(sandbox.read("report.html").contains("phrases"));

    let first = source.lines().next().unwrap();
    let listed = translate(&sandbox, &format!("run {direction} --nbest 3"), first);
    let listed = Vec::from_iter(listed.lines().map(|row| row.rsplit('\t').next().unwrap()));
    assert!(listed.len() == 3 && Some(listed[0]) == output.lines().next() && listed[1] != listed[0], "{listed:?}");
    sandbox.run_with_input(&format!("translate run {direction} --sample"), first).exits(1, &["cannot sample"]);
    sandbox.run(&format!("export run --format hf {direction} --out hf")).exits(1, &["phrases export"]);

    sandbox.run(&format!("phrases export run {direction} --out moses")).ok();
    for name in ["train.std", "test.dia"] {
        sandbox.write(&format!("tokens.{name}"), sandbox.run(&format!("phrases tokenize {name}")).ok().stdout);
    }
    sandbox.run("lm train tokens.train.std --out moses/lm.arpa").ok();
    let tables = "moses/phrase-table --reordering moses/reordering-table --lm moses/lm.arpa";
    sandbox.run(&format!("phrases import {tables} {direction} --out again")).ok();
    let again = translate(&sandbox, &format!("again {direction}"), &sandbox.read("tokens.test.dia"));
    let again = sandbox.run_with_input("phrases tokenize --undo", again).ok().stdout;
    let alike = again.lines().zip(output.to_lowercase().lines()).filter(|(a, b)| a == b).count();
    assert!(alike * 10 >= 8 * output.lines().count(), "{alike} lines are alike");

    let table = &sandbox.glob("run/model/dia.std.phrases-0")[0];
    let bytes = std::fs::read(table).unwrap();
    std::fs::write(table, &bytes[..bytes.len() / 2]).unwrap();
    sandbox.run_with_input(&format!("translate run {direction}"), first).exits(1, &["phrases-0 is damaged"]);
    sandbox.run(&format!("train {JOB} {VALID} --out run")).ok();
    assert_eq!(translate(&sandbox, &format!("run {direction}"), &source), output);
}

#[test]
fn a_malformed_table_is_refused_with_its_line() {
    let sandbox = Sandbox::empty();
    sandbox.write("text", "b c\n");
    sandbox.run("lm train text --out lm.arpa").ok();
    for (line, cause) in [
        ("a b 0.5", "not a Moses table"),
        ("a ||| b ||| 0.5 0.5", "2 scores"),
        ("a ||| b ||| 0.5 x 0.5 0.5", "`x` is not"),
        ("a ||| b ||| 1 1 1 1 ||| 0-1", "`0-1` is no link"),
        ("a|DT ||| b|ART ||| 1 1 1 1", "have factors"),
        ("a ||| b ||| 7 1 1 1", "over 1"),
        ("a |||  ||| 1 1 1 1", "1 to 255 words"),
    ] {
        sandbox.write("table", format!("a ||| c ||| 1 1 1 1 2.718\n{line}\n"));
        sandbox
            .run("phrases import table --lm lm.arpa --from x --to y --out model")
            .exits(1, &["table, line 2", cause]);
        assert!(!sandbox.path("model").exists());
    }
}

/// Objects end in `u`, but the parallel text has the last ten nouns only as subjects.
#[test]
fn a_factored_model_inflects_words_that_the_parallel_text_lacks() {
    let sandbox = Sandbox::empty();
    let letters = |number: usize| String::from_iter([number / 6, number % 6].map(|it| (b'b' + it as u8) as char));
    let (mut source, mut target, mut mono, mut treebank) = <(String, String, String, String)>::default();
    for (subject, object) in (0..30).flat_map(|subject| (0..30).map(move |object| (subject, object))) {
        let [first, second] = [subject, object].map(|noun| format!("ko{}", letters(noun)));
        if object < 20 && (subject + object) % 3 == 0 {
            writeln!(source, "{}ing sees {}ing", letters(subject), letters(object)).unwrap();
            writeln!(target, "{first}a vidi {second}u").unwrap();
        } else if (subject + object) % 7 == 0 {
            writeln!(mono, "{first}a vidi {second}u").unwrap();
            let words =
                [(&*first, "a", "a", "NOUN\tNn"), ("vid", "i", "jeti", "VERB\tV"), (&second, "u", "a", "NOUN\tNa")];
            for ((stem, ending, lemma, tags), id) in words.into_iter().zip(1..) {
                writeln!(treebank, "{id}\t{stem}{ending}\t{stem}{lemma}\t{tags}\t_\t_\t_\t_\t_").unwrap();
            }
            treebank.push('\n');
        }
    }
    for (name, text) in [("en", source), ("xx", target), ("mono", mono), ("xx.conllu", treebank)] {
        sandbox.write(name, text);
    }
    let job = "train --recipe statistical --parallel en=en,xx=xx --mono xx=mono --set train.reverse=0";
    sandbox.run(&format!("{job} --out plain")).exits(0, &["not tuned"]);
    sandbox.run(&format!("{job} --set statistical.tagged.xx=xx.conllu --out factored")).ok();
    let (line, right) = (format!("{}ing sees {}ing\n", letters(1), letters(25)), format!("ko{}u", letters(25)));
    assert!(!translate(&sandbox, "plain --from en --to xx --nbest 4", &line).contains(&right));
    assert_eq!(translate(&sandbox, "factored --from en --to xx", &line), format!("ko{}a vidi {right}\n", letters(1)));
}

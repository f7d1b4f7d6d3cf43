//! `patois translate`. One model serves every case, since training it is the slow part.

use std::fs::File;
use std::io::Write;
use std::process::{Command, Stdio};

use patois_tests::{Sandbox, TINY, wait_for};
use unicode_normalization::UnicodeNormalization;

const TRANSLATE: &str = "translate run --from dia --to std";

#[test]
fn translate() {
    let sandbox = Sandbox::with_demo_data();
    for file in ["train.std", "train.dia"] {
        let text = sandbox.read(file);
        let marked = text.lines().zip(["<mask> ", ""].iter().cycle()).map(|(line, mark)| format!("{mark}{line}\n"));
        sandbox.write(file, String::from_iter(marked));
    }
    let job = format!("--parallel dia=train.dia,std=train.std --steps 400 {TINY} --set train.checkpoint_steps=100");
    sandbox.run(&format!("train {job} --out run")).ok();

    gives_a_line_for_a_line(&sandbox);
    answers_each_line_before_the_next_is_written(&sandbox);
    reads_a_named_file(&sandbox);
    keeps_the_order_of_many_batches(&sandbox);
    writes_much_the_same_in_every_precision(&sandbox);
    reads_and_writes_a_special_token_as_text(&sandbox);
    ignores_line_ends_marks_and_decomposed_accents(&sandbox);
    splits_an_overlong_line(&sandbox);
    translates_every_sentence_of_a_line(&sandbox);
    names_what_is_wrong(&sandbox);
    bears_a_closed_pipe(&sandbox);
    is_restored_by_training_again(&sandbox);
}

fn gives_a_line_for_a_line(sandbox: &Sandbox) {
    let sentence = sandbox.read("test.dia").lines().next().unwrap().to_owned();
    let lines =
        ["", &sentence, "", " \t", "<mask>", "a </s> b <pad> <s>", "漢字 🙂", "a\rb\u{2028}c\u{85}d", "", &sentence];
    for beam in [1, 4] {
        let output = sandbox.run_with_input(&format!("{TRANSLATE} --beam {beam}"), lines.join("\n")).ok().stdout;
        let translated = Vec::from_iter(output.split_terminator('\n'));
        assert_eq!(translated.len(), lines.len(), "{output}");
        for (line, translation) in lines.iter().zip(translated) {
            assert_eq!(line.trim().is_empty(), translation.trim().is_empty(), "{line:?} became {translation:?}");
        }
    }
    assert_eq!(sandbox.run(TRANSLATE).ok().stdout, "");
}

fn answers_each_line_before_the_next_is_written(sandbox: &Sandbox) {
    let (arguments, text) = (format!("{TRANSLATE} --precision f32"), sandbox.read("test.dia"));
    let answers = File::create(sandbox.path("answers")).unwrap();
    let mut child = sandbox.command(&arguments).stdin(Stdio::piped()).stdout(answers).spawn().unwrap();
    let (mut input, mut written) = (child.stdin.take().unwrap(), String::new());
    let mut lines = text.split_inclusive('\n');
    for burst in [1, 1, 5, 1] {
        let burst = String::from_iter(lines.by_ref().take(burst));
        input.write_all(burst.as_bytes()).unwrap();
        written += &burst;
        let answered = || sandbox.read("answers").matches('\n').count() == written.lines().count();
        wait_for("an answer", || answered().then_some(()));
    }
    drop(input);
    assert!(child.wait().unwrap().success());
    assert_eq!(sandbox.read("answers"), sandbox.run_with_input(&arguments, written).ok().stdout);
}

fn reads_a_named_file(sandbox: &Sandbox) {
    let text = sandbox.read("test.dia");
    let expected = sandbox.run_with_input(&format!("{TRANSLATE} -"), &text).ok().stdout;
    assert_eq!(expected.lines().count(), text.lines().count());
    assert!(Command::new("gzip").arg("-k").arg(sandbox.path("test.dia")).status().unwrap().success());
    for file in ["test.dia", "test.dia.gz"] {
        assert_eq!(sandbox.run(&format!("{TRANSLATE} {file}")).ok().stdout, expected);
    }
    sandbox.run(&format!("{TRANSLATE} absent.txt")).exits(1, &["absent.txt"]);
}

/// Lines without letters are copied, so each can be told from the rest.
fn keeps_the_order_of_many_batches(sandbox: &Sandbox) {
    let numbers = String::from_iter((0..10_000).map(|number| format!("{number}\n")));
    assert!(sandbox.run_with_input(TRANSLATE, &numbers).ok().stdout == numbers);
}

fn writes_much_the_same_in_every_precision(sandbox: &Sandbox) {
    let text = String::from_iter(sandbox.read("test.dia").split_inclusive('\n').take(40));
    let translate =
        |precision| sandbox.run_with_input(&format!("{TRANSLATE} --beam 1 --precision {precision}"), &text).ok().stdout;
    let exact = translate("f32");
    for precision in ["auto", "integer", "bf16"] {
        let same = translate(precision).lines().zip(exact.lines()).filter(|(line, exact)| line == exact).count();
        assert!(same >= 20, "in {precision}, only {same} of 40 translations are those of f32");
    }
}

/// Half of the training pairs begin with `<mask>`, on both sides.
fn reads_and_writes_a_special_token_as_text(sandbox: &Sandbox) {
    let masks = |mark: &str| {
        let input = String::from_iter(sandbox.read("test.dia").lines().take(20).map(|line| format!("{mark}{line}\n")));
        sandbox.run_with_input(TRANSLATE, input).ok().stdout.lines().filter(|line| line.starts_with("<mask>")).count()
    };
    let (with, without) = (masks("<mask> "), masks(""));
    assert!(with >= 15 && without <= 5, "of 20 translations, {with} and {without} begin with <mask>");
}

fn ignores_line_ends_marks_and_decomposed_accents(sandbox: &Sandbox) {
    let tidy = sandbox.read("test.dia");
    let untidy = format!("\u{feff}{}", tidy.replace('\n', "\r\n").nfd());
    let translate = |text| sandbox.run_with_input(TRANSLATE, text).ok().stdout;
    assert_eq!(translate(untidy), translate(tidy));
}

/// A line that was cut would give the same translation whatever followed the cut.
fn splits_an_overlong_line(sandbox: &Sandbox) {
    let long = sandbox.read("mono.dia").lines().take(150).collect::<Vec<_>>().join(" ");
    let input = format!("{long}\n{long} {long}\n{}\n", "x".repeat(3000));
    let output = sandbox.run_with_input(&format!("{TRANSLATE} --beam 1"), input).ok().stdout;
    let lengths = Vec::from_iter(output.lines().map(str::len));
    assert!(matches!(lengths[..], [once, twice, _] if once > 0 && 2 * twice > 3 * once), "{lengths:?}");
}

fn translates_every_sentence_of_a_line(sandbox: &Sandbox) {
    let translate = |text: String| sandbox.run_with_input(TRANSLATE, text).ok().stdout;
    let text = sandbox.read("test.dia");
    let sentences = Vec::from_iter(text.lines().take(2));
    let apart = translate(sentences.join("\n"));
    assert_eq!(translate(sentences.join(" ")).trim_end(), apart.trim_end().replace('\n', " "));
    assert_eq!(translate("...\n".into()), "...\n");
}

fn is_restored_by_training_again(sandbox: &Sandbox) {
    let before = sandbox.run_with_input(TRANSLATE, sandbox.read("test.dia")).ok().stdout;
    sandbox.write("run/model/weights.safetensors", "cut short");
    sandbox.write("run/model/notes.txt", "mine");
    sandbox.run(TRANSLATE).exits(1, &["weights.safetensors", "damaged", "patois train"]);
    sandbox.run("train run/job.toml --out run").ok();
    assert_eq!(sandbox.run_with_input(TRANSLATE, sandbox.read("test.dia")).ok().stdout, before);
    assert_eq!(sandbox.read("run/earlier-models/1/notes.txt"), "mine");
}

fn names_what_is_wrong(sandbox: &Sandbox) {
    sandbox.run("translate run --from dia --to fr").exits(1, &["fr", "dia", "std"]);
    sandbox.run("translate run --from fr --to std").exits(1, &["fr", "dia", "std"]);
    sandbox.run("translate absent --from dia --to std").exits(1, &["absent", "train --out"]);
    sandbox.write("notes/thesis.txt", "mine");
    sandbox.run("translate notes --from dia --to std").exits(1, &["notes"]);
    let faulty = sandbox.run_with_input(TRANSLATE, b"fine\ncaf\xe9\nafter\n").exits(1, &["line 2", "UTF-8"]);
    assert_eq!(faulty.stdout.lines().count(), 1);
}

fn bears_a_closed_pipe(sandbox: &Sandbox) {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let input = File::open(sandbox.path("test.dia")).unwrap();
    let output = sandbox.command(TRANSLATE).stdin(input).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8(output.stderr).unwrap()), (Some(0), String::new()));
}

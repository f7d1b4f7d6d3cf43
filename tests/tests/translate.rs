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
    answers_at_a_prompt(&sandbox);
    lists_the_best_translations_of_whole_lines(&sandbox);
    samples_by_the_seed_whatever_the_batches(&sandbox);
    translates_coloured_words(&sandbox);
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
    assert_bursts_are_answered_as_a_file_is(sandbox, &format!("{TRANSLATE} --precision f32"));
}

fn assert_bursts_are_answered_as_a_file_is(sandbox: &Sandbox, arguments: &str) {
    let (answers, text) = (File::create(sandbox.path("answers")).unwrap(), sandbox.read("test.dia"));
    let mut child = sandbox.command(arguments).stdin(Stdio::piped()).stdout(answers).spawn().unwrap();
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
    assert_eq!(sandbox.read("answers"), sandbox.run_with_input(arguments, written).ok().stdout);
}

/// Python lends the pseudo-terminal, which echoes what is typed.
fn answers_at_a_prompt(sandbox: &Sandbox) {
    let python = std::env::var("PATOIS_PYTHON").unwrap();
    let terminal = [&python, "-c", "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))"];
    let sentence = sandbox.read("test.dia").lines().next().unwrap().to_owned();
    let translation = sandbox.run_with_input(TRANSLATE, &sentence).ok().stdout;
    for dialogue in [&[("", ""), ("7", "7"), (sentence.as_str(), translation.trim_end())][..], &[]] {
        let (mut command, screen) = (sandbox.command_under(&terminal, TRANSLATE), sandbox.path("screen"));
        let mut child = command.stdin(Stdio::piped()).stdout(File::create(screen).unwrap()).spawn().unwrap();
        let mut keyboard = child.stdin.take().unwrap();
        let mut expected = String::from("Type a line of dia to get it in std. Ctrl-D ends.\r\n");
        wait_for("the prompt", || (sandbox.read("screen") == expected).then_some(()));
        for (typed, answer) in dialogue {
            writeln!(keyboard, "{typed}").unwrap();
            expected += &format!("{typed}\r\n{answer}\r\n");
            wait_for("an answer", || (sandbox.read("screen") == expected).then_some(()));
        }
        keyboard.write_all(b"\x04").unwrap();
        assert!(wait_for("one Ctrl-D to end it", || child.try_wait().unwrap()).success());
    }
}

fn lists_the_best_translations_of_whole_lines(sandbox: &Sandbox) {
    let text = sandbox.read("test.dia");
    let sentences = Vec::from_iter(text.lines().take(2));
    let input = format!("{}\n{}\n\n", sentences.join("\n"), sentences.join(" "));
    let run = |flags| sandbox.run_with_input(&format!("{TRANSLATE} --precision integer {flags}"), &input).ok().stdout;
    let (mut lists, mut rows) = (Vec::new(), String::new());
    for (object, (source, line)) in run("--nbest 6 --jsonl").lines().zip(input.lines().zip(1..)) {
        let object: serde_json::Value = serde_json::from_str(object).unwrap();
        assert!(object["line"] == line && object["source"] == source, "{object}");
        let entry =
            |it: &serde_json::Value| (it["score"].as_f64().unwrap() as f32, it["text"].as_str().unwrap().to_owned());
        let list = Vec::from_iter(object["translations"].as_array().unwrap().iter().map(entry));
        rows.extend(list.iter().zip(1..).map(|((score, text), rank)| format!("{line}\t{rank}\t{score:.4}\t{text}\n")));
        lists.push(list);
    }
    assert_eq!(run("--nbest 6"), rows);
    assert_eq!(run("--beam 6"), String::from_iter(lists.iter().map(|list| format!("{}\n", list[0].1))));
    let [first, second, both, blank] = &lists[..] else { panic!("{lists:?}") };
    let pairs = first.iter().flat_map(|a| second.iter().map(|b| ((a.0 + b.0) / 2.0, format!("{} {}", a.1, b.1))));
    let mut pairs = Vec::from_iter(pairs);
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    assert_eq!((&both[..], &blank[..]), (&pairs[..6], &[(0.0, String::new())][..]));
    sandbox.run(&format!("{TRANSLATE} --nbest 6 --beam 2")).exits(2, &["--beam"]);
}

fn samples_by_the_seed_whatever_the_batches(sandbox: &Sandbox) {
    let arguments = format!("{TRANSLATE} --precision integer");
    assert_bursts_are_answered_as_a_file_is(sandbox, &format!("{arguments} --temperature 1.5 --top-p 0.95 --seed 7"));
    let input = sandbox.read("test.dia").split_inclusive('\n').next().unwrap().repeat(20);
    let run = |flags| sandbox.run_with_input(&format!("{arguments} {flags}"), &input).ok().stdout;
    let sampled = run("--sample");
    assert!(sampled.lines().any(|line| Some(line) != sampled.lines().next()), "{sampled}");
    assert_ne!(run("--sample --seed 2"), sampled);
    assert_eq!(run("--top-k 1"), run("--beam 1"));
    let listed = run("--sample --nbest 3");
    assert!(listed.lines().step_by(3).map(|row| row.rsplit('\t').next().unwrap()).eq(sampled.lines()), "{listed}");
    for flags in ["--seed 3", "--temperature 0", "--top-p 1.5", "--top-p nan", "--sample --beam 4"] {
        sandbox.run(&format!("{TRANSLATE} {flags}")).exits(2, &[]);
    }
}

fn translates_coloured_words(sandbox: &Sandbox) {
    let sentence = sandbox.read("test.dia").lines().next().unwrap().to_owned();
    let output = sandbox.run_with_input(TRANSLATE, format!("{sentence}\n\x1b[1;31m{sentence}\x1b[0m\n")).ok().stdout;
    let (plain, coloured) = output.split_once('\n').unwrap();
    assert_eq!(coloured, format!("\x1b[1;31m{plain}\x1b[0m\n"));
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
    let full = File::options().write(true).open("/dev/full").unwrap();
    let output = sandbox.command(&format!("{TRANSLATE} test.dia")).stdout(full).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && said.contains("standard output: No space left"), "{said}");
}

fn bears_a_closed_pipe(sandbox: &Sandbox) {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let input = File::open(sandbox.path("test.dia")).unwrap();
    let output = sandbox.command(TRANSLATE).stdin(input).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8(output.stderr).unwrap()), (Some(0), String::new()));
}

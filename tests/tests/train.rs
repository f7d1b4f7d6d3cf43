//! `patois train`, from text files to a model that translates.

use std::collections::HashSet;

use patois_tests::{
    EXACT, MONO, Sandbox, TINY, assert_close_weights, assert_each_step_once, batches, metrics, weight_bytes,
};
use unicode_normalization::UnicodeNormalization;

const PARALLEL: &str = "--parallel std=train.std,dia=train.dia";

#[track_caller]
fn assert_translates(sandbox: &Sandbox, run: &str, from: &str, to: &str) {
    let source = sandbox.read("test.dia");
    let output = sandbox.run_with_input(&format!("translate {run} --from {from} --to {to} --beam 2"), &source).ok();
    assert_eq!(output.stdout.lines().count(), source.lines().count());
    assert!(!output.stdout.trim().is_empty());
}

#[test]
fn any_number_of_workers_trains_on_the_same_sentences_to_the_same_weights() {
    let sandbox = Sandbox::with_demo_data();
    let train = |workers| {
        let run = sandbox
            .train(&format!("run{workers}"), &format!("{MONO} {EXACT} --workers {workers} --devices cpu:{workers}"));
        assert_each_step_once(&run, 20);
        assert!(metrics(&run).iter().all(|row| row.workers == workers));
        run
    };
    let alone = train(1);
    let expected = batches(&alone);
    assert!(expected.iter().all(|(_, _, batch)| u64::from_str_radix(batch, 16).is_ok()), "{expected:?}");
    assert!(HashSet::<_>::from_iter(expected.iter().map(|(_, _, batch)| batch)).len() >= 20);
    for run in [train(2), train(3)] {
        assert_eq!(batches(&run), expected);
        // Adam ignores a gradient's scale, so the weights alone would not show a wrong normalisation.
        for (row, of_one) in metrics(&run).iter().zip(metrics(&alone)) {
            let ratios = [row.loss / of_one.loss, row.gradient_norm / of_one.gradient_norm];
            assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 0.01), "{row:?} against {of_one:?}");
            assert_eq!(row.tokens, of_one.tokens);
        }
        assert_close_weights(&run, &alone, 1e-4);
    }
}

#[test]
fn line_ends_marks_accents_and_blank_lines_change_nothing_but_the_seed_does() {
    let sandbox = Sandbox::with_demo_data();
    for variety in ["std", "dia"] {
        let text: String = sandbox.read(&format!("mono.{variety}")).nfd().collect();
        let untidy = text.replace("?\n", "?\n\n \n").replace('\n', "\r\n");
        sandbox.write(&format!("untidy.{variety}"), format!("\u{feff}\r\n{}", untidy.trim_end()));
    }
    assert!(sandbox.read("untidy.dia").contains('\u{30a}'));
    let tidy = sandbox.train("tidy", MONO);
    let untidy = sandbox.train("untidy", "--mono std=untidy.std --mono dia=untidy.dia");
    assert_eq!(batches(&untidy), batches(&tidy));
    assert!(weight_bytes(&untidy) == weight_bytes(&tidy));

    let reseeded = sandbox.train("reseeded", &format!("{MONO} --seed 2"));
    assert_ne!(batches(&reseeded), batches(&tidy));
    assert!(weight_bytes(&reseeded) != weight_bytes(&tidy));
}

#[test]
fn the_published_recipe_trains_with_and_without_parallel_text() {
    let sandbox = Sandbox::with_demo_data();
    let alone = sandbox.train("mlm", &format!("{MONO} --recipe xlm"));
    let paired = sandbox.train("tlm", &format!("{MONO} {PARALLEL} --recipe xlm"));
    for run in [&alone, &paired] {
        assert_eq!(assert_each_step_once(run, 20), ["pretrain", "back-translate"]);
    }
    assert_ne!(batches(&alone)[0], batches(&paired)[0], "pretraining made no use of the pairs");
    assert_translates(&sandbox, "mlm", "dia", "std");
    assert_translates(&sandbox, "tlm", "dia", "std");
}

#[test]
fn parallel_text_alone_is_learned_and_progress_is_shown() {
    let sandbox = Sandbox::with_demo_data();
    let command = format!("train {PARALLEL} --valid dia=valid.dia,std=valid.std --out run --steps 150 {TINY} --json");
    let phrases = ["tokens/s", "loss", "left", "BLEU", "patois translate run --from std --to dia"];
    let status = sandbox.run(&format!("{command} --set train.checkpoint_steps=100")).exits(0, &phrases).json();
    assert_eq!(status["state"], "done");
    let rows = metrics(&sandbox.path("run"));
    let (first, last) = (rows[0].loss, rows[rows.len() - 1].loss);
    assert!(last < 0.85 * first, "the loss went from {first} to {last}");
    assert_translates(&sandbox, "run", "dia", "std");
    assert_translates(&sandbox, "run", "std", "dia");
}

#[test]
fn three_languages_share_a_model() {
    let sandbox = Sandbox::with_demo_data();
    sandbox.write("mono.third", sandbox.read("train.std").replace('u', "ü").replace('r', "rh"));
    assert_each_step_once(&sandbox.train("run", &format!("{MONO} --mono third=mono.third")), 20);
    assert_translates(&sandbox, "run", "dia", "third");
    assert_translates(&sandbox, "run", "third", "std");
}

/// Asked for by name, since `auto` leaves it untried on a processor without bf16 instructions.
#[test]
fn bf16_follows_f32() {
    let sandbox = Sandbox::with_demo_data();
    let [short, long] =
        ["bf16", "f32"].map(|name| metrics(&sandbox.train(name, &format!("{MONO} --set train.precision={name}"))));
    assert_eq!(short.len(), long.len());
    assert_ne!(short[0].loss, long[0].loss);
    for (short, long) in short.iter().zip(&long) {
        assert!((short.loss / long.loss - 1.0).abs() < 0.05, "{short:?} against {long:?}");
    }
}

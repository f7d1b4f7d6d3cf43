//! `--init-from`, and carrying a finished job on.

use patois_tests::*;

use crate::board::{Watcher, assert_has_each_step_once};
use crate::{OFTEN, VALID, criteria, stages, validations};

fn best(run: &std::path::Path) -> f64 {
    criteria(run, "back-translate").iter().map(|(_, criterion)| *criterion).fold(0.0, f64::max)
}

#[test]
fn more_steps_or_more_time_carry_the_last_stage_on() {
    let sandbox = Sandbox::with_demo_data();
    let (job, run) = (format!("train {MONO} {VALID} {TINY} {OFTEN} --out run"), sandbox.path("run"));
    sandbox.run(&format!("{job} --steps 20")).ok();
    let (short, before) = (metrics(&run), best(&run));
    sandbox.run(&format!("{job} --steps 60")).exits(0, &["resuming after step 20"]);
    let long = metrics(&run);
    assert_eq!(long[..40], short, "rows have their time, so these were not made again");
    assert!(long[40..].iter().map(|row| (&*row.stage, row.step)).eq((21..=60).map(|step| ("back-translate", step))));
    assert!(best(&run) > before);
    sandbox.run(&format!("{job} --steps 60")).ok();
    assert_eq!(metrics(&run), long);

    // Too short for anything, so that each round makes its least steps however fast the machine is.
    let (timed, run) = (format!("train {MONO} {TINY} --out timed"), sandbox.path("timed"));
    sandbox.run(&format!("{timed} --time 1s")).ok();
    let short = metrics(&run);
    sandbox.run(&format!("{timed} --time 2s")).ok();
    assert_eq!((&metrics(&run)[..20], metrics(&run).len()), (&short[..], 30));
}

#[test]
fn a_job_starts_from_a_model_with_its_languages_matched_by_name() {
    let sandbox = Sandbox::with_demo_data();
    sandbox.run(&format!("train {MONO} {TINY} --set train.checkpoint_steps=1000 --steps 100 --out base")).ok();
    let from_base = "--init-from base --steps 1 --set train.tokens=300 --set train.learning_rate=1e-8";
    let translate = |run| {
        let source = sandbox.read("test.dia");
        sandbox.run_with_input(&format!("translate {run} --from dia --to std --beam 1"), source).ok().stdout
    };

    // The new language comes first, so both of the model's get other numbers.
    sandbox.write("mono.added", sandbox.read("train.std").replace('u', "ü").replace('r', "rh"));
    sandbox.run(&format!("train {MONO} --mono added=mono.added {from_base} --out more")).ok();
    let (theirs, ours) = (translate("base"), translate("more"));
    let alike = theirs.lines().zip(ours.lines()).filter(|(theirs, ours)| theirs == ours).count();
    assert!(alike * 10 >= theirs.lines().count() * 9, "{alike} lines are alike");
    assert_eq!(sandbox.read("more/model/tokenizer.json"), sandbox.read("base/model/tokenizer.json"));
    let lexicons = sandbox.glob("more/stages/lexicon-*/*.*");
    assert!(
        ["added.dia", "added.std", "dia.std"].map(|pair| lexicons.iter().any(|it| it.ends_with(pair)))
            == [true, true, false]
    );
    assert_eq!(metrics(&sandbox.path("more")).len(), 2);

    let refused = |flags: &str, phrases: &[&str]| {
        sandbox.run(&format!("train {MONO} {flags} --out refused")).exits(1, phrases);
        assert!(!sandbox.path("refused").exists());
    };
    refused("--init-from base --set model.width=64", &["`model.width` is 64", "has 32"]);
    refused("--set init_from=base --set tokenizer.vocabulary=9000", &["remove `tokenizer.vocabulary`"]);
    refused("--init-from nowhere", &["init_from", "no finished model"]);
    std::fs::create_dir(sandbox.path("foreign")).unwrap();
    sandbox.write("foreign/config.json", "{}");
    refused("--init-from foreign", &["patois import"]);
    sandbox.write("base/model/weights.safetensors", "cut short");
    refused("--init-from base", &["weights.safetensors is damaged"]);
}

#[test]
fn a_cluster_starts_from_an_uploaded_encoder_carries_on_and_hands_the_curves_over() {
    let cluster = Cluster::start();
    let _servers = (cluster.coordinator(0), cluster.worker("a"));
    let sandbox = &cluster.sandbox;
    let mut watcher = Watcher::start(&sandbox.path("run"));
    sandbox.train("base", &format!("{MONO} --recipe xlm --set validation.enabled=false"));
    std::fs::rename(&sandbox.glob("base/stages/pretrain-*/checkpoints/20-*")[0], sandbox.path("encoder")).unwrap();
    let job = format!("{MONO} {TINY} --set validation.lines=10");
    let short = cluster.submit(&format!("{job} --init-from encoder --steps 10"));
    cluster.run(&format!("wait {short}")).ok();

    std::fs::rename(sandbox.path("encoder"), sandbox.path("moved")).unwrap();
    assert_eq!(cluster.submit(&format!("{job} --init-from moved --steps 10")).id, short.id);
    let long = cluster.submit(&format!("{job} --init-from moved --steps 30"));
    cluster.run(&format!("wait {long}")).ok();
    cluster.run(&format!("download {long} run")).ok();
    let run = sandbox.path("run");
    assert_eq!(metrics(&run)[..20], metrics(&short.folder));
    assert_eq!(metrics(&run).len(), 40);
    assert!(stages(&run).iter().any(|(name, report)| name == "init" && report["has_decoder"] == false));
    assert_has_each_step_once(&watcher.look(), &run);
    let last = validations(&run).pop().unwrap();
    assert!(last.step == 30 && last.criterion.is_some(), "{last:?}");
}

#[test]
fn a_model_that_writes_the_wrong_language_raises_the_alarm() {
    let cluster = Cluster::start();
    let (coordinator, _worker) = (cluster.coordinator(0), cluster.worker("a"));
    // The pairs are given the wrong way round, as by a slip of the hand.
    let slip = format!("{MONO} --parallel std=train.dia,dia=train.std --set train.weights.back_translate=0");
    let job =
        cluster.submit(&format!("{slip} {TINY} --set train.weights.lexicon=0 --steps 60 --set validation.lines=30"));
    cluster.run(&format!("wait {job}")).ok();
    let alarm = cluster.status(&job)["alarm"].as_str().unwrap().to_owned();
    assert!(alarm.contains("from dia to std") && alarm.contains("in the wrong language"), "{alarm}");
    assert!(job.log().contains(&format!("alarm: {alarm}")));
    assert!(cluster.run(&format!("status {job}")).ok().stdout.contains(&alarm));
    assert!(coordinator.metric("patois_wrong_language_ratio") > 1.0, "the sum over both directions");
}

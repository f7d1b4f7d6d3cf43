//! `score`, `evaluate`, `compare` and `report`. One model serves every case that needs one.

#[allow(dead_code, reason = "the status page's test uses the rest")]
#[path = "page/browser.rs"]
mod browser;

use std::fs;
use std::process::Command;

use patois_tests::{MONO, Sandbox, TINY};
use serde_json::{Value, json};

use browser::Browser;

const TEST: &str = "--test dia=test.dia,std=test.std";
const MARKUP: &str = r#"<script>window.ran = 1</script> <img src="missing.png" onerror="window.ran = 1"> &amp;"#;
const ARABIC: &str = "هذه جملة <i>قصيرة</i>.";

#[test]
fn score_takes_the_options_of_sacrebleu() {
    let sandbox = Sandbox::empty();
    sandbox.write("output", "今天天气很好，我们去 Park 散步。\n他买了 3 本书。\n");
    sandbox.write("first", "今天天气不错，我们去 park 走走。\n他买了三本书。\n");
    sandbox.write("second", "今天天气很好。我们去公园散步。\n她买了 3 本新书。\n");
    for tokenisation in ["13a", "zh", "char", "none"] {
        let flags = format!("--tokenize {tokenisation} --lowercase");
        let ours = sandbox.run(&format!("score output --ref first --ref second --json {flags}")).ok().json();
        let arguments = format!("-m sacrebleu first second -i output -m bleu chrf -w 6 --chrf-lowercase {flags}");
        let mut python = Command::new(std::env::var("PATOIS_PYTHON").unwrap());
        let printed = python.args(arguments.split(' ')).current_dir(sandbox.path("")).output().unwrap();
        let theirs: [Value; 2] = serde_json::from_slice(&printed.stdout).unwrap();
        for ((score, signature), theirs) in [("bleu", "signature"), ("chrf", "chrf_signature")].into_iter().zip(theirs)
        {
            assert!(
                (ours[score].as_f64().unwrap() - theirs["score"].as_f64().unwrap()).abs() < 1e-5,
                "{ours} {theirs}"
            );
            let settings = |signature: &Value| signature.as_str().unwrap().split("version").next().map(String::from);
            assert_eq!(settings(&ours[signature]), settings(&theirs["signature"]));
        }
    }
    assert!(sandbox.run("score output --ref first").ok().stdout.contains("BLEU|nrefs:1|case:mixed|eff:no|tok:13a|"));
    sandbox.write("short", "一\n");
    sandbox.run("score output --ref first --ref short").exits(1, &["short has 1 lines", "first has 2"]);
}

#[test]
fn compare_tests_files_against_the_first() {
    let sandbox = Sandbox::with_demo_data();
    let (source, reference) = (sandbox.read("test.dia"), sandbox.read("test.std"));
    let half = reference.split_inclusive('\n').take(15).chain(source.split_inclusive('\n').skip(15));
    sandbox.write("half", String::from_iter(half));
    let compared = sandbox.run("compare half half test.std --ref test.std --source test.dia --json").ok().json();
    let table = &compared["directions"][0];
    let [first, same, better] = &table["systems"].as_array().unwrap()[..] else { panic!("{table}") };
    assert_eq!(first["bleu_interval"], sandbox.run("score half --ref test.std --json").ok().json()["bleu_interval"]);
    assert!(first["against_first"].is_null() && same["against_first"]["bleu"]["p"] == 1.0, "{table}");
    for (row, sign) in [(better, 1.0), (&table["copy"], -1.0)] {
        let test = &row["against_first"]["chrf"];
        assert!(test["p"].as_f64().unwrap() < 0.01 && sign * test["difference"].as_f64().unwrap() > 0.0, "{row}");
    }
    let printed = sandbox.run(&format!("compare half test.std {TEST}")).ok().stdout;
    assert!(
        printed.starts_with("dia to std") && printed.contains("<0.001*") && printed.contains("\ncopy "),
        "{printed}"
    );

    sandbox.run("compare half test.std").exits(2, &["--ref"]);
    sandbox.run("compare half --ref test.std").exits(2, &[]);
    sandbox.run("compare half absent --ref test.std").exits(1, &["absent"]);
    sandbox.run("compare half mono.std --ref test.std").exits(1, &["mono.std has 400 lines"]);
    sandbox.run(&format!("compare half half {TEST} --from dia --to fr")).exits(1, &["dia, std", "--from"]);
}

#[test]
fn a_run_is_evaluated_compared_and_reported() {
    let sandbox = Sandbox::with_demo_data();
    for file in ["test.dia", "test.std", "valid.dia", "valid.std"] {
        sandbox.write(file, String::from_iter(sandbox.read(file).split_inclusive('\n').take(30)));
    }
    let text = format!("{MONO} --parallel dia=train.dia,std=train.std --valid dia=valid.dia,std=valid.std {TEST}");
    let validation = "--set validation.criterion=round-trip --set validation.every=50 --set validation.lines=20";
    sandbox
        .run(&format!("train {text} --steps 100 {TINY} {validation} --set train.checkpoint_steps=100 --out run"))
        .ok();

    let evaluation = sandbox.run("evaluate run --json").ok().json();
    evaluate_scores_what_translate_writes(&sandbox, &evaluation);
    runs_and_files_compare_alike(&sandbox, &evaluation);
    let mut browser = Browser::start();
    the_report_shows_it_all(&sandbox, &mut browser, &evaluation);
    the_report_keeps_text_as_text(&sandbox, &mut browser);
    a_later_job_is_not_mixed_with_the_finished_one(&sandbox);
    a_run_may_lack_any_part(&sandbox, &mut browser);
}

fn evaluate_scores_what_translate_writes(sandbox: &Sandbox, evaluation: &Value) {
    let [there, back] = &evaluation["directions"].as_array().unwrap()[..] else { panic!("{evaluation}") };
    assert_eq!([&there["from"], &back["from"], &there["text"]], ["dia", "std", "test"]);
    sandbox.write("there", sandbox.run("translate run test.dia --from dia --to std").ok().stdout);
    sandbox.write("back", sandbox.run("translate run there --from std --to dia").ok().stdout);
    let score = |arguments: &str| sandbox.run(&format!("score {arguments} --json")).ok().json();
    let expected = score("there --ref test.std --source test.dia");
    for key in ["bleu", "chrf", "bleu_interval", "chrf_interval", "signature"] {
        assert_eq!(there[key], expected[key], "{key}");
    }
    assert_eq!(there["copy"]["chrf"], expected["copy"]["chrf"]);
    assert_eq!(there["round_trip_bleu"], score("back --ref test.dia")["bleu"]);
    sandbox.run("evaluate run --test fr=test.dia,std=test.std").exits(1, &["dia to std", "fr, std"]);
    sandbox.run("evaluate run --test dia=test.dia,std=mono.std").exits(1, &["400 lines"]);
}

fn runs_and_files_compare_alike(sandbox: &Sandbox, evaluation: &Value) {
    let compared = sandbox.run("compare there run --json").ok().json();
    let run = &compared["directions"][0]["systems"][1];
    assert!(run["name"] == "run" && run["against_first"]["chrf"]["difference"] == 0.0, "{compared}");
    let compared = sandbox.run("compare run run/model --from std --to dia --json").ok().json();
    assert_eq!(compared["directions"][0]["systems"][1]["chrf"], evaluation["directions"][1]["chrf"]);
    sandbox.run("compare run/model run --from std --to dia --beam 1").ok();
    sandbox.run("compare there run --ref test.std").exits(2, &["--source"]);
}

fn open(sandbox: &Sandbox, browser: &mut Browser, file: &str) {
    let url = format!("file://{}", sandbox.path(file).display());
    browser.open(&url);
    browser.await_true(&format!("location.href == {url:?} && document.readyState == 'complete'"));
}

fn the_report_shows_it_all(sandbox: &Sandbox, browser: &mut Browser, evaluation: &Value) {
    assert_eq!(sandbox.run("report run").ok().stdout, "run/report.html\n");
    open(sandbox, browser, "run/report.html");
    assert_eq!(browser.texts("header time").len(), 1);
    assert_eq!(browser.texts("h2"), ["Scores", "Curves", "Where the time went", "Examples"]);
    let shown = |pointers: &[&str]| {
        let directions = evaluation["directions"].as_array().unwrap().iter();
        let numbers = directions.flat_map(|direction| pointers.iter().map(|at| direction.pointer(at).unwrap()));
        Vec::from_iter(numbers.map(|number| format!("{:.1}", number.as_f64().unwrap())))
    };
    assert_eq!(browser.texts("tr.model b"), shown(&["/bleu", "/chrf"]));
    assert_eq!(browser.texts("tr.copy b"), shown(&["/copy/bleu", "/copy/chrf"]));
    assert_eq!(browser.texts(".round-trip b"), shown(&["/round_trip_bleu"]));
    let charts = browser.texts("figcaption");
    assert!(["Training loss", "Validation BLEU", "Round-trip BLEU"].iter().all(|it| charts.contains(&it.to_string())));
    assert!(["dia → std", "std → dia"].iter().all(|it| browser.texts(".legend li").contains(&it.to_string())));
    assert!(browser.texts("#time th").contains(&"tokenizer".into()) && !browser.texts(".wrong mark").is_empty());
    let is_drawn = "line => line.points.length > 0 && [...line.points].every(it => it.y >= 0 && it.y <= 210)";
    assert_eq!(browser.evaluate(&format!("[...document.querySelectorAll('polyline')].every({is_drawn})")), true);
    let requests = browser.events("Network.requestWillBeSent");
    assert_eq!(requests.iter().filter(|request| request["request"]["url"] != "data:,").count(), 1, "{requests:?}");

    sandbox.run("report run --out test.std").exits(1, &["test.std", "no earlier report"]);
    assert_eq!(sandbox.read("test.std").lines().count(), 30);
}

fn the_report_keeps_text_as_text(sandbox: &Sandbox, browser: &mut Browser) {
    sandbox.write("<i>marked.dia", format!("{MARKUP}\n{}\n", "x".repeat(300)));
    sandbox.write("marked.std", format!("{ARABIC}\nx\n"));
    fs::rename(sandbox.path("run/report.html"), sandbox.path("earlier.html")).unwrap();
    sandbox.run("report run --beam 1 --test dia=<i>marked.dia,std=marked.std --out earlier.html").ok();
    let phone = json!({ "width": 340, "height": 700, "deviceScaleFactor": 1, "mobile": false });
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    open(sandbox, browser, "earlier.html");
    assert!(browser.texts("dd.source:dir(ltr)").contains(&MARKUP.into()));
    assert!(browser.texts("dd.reference:dir(rtl)").contains(&ARABIC.into()));
    assert_eq!(browser.texts("script, img, i"), [""; 0]);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
}

fn a_later_job_is_not_mixed_with_the_finished_one(sandbox: &Sandbox) {
    let (metrics, job) = (sandbox.read("run/metrics.jsonl"), sandbox.read("run/job.toml"));
    sandbox.write("run/metrics.jsonl", String::from_iter(metrics.split_inclusive('\n').take(5)));
    let page = sandbox.run("report run --out -").exits(0, &["no scores", "has not finished"]).stdout;
    assert!(page.contains("so far") && !page.contains("Where the time went"), "{page}");
    sandbox.write("run/metrics.jsonl", metrics);

    sandbox.write("run/job.toml", job.replace("steps = 100", "steps = 200"));
    sandbox.run("evaluate run --beam 1").exits(0, &["run/model is still the model of an earlier one"]);
}

fn a_run_may_lack_any_part(sandbox: &Sandbox, browser: &mut Browser) {
    fs::remove_file(sandbox.path("run/job.toml")).unwrap();
    fs::rename(sandbox.path("test.std"), sandbox.path("moved.std")).unwrap();
    sandbox.run("evaluate run").exits(1, &["job's test text", "test.std", "--test"]);

    fs::rename(sandbox.path("run/model"), sandbox.path("bare")).unwrap();
    sandbox.write("run/metrics.jsonl", sandbox.read("run/metrics.jsonl") + "{\"stage\": \"half a ro");
    sandbox.run("report run").exits(0, &["no scores", "no finished model"]);
    open(sandbox, browser, "run/report.html");
    assert!(browser.texts("#scores table").is_empty() && !browser.texts("figure").is_empty());
    assert!(!browser.texts("dd.translation").is_empty());

    sandbox.run("evaluate bare").exits(1, &["bare", "--test"]);
    sandbox.run("report bare --beam 1 --test dia=test.dia,std=moved.std").ok();
    open(sandbox, browser, "bare/report.html");
    assert_eq!(browser.texts("h2"), ["Scores", "Examples"]);
    sandbox.run("report .").exits(1, &["no finished model"]);
}

//! The recipes, played through against made-up reports.

use std::path::PathBuf;

use patois_job::*;
use serde_json::{Value, json};

const MONO: &str = "[data.mono]\nb = 'b.txt'\na = 'a.txt'\n";
const PARALLEL: &str = "[[data.parallel]]\nb = 'pb.txt'\na = 'pa.txt'\n";
const VALID: &str = "[[data.valid]]\na = 'va.txt'\nb = 'vb.txt'\n";
const STEP_SECONDS: f64 = 0.1;

fn submission(text: &str) -> Submission {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("job.toml"), text).unwrap();
    let job = Job::load(&folder.path().join("job.toml")).unwrap();
    let digest = |path: PathBuf| (path.clone(), path.file_name().unwrap().to_string_lossy().into_owned());
    Submission { digests: job.files().into_iter().map(digest).collect(), job, ..Default::default() }
}

/// Every corpus has `lines`; steps take `slowdown` times what was measured, and other stages a second.
fn play(text: &str, lines: u64, slowdown: f64) -> Vec<Finished> {
    play_submission(&submission(text), lines, slowdown)
}

fn play_submission(submission: &Submission, lines: u64, slowdown: f64) -> Vec<Finished> {
    let mut finished = Vec::new();
    while let Some(stage) = next_stage(submission, &finished).unwrap() {
        let (tasks, seconds) = match stage.mode {
            Mode::Map { tasks } => (tasks, 1.0),
            Mode::Gang { steps } => (1, (steps as f64 * STEP_SECONDS * slowdown).max(1.0)),
            Mode::Publish => (1, 1.0),
        };
        let output = match &stage.work {
            Work::Clean { .. } => json!({"kept": lines, "dropped": {}, "words": [10 * lines], "shards": 1}),
            Work::Lexicon { .. } => json!({"closeness": 0.8}),
            Work::Tokenizer { vocabulary, .. } => json!({"vocabulary": vocabulary, "alphabet": "ab"}),
            Work::Encode { .. } => {
                json!({"sentences": lines, "tokens": [15 * lines], "too_many_tokens": 0, "longest": 40})
            }
            Work::Measure { candidates, .. } => {
                json!({"candidate": 0, "step_seconds": vec![STEP_SECONDS; candidates[0].stages.len()]})
            }
            Work::Train(_) => {
                let Mode::Gang { steps } = stage.mode else { panic!("{stage:?}") };
                let checkpoint = stage.folder().join(steps.to_string());
                json!(TrainReport { checkpoint, seconds, step: steps, chosen: vec![steps] })
            }
            _ => Value::Null,
        };
        finished.push(Finished { stage, outputs: vec![output; tasks as usize], seconds });
    }
    finished
}

fn keys(text: &str) -> Vec<String> {
    play(text, 1000, 1.0).into_iter().map(|finished| finished.stage.key).collect()
}

fn trainings(text: &str, lines: u64) -> Vec<Training> {
    let training =
        |finished: Finished| if let Work::Train(training) = finished.stage.work { Some(*training) } else { None };
    play(text, lines, 1.0).into_iter().filter_map(training).collect()
}

#[test]
fn the_outline_is_what_runs() {
    for top in ["", "time = '1h'\n", "recipe = 'xlm'\n"] {
        for data in [MONO.to_owned(), PARALLEL.to_owned(), format!("{MONO}{PARALLEL}{VALID}")] {
            let text = format!("{top}{data}");
            let names: Vec<_> = play(&text, 1000, 1.0).into_iter().map(|finished| finished.stage.name).collect();
            assert_eq!(names, outline(&submission(&text).job), "{text}");
        }
    }
}

#[test]
fn keys_follow_content_and_settings_but_not_paths_workers_priority_or_steps() {
    let before_publishing = |text: &str| keys(text).split_last().unwrap().1.to_vec();
    let plain = before_publishing(&format!("steps = 10\n{PARALLEL}"));
    assert_eq!(plain, before_publishing(&format!("steps = 99\nworkers = 3\n{PARALLEL}")));
    for rest in [format!("time = '1h'\n{MONO}{VALID}"), format!("recipe = 'xlm'\n{MONO}{PARALLEL}")] {
        let placed = format!("workers = 8\nmin_workers = 2\npriority = 5\n{rest}");
        assert_eq!(before_publishing(&placed), before_publishing(&rest));
    }
    let edited = before_publishing(&format!("steps = 10\n{PARALLEL}[model]\ndropout = 0.3\n"));
    assert!(edited[..3] == plain[..3] && edited[3] != plain[3]);
    let other_text = before_publishing(&format!("steps = 10\n{}", PARALLEL.replace("pa.txt", "new.txt")));
    assert!(other_text.iter().zip(&plain).all(|(other, plain)| other != plain));
}

#[test]
fn time_bounds_the_job_even_on_a_machine_that_slows_after_it_was_measured() {
    for slowdown in [1.0, 1.5] {
        let stages = play(&format!("time = '15m'\n{MONO}"), 30_000, slowdown);
        let seconds: f64 = stages.iter().map(|stage| stage.seconds).sum();
        assert!((850.0..=900.0).contains(&seconds), "{seconds}");
    }
}

#[test]
fn each_stage_trains_the_recipes_objectives_in_every_direction() {
    use Objective::*;
    let summary = |text: &str, lines| -> Vec<Vec<_>> {
        let stream = |stream: &Stream| (stream.objective, stream.source.language, stream.target.language);
        trainings(text, lines).iter().map(|training| training.streams.iter().map(stream).collect()).collect()
    };
    let (lexicon, back) = ([(Lexicon, 0, 1), (Lexicon, 1, 0)], [(BackTranslate, 0, 1), (BackTranslate, 1, 0)]);
    let (real, noisy) = ([(Translate, 1, 0), (Translate, 0, 1)], [(Denoise, 0, 0), (Denoise, 1, 1)]);
    assert_eq!(summary(MONO, 1000), [lexicon.to_vec(), [lexicon, back].concat()]);
    assert_eq!(summary(&format!("{MONO}{PARALLEL}"), 9000), [real.to_vec(), [back, real].concat()]);
    assert_eq!(summary(&format!("{PARALLEL}[train]\nreverse = 0\n"), 1000), [[real[0]]]);
    let masked = vec![(Mlm, 0, 0), (Mlm, 1, 1), (Tlm, 1, 0), (Tlm, 0, 1)];
    assert_eq!(summary(&format!("recipe = 'xlm'\n{MONO}{PARALLEL}"), 1000), [masked, [noisy, back, real].concat()]);
}

#[test]
fn the_model_grows_with_the_text() {
    let width = |lines| trainings(MONO, lines)[0].shape.width;
    assert_eq!([width(1000), width(10_000), width(20_000_000)], [64, 128, 1024]);
}

#[test]
fn a_longer_job_runs_the_shorter_ones_stages_and_then_only_its_last_for_the_time_added() {
    let with_time = |time: &str| submission(&format!("time = '{time}'\n{MONO}"));
    let short = with_time("15m");
    let stored = play_submission(&short, 30_000, 1.0);
    let stored = &stored[..stored.len() - 1];
    let trail = |submission: &Submission| {
        let mut found = Vec::new();
        while let Some(next) = next_stage(submission, &found)? {
            match stored.iter().find(|it| (&it.stage.key, it.stage.mode) == (&next.key, next.mode)) {
                Some(finished) => found.push(finished.clone()),
                None => return Ok((found, Some(next))),
            }
        }
        Ok((found, None))
    };
    let earlier = |submission: &Submission| submission.find_earlier(&[short.lengths()], trail).unwrap();
    let other_seed = submission(&format!("time = '30m'\nseed = 2\n{MONO}"));
    for afresh in [with_time("15m"), with_time("10m"), with_time("3h"), other_seed] {
        assert_eq!(earlier(&afresh), []);
    }
    let long = Submission { earlier: earlier(&with_time("30m")), ..with_time("30m") };
    let (reused, next) = trail(&long).unwrap();
    let (Mode::Gang { steps: before }, Some(Stage { key, mode: Mode::Gang { steps }, .. })) =
        (reused[reused.len() - 1].stage.mode, next)
    else {
        panic!("{reused:?}")
    };
    assert_eq!((&reused[..], &key), (stored, &stored[stored.len() - 1].stage.key));
    assert!((850.0..=900.0).contains(&((steps - before) as f64 * STEP_SECONDS)), "{before} and then {steps}");
}

#[test]
fn validation_fits_its_share_of_any_stage_that_can_afford_it() {
    for data in [MONO.to_owned(), format!("{PARALLEL}{VALID}")] {
        let training = trainings(&data, 30_000).pop().unwrap();
        for steps in [300, 1_000, 3_333, 200_000, 10_000_000] {
            let plan = training.validation_plan(steps).unwrap();
            assert!(plan.share <= 0.03 && plan.every <= 5_000 && plan.every < steps, "{plan:?}");
            assert!(plan.is_due(steps) && !plan.is_due(0));
            assert_eq!(plan.criterion, if data == MONO { Criterion::RoundTrip } else { Criterion::Bleu });
        }
    }
}

#[test]
fn by_default_a_plateau_is_stopped_only_once_the_rate_has_decayed_and_a_collapse_sooner() {
    let stops_at = |settings: &str, curve: [f64; 10]| {
        let training = trainings(&format!("{MONO}[validation]\n{settings}"), 30_000).pop().unwrap();
        let plan = training.validation_plan(10_000).unwrap();
        (1..10).find(|&count| plan.stops(&curve[..count], count as u64 * plan.every))
    };
    let plateau = [30.0, 29.0, 28.0, 29.5, 29.0, 28.5, 29.0, 29.5, 29.9, 29.0];
    let collapse = [30.0, 20.0, 10.0, 5.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0];
    let late_gain = [30.0, 29.0, 28.0, 29.5, 29.0, 28.5, 29.0, 31.0, 32.0, 33.0];
    let slow_start = collapse.map(|criterion| criterion / 100.0);
    assert_eq!([plateau, collapse, late_gain, slow_start].map(|it| stops_at("", it)), [Some(9), Some(6), None, None]);
    assert_eq!(stops_at("patience = 2", late_gain), Some(3));
    assert_eq!(stops_at("patience = 0", collapse), None);
}

#[test]
fn text_prepared_ahead_serves_any_recipe_time_and_seed() {
    let submission = submission(&format!("{MONO}{PARALLEL}"));
    for top in ["", "time = '1m'\nseed = 5\n", "recipe = 'xlm'\nsteps = 9\n"] {
        let stages = play(&format!("{top}{MONO}{PARALLEL}"), 3_000_000, 1.0);
        for (at, name) in preparation_outline(&submission.job).into_iter().enumerate() {
            let stage = next_preparation_stage(&submission, &stages[..at]).unwrap().unwrap();
            assert_eq!((name, &stage.key, stage.mode), (&*stage.name, &stages[at].stage.key, stages[at].stage.mode));
        }
        assert_eq!(next_preparation_stage(&submission, &stages[..3]).unwrap(), None);
    }
}

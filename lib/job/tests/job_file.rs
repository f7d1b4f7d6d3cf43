use std::path::{Path, PathBuf};
use std::time::Duration;

use patois_job::{Flags, Job, Objective, Recipe, Schedule, parse_aligned, parse_setting};

const DATA: &str = "[data.mono]\nhsb = 'b.txt'\ndsb = ['a.txt', '/text/c.txt']\n";

fn assemble(text: impl AsRef<[u8]>, flags: Flags) -> anyhow::Result<(Job, PathBuf)> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("job.toml");
    std::fs::write(&path, text)?;
    Ok((Job::assemble(Some(&path), flags)?, folder.path().to_owned()))
}

fn setting(settings: &[&str]) -> Flags {
    Flags { set: settings.iter().map(|text| parse_setting(text).unwrap()).collect(), ..Flags::default() }
}

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, settings: &[&str], expected: &[&str]) {
    let message = format!("{:#}", assemble(text, setting(settings)).unwrap_err());
    for part in expected {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}

#[test]
fn paths_start_at_the_job_file_whatever_its_line_ends() {
    for text in [DATA.to_owned(), format!("\u{feff}{}", DATA.replace('\n', "\r\n"))] {
        let (job, folder) = assemble(text, Flags::default()).unwrap();
        assert_eq!(job.files(), [folder.join("b.txt"), folder.join("a.txt"), "/text/c.txt".into()]);
        assert_eq!(job.languages(), ["dsb", "hsb"]);
    }
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    assert_refused(format!("{DATA}[model]\nwidht = 64\n"), &[], &["job.toml, line 5", "key `widht`", "`width`"]);
    assert_refused(format!("recipe = 'best'\n{DATA}"), &[], &["line 1", "`best`", "`auto`", "`xlm`"]);
    assert_refused(format!("{DATA}en = 3\n"), &[], &["line 4", "a path"]);
    assert_refused(format!("{DATA}hsb = 'again'\n"), &[], &["line 4", "duplicate"]);
    assert_refused(b"seed = 1\n# \xff\n", &[], &["job.toml, line 2", "UTF-8"]);
    assert_refused("novelty = true\nversion = 2\n", &[], &["job.toml", "`version` is 2"]);
    assert_refused("#".repeat(2 << 20), &[], &["1 MiB"]);
    assert_refused("", &[], &["job.toml", "no language"]);
    assert_refused("data.mono.en = 'a'", &[], &["`en` alone"]);
    assert_refused(format!("time = '1m'\nsteps = 3\n{DATA}"), &[], &["`time` and `steps`"]);
}

#[test]
fn every_bad_value_is_named_by_its_key() {
    let out_of_range = "steps=0 time=0s time=400d workers=0 data.max_words=0 tokenizer.vocabulary=5 model.width=40 \
        model.layers=0 model.heads=0 model.dropout=1 model.dropout=nan train.tokens=0 train.learning_rate=0 \
        train.learning_rate=inf train.label_smoothing=-0.1 train.pool=0 train.language_sampling=2 \
        train.checkpoint_steps=0 train.weights.mlm=-1 train.weights.mlm=[] train.weights.mlm=[[0.5,1],[0.5,0]] \
        train.weights.back_translate=[[2,1]] data.mono.en=[] data.mono.en=- data.mono.en=['a','a'] \
        data.parallel=[{en='a'}] data.valid=[{hsb='a',en='b'}] version=7 min_workers=0 min_workers=1025 \
        priority=1001 priority=-1001";
    for text in out_of_range.split_whitespace() {
        assert_refused(DATA, &[text], &[&format!("`{}`", text.split_once('=').unwrap().0)]);
    }
    assert_refused(DATA, &["workers=2", "min_workers=3"], &["`min_workers` is 3", "`workers`, the most, is 2"]);
    assert_refused(DATA, &["model.width=48", "model.heads=4"], &["multiple of 32", "64"]);
    assert_refused(DATA, &["data.mono.a/b=x"], &["\"a/b\""]);
    assert_refused(DATA, &["model.widht=64"], &["--set model.widht=64", "unknown key", "`width`"]);
    assert_refused(DATA, &["model.width=wide"], &["--set model.width=wide"]);
    assert_refused(DATA, &["seed.low=1"], &["`seed` has no keys"]);
}

#[test]
fn flags_add_files_and_replace_settings() {
    let flags = Flags {
        mono: vec![("hsb".into(), "more.txt".into())],
        recipe: Some("xlm".parse().unwrap()),
        steps: Some(20),
        ..setting(&["train.weights.denoise=0.5", "train.precision=f32"])
    };
    let (job, folder) = assemble(format!("time = '15m'\nseed = 9\n{DATA}"), flags).unwrap();
    assert_eq!(job.data.mono["hsb"], [folder.join("b.txt"), std::path::absolute("more.txt").unwrap()]);
    assert_eq!((job.recipe, job.time, job.steps, job.seed), (Recipe::Xlm, None, Some(20), 9));
    assert_eq!(job.train.weights[&Objective::Denoise], Schedule::constant(0.5));

    let (job, _) = assemble(format!("steps = 5\n{DATA}"), setting(&["time=90s"])).unwrap();
    assert_eq!((job.time, job.steps), (Some(Duration::from_secs(90)), None));
}

#[test]
fn a_jobs_size_and_priority_come_from_flags_then_the_file_then_defaults() {
    let chosen = |top: &str, flags| {
        let (job, _) = assemble(format!("{top}{DATA}"), flags).unwrap();
        (job.min_workers, job.workers, job.priority)
    };
    let top = "workers = 4\nmin_workers = 4\npriority = 7\n";
    assert_eq!(chosen("", Flags::default()), (None, None, 0));
    assert_eq!(chosen("min_workers = 9\n", Flags::default()), (Some(9), None, 0));
    assert_eq!(chosen(top, Flags::default()), (Some(4), Some(4), 7));
    let flags = Flags { workers: Some(2), min_workers: Some(1), priority: Some(-1000), ..Flags::default() };
    assert_eq!(chosen(top, flags), (Some(1), Some(2), -1000));
}

#[test]
fn a_pair_keeps_its_order_and_the_commas_of_its_paths() {
    let pair = parse_aligned("en=a,b.txt,de=c=d.txt").unwrap();
    assert_eq!(Vec::from_iter(pair), [("en".into(), "a,b.txt".into()), ("de".into(), "c=d.txt".into())]);
    for text in ["en=a", "en=a,en=b", "en=a,de=b,fr=c", "a,b", "en=,de=b"] {
        assert!(parse_aligned(text).is_err(), "{text}");
    }
}

#[test]
fn a_written_job_loads_as_itself_from_another_folder() {
    let everything = "recipe=xlm seed=3 time=90m workers=2 data.max_words=80 tokenizer.vocabulary=900 model.width=64 \
        model.layers=2 model.heads=4 model.dropout=0 train.tokens=500 train.learning_rate=3e-4 train.pool=4 \
        train.label_smoothing=0.2 train.language_sampling=0.5 train.precision=bf16 train.checkpoint_steps=7 \
        train.weights.back_translate=[[0,0],[0.5,1]] data.mono.pt-BR=it's\\\"ž\".txt \
        data.parallel=[{hsb='p',de='q'},{de='r',dsb='s'}] data.valid=[{hsb='v',dsb='w'}] min_workers=2 priority=-5 \
        init_from=base validation.enabled=false validation.criterion=round-trip validation.every=9 validation.lines=8 \
        validation.patience=0 validation.average=2";
    for settings in [vec![], vec!["steps=5"], everything.split_whitespace().collect()] {
        let (job, _) = assemble(DATA, setting(&settings)).unwrap();
        let (loaded, _) = assemble(job.to_toml().unwrap(), Flags::default()).unwrap();
        // As text, which also compares the order of languages.
        let json = serde_json::to_string(&job).unwrap();
        assert_eq!(serde_json::to_string(&loaded).unwrap(), json);
        assert_eq!(serde_json::from_str::<Job>(&json).unwrap(), job);
    }
}

#[test]
fn the_shipped_configs_load() {
    let published = ["xlm.toml", "gpus-8.toml", "gpus-64.toml"].map(|name| (name, Recipe::Xlm));
    for (name, recipe) in [("auto.toml", Recipe::Auto)].into_iter().chain(published) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../configs").join(name);
        assert_eq!(Job::load(&path).unwrap().recipe, recipe);
    }
}

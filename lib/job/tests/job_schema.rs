//! What helps with writing a job file: its schema, held against a real validator, and suggestions.

use std::fs;
use std::path::{Path, PathBuf};

use patois_job::{Flags, Job, parse_setting, schema};
use serde_json::Value;

const DATA: &str = "[data.mono]\nen = 'a'\nde = ['b', 'c#encoding=utf-8']\n";

fn configs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../configs")
}

fn validate(job: &str) -> Result<(), String> {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:patois:job", serde_json::from_str(&schema()).unwrap()).unwrap();
    let compiled = compiler.compile("urn:patois:job", &mut schemas).unwrap();
    schemas.validate(&toml::from_str::<Value>(job).unwrap(), compiled).map_err(|error| format!("{error:#}"))
}

fn assemble(text: impl AsRef<[u8]>, flags: Flags) -> Result<Job, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    Job::assemble(Some(file.path()), flags).map_err(|error| format!("{error:#}"))
}

#[test]
fn the_committed_schema_is_current() {
    let committed = fs::read_to_string(configs().join("job.schema.json")).unwrap();
    assert!(committed == schema(), "run `patois schema > configs/job.schema.json`");
}

#[test]
fn every_config_and_what_init_writes_passes() {
    let files = fs::read_dir(configs()).unwrap().map(|entry| entry.unwrap().path());
    let files = Vec::from_iter(files.filter(|file| file.extension().is_some_and(|extension| extension == "toml")));
    assert!(files.len() >= 4);
    for file in files {
        validate(&fs::read_to_string(&file).unwrap()).unwrap();
        validate(&Job::load(&file).unwrap().to_toml().unwrap()).unwrap();
    }
}

#[test]
fn the_schema_and_the_program_agree() {
    let good = "time='2h' steps=1 model.dropout=0 train.optimiser='muon' train.weights.denoise=1 priority=-3 \
        train.weights.translate=[[0,1],[1,0.5]] data.valid=[{en='a',de='b'}] data.encoding='latin2'";
    let bad = "stepz=1 steps=0 steps='1' version=2 recipe='best' model.widht=64 model.dropout=0.95 seed=-1 time=5 \
        train.optimiser='sgd' train.weights.noise=1 train.weights.denoise=[[0]] data.valid=[{en='a'}] \
        data.parallel=[{en='a','d/e'='b'}] data.mono.fr=1 data.mono.9='a'";
    for (settings, is_good) in [(good, true), (bad, false)] {
        for setting in settings.split_whitespace() {
            let job = format!("data.mono.en = 'x'\ndata.mono.de = ['y']\n{setting}\n");
            let verdicts = (validate(&job), assemble(&job, Flags::default()).map(drop));
            assert_eq!((verdicts.0.is_ok(), verdicts.1.is_ok()), (is_good, is_good), "{setting}: {verdicts:?}");
        }
    }
}

#[test]
fn a_slip_gets_the_same_suggestion_in_a_file_and_in_set() {
    for (setting, expected) in [
        ("model.widht=64", "did you mean `width`?"),
        ("modle.width=64", "did you mean `model`?"),
        ("train.optimizer='adam'", "did you mean `optimiser`?"),
        ("train.Learning-Rate=0.1", "did you mean `learning_rate`?"),
        ("train.lr=0.1", "did you mean `learning_rate`?"),
        ("dropout=0.1", "did you mean `model.dropout`"),
        ("model.vocab_size=900", "did you mean `tokenizer.vocabulary`"),
        ("train.steps=9", "did you mean `steps` at the top level"),
        ("train.epochs=9", "`steps` or `time`"),
        ("train.warmup_steps=9", "the recipe chooses the warm-up"),
        ("recipe='XLM'", "did you mean `xlm`?"),
        ("train.precision='fp32'", "did you mean `f32`?"),
        ("train.weights.backtranslate=1", "did you mean `back_translate`?"),
        ("model.colour=1", "unknown key `colour`, expected one of"),
        ("steps='9'", "a whole number from 0, without quotes"),
        ("data.mono.time='15m'", "move that line above"),
    ] {
        let in_file = assemble(format!("{setting}\ndata.mono.en = 'a'\ndata.mono.de = 'b'"), Flags::default());
        let in_set = assemble(DATA, Flags { set: vec![parse_setting(setting).unwrap()], ..Flags::default() });
        for message in [in_file.unwrap_err(), in_set.unwrap_err()] {
            assert!(message.contains(expected), "{setting}: {message}");
        }
    }
}

#[test]
fn pasted_characters_are_named() {
    for (line, cause) in [("seed =\u{a0}1", "no-break space"), ("recipe = “auto”", "curly quotes")] {
        assert!(assemble(format!("{line}\n{DATA}"), Flags::default()).unwrap_err().contains(cause));
    }
}

#[test]
fn an_encoding_reaches_every_file_without_its_own() {
    let names = |job: Job| Vec::from_iter(job.files().iter().map(|file| file.file_name().unwrap().to_owned()));
    let text = format!("[data]\nencoding = 'latin2'\n{DATA}");
    let job = assemble(&text, Flags::default()).unwrap();
    assert_eq!(assemble(job.to_toml().unwrap(), Flags::default()).unwrap(), job);
    assert_eq!(names(job), ["a#encoding=latin2", "b#encoding=latin2", "c#encoding=utf-8"]);
    let flags = Flags { encoding: Some("gbk".into()), ..Flags::default() };
    assert_eq!(names(assemble(&text, flags).unwrap()), ["a#encoding=gbk", "b#encoding=gbk", "c#encoding=utf-8"]);
}

#[test]
fn a_job_file_may_be_utf16() {
    let utf16 = Vec::from_iter(format!("\u{feff}{DATA}").encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(assemble(&utf16, Flags::default()), assemble(DATA, Flags::default()));
    assert!(assemble(&utf16[..utf16.len() - 1], Flags::default()).unwrap_err().contains("invalid UTF-16LE"));
}

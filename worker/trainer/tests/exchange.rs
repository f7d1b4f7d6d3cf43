//! `patois export` and `patois import` against the real transformers and CTranslate2. One Python process serves all
//! cases, since starting it is the slow part.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::thread;

use patois_corpus::{EOS, FIRST_WORD, Tokenizer};
use patois_job::Precision;
use patois_model::import::Encoder;
use patois_model::{Hardware, Network, Sequence};
use patois_tests::{Sandbox, TINY};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tch::{Device, Tensor};

const TEXT: &str = "--parallel dia=train.dia,std=train.std";
const SHORTLY: &str = "--steps 100 --set validation.enabled=false --set train.tokens=300 --set train.precision=f32";
/// The originals have every character of these.
const KNOWN: [&str; 3] =
    ["Café (open) costs 3,50 or 2.5% - \"really\"?!", "They don't e-mail the U.S. office...", "ÉTÉ, aaaaa; a/b #1"];
/// Only the corpus has all of these.
const RARE: [&str; 3] = ["Snow☃man „ǆ“ 東京 mi\u{200c}ra", "<pad> </s> <s> <unk> <mask> [SEP] ##a <0x41>", "a </w> b"];
const UNSEEN: &str = "ᚠᚢ, tail🙂 end";

struct Python(Child, Mutex<BufReader<ChildStdout>>);

impl Python {
    fn start(sandbox: &Sandbox) -> Self {
        let mut command = Command::new(std::env::var("PATOIS_PYTHON").expect("`make test` sets PATOIS_PYTHON"));
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/exchange.py")).current_dir(sandbox.path(""));
        let mut child =
            command.env("HF_HUB_OFFLINE", "1").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(child, Mutex::new(answers))
    }

    #[track_caller]
    fn call<T: DeserializeOwned>(&self, call: Value) -> T {
        let (mut answers, mut answer) = (self.1.lock().unwrap(), String::new());
        writeln!(self.0.stdin.as_ref().unwrap(), "{call}").unwrap();
        answers.read_line(&mut answer).unwrap();
        serde_json::from_str(&answer).unwrap_or_else(|error| panic!("{} of {}: {error}", call[0], call[1]))
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn export_and_import() {
    let sandbox = &Sandbox::with_demo_data();
    let python = &Python::start(sandbox);
    let known = sandbox.read("train.dia") + &sandbox.read("train.std") + &KNOWN.join("\n");
    for file in ["train.dia", "train.std"] {
        sandbox.write(file, sandbox.read(file) + &[KNOWN, RARE].concat().join("\n") + "\n");
    }
    let import = &|name: &str| {
        python.call::<()>(json!(["make", name, known]));
        let job = format!("{TEXT} {SHORTLY} --set train.optimiser=muon --set train.learning_rate=0.005");
        let printed = sandbox.run(&format!("import {name} {job} --out {name}-start")).ok().stdout;
        has_the_hidden_states_of_transformers(sandbox, python, name);
        loses_no_text(sandbox, name);
        printed
    };
    thread::scope(|scope| {
        for name in ["bert", "xlm-roberta", "xlm"] {
            scope.spawn(move || {
                sandbox.run(import(name).strip_prefix("patois ").unwrap()).ok();
                exports_what_translate_writes(sandbox, python, &format!("{name}-start-run"));
            });
        }
        sandbox.run(&format!("train {TEXT} {TINY} {SHORTLY} --set train.checkpoint_steps=999 --out native")).ok();
        exports_what_translate_writes(sandbox, python, "native");
        import("bert-uncased");
    });
    thread::scope(|scope| {
        scope.spawn(|| export_refuses_and_overwrites_nothing(sandbox));
        caps_the_vocabulary(sandbox);
        finds_a_name_in_the_cache(sandbox);
        scope.spawn(|| import_refuses_and_overwrites_nothing(sandbox));
        import_refuses_damaged_models(sandbox);
    });
    assert!(!sandbox.path("refused").exists() && sandbox.glob(".patois-*").is_empty());
}

fn tokenizer(sandbox: &Sandbox, folder: &str) -> Tokenizer {
    Tokenizer::load(&sandbox.path(folder).join("tokenizer.json")).unwrap()
}

fn manifest(sandbox: &Sandbox, folder: &str) -> Value {
    serde_json::from_str(&sandbox.read(&format!("{folder}/manifest.json"))).unwrap()
}

fn exports_what_translate_writes(sandbox: &Sandbox, python: &Python, run: &str) {
    let model = format!("{run}/model");
    let (tokenizer, text) = (tokenizer(sandbox, &model), sandbox.read("train.std"));
    let longest = manifest(sandbox, &model)["training"]["text"]["longest"].as_u64().unwrap() as usize;
    let lines = Vec::from_iter(text.lines().filter(|line| tokenizer.split(line, longest).unwrap().len() == 1).take(24));
    // This is not the order of the languages' numbers.
    let direction = "--from std --to dia";
    let translate = format!("translate {run} {direction} --beam 1 --precision f32");
    let expected = sandbox.run_with_input(&translate, lines.join("\n")).ok().stdout;
    assert!(BTreeSet::from_iter(expected.lines()).len() > 1, "{run} writes the same for any source: {expected}");
    for format in ["hf", "ctranslate2"] {
        let out = format!("{run}-{format}");
        sandbox.run(&format!("export {run} --format {format} {direction} --out {out}")).ok();
        let found: Vec<String> = python.call(json!([format!("{format}_translate"), out, lines]));
        assert_eq!(found, Vec::from_iter(expected.lines()), "{out}");
    }

    let lines = [&KNOWN[..], &RARE, &["  Cafe\u{301}\u{a0}\t(open) ", ""]].concat();
    let found: Vec<(Vec<u32>, String)> = python.call(json!(["hf_tokenise", format!("{run}-hf"), lines]));
    for (line, found) in lines.into_iter().zip(found) {
        let ids = tokenizer.encode(line).unwrap();
        assert_eq!(found, ([&ids[..], &[EOS]].concat(), tokenizer.decode(&ids).unwrap()), "{run}: {line}");
    }
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, arguments: &str, reason: &str) {
    let output = sandbox.command(arguments).env("HF_HUB_OFFLINE", "1").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains(reason), "{arguments}: {message}");
}

fn export_refuses_and_overwrites_nothing(sandbox: &Sandbox) {
    let export = |rest| format!("export native --format ctranslate2 --from std {rest}");
    let config = sandbox.read("native-hf/config.json");
    assert_refused(sandbox, &export("--to dia --out native-hf"), "not empty");
    assert_refused(sandbox, &export("--to dia --out native-hf/config.json"), "is a file");
    assert_eq!(sandbox.read("native-hf/config.json"), config);
    assert_refused(sandbox, &export("--to de --out refused"), "no language `de`");
    fs::create_dir(sandbox.path("empty")).unwrap();
    sandbox.run(&export("--to dia --out empty")).ok();
    assert!(sandbox.path("empty/model.bin").is_file());
}

fn has_the_hidden_states_of_transformers(sandbox: &Sandbox, python: &Python, name: &str) {
    #[derive(Deserialize)]
    struct Expected {
        ids: Vec<u32>,
        whole: Vec<f32>,
        bare: Vec<f32>,
    }
    let (start, text) = (format!("{name}-start"), sandbox.read("train.std"));
    let lines = Vec::from_iter(text.lines().take(20).chain(KNOWN));
    let expected: Vec<Expected> = python.call(json!(["encode", name, lines, "std"]));
    let hardware = Hardware::new(Device::Cpu, Precision::F32, 2);

    let encoder = Encoder::load(&|file| Ok(Some(sandbox.path(name).join(file)).filter(|path| path.exists()))).unwrap();
    let sequences = Vec::from_iter(lines.iter().map(|line| encoder.sequence(line, "std").unwrap()));
    let whole = encoder.network(hardware).unwrap().hidden_states(&sequences);
    assert_eq!(encoder.sequence(&text, "std").unwrap().ids[255..], expected[0].ids[expected[0].ids.len() - 1..]);

    let tokenizer = tokenizer(sandbox, &start);
    let architecture = serde_json::from_value(manifest(sandbox, &start)["architecture"].take()).unwrap();
    let mut network = Network::blank(architecture, hardware);
    network.load(Tensor::read_safetensors(sandbox.path(&start).join("weights.safetensors")).unwrap()).unwrap();
    let sentences = lines.iter().map(|line| Sequence::sentence(&tokenizer.encode(line).unwrap(), 1));
    let trimmed = network.hidden_states(&Vec::from_iter(sentences));

    for (at, expected) in expected.iter().enumerate() {
        assert_eq!(sequences[at].ids, expected.ids, "{name}: {}", lines[at]);
        for (found, expected) in [(&whole[at], &expected.whole), (&trimmed[at], &expected.bare)] {
            assert_eq!(found.numel(), expected.len(), "{name}: {}", lines[at]);
            let error = (found.flatten(0, 1) - Tensor::from_slice(expected)).abs().max().double_value(&[]);
            assert!(error < 1e-4, "{name} is off by {error}: {}", lines[at]);
        }
    }
}

fn loses_no_text(sandbox: &Sandbox, name: &str) {
    let tokenizer = tokenizer(sandbox, &format!("{name}-start"));
    let (text, long) = (sandbox.read("train.std") + &sandbox.read("test.dia"), "ab".repeat(200));
    for line in text.lines().chain([UNSEEN, &long]) {
        let ids = tokenizer.encode(line).unwrap();
        assert!(ids.iter().all(|&id| id >= FIRST_WORD), "{name}: {line}");
        assert_eq!(tokenizer.decode(&ids).unwrap(), line, "{name}");
    }
}

fn caps_the_vocabulary(sandbox: &Sandbox) {
    let size = tokenizer(sandbox, "xlm-start").size() - 100;
    sandbox.run(&format!("import xlm {TEXT} --set tokenizer.vocabulary={size} --out capped-start")).ok();
    assert_eq!(tokenizer(sandbox, "capped-start").size(), size);
    loses_no_text(sandbox, "capped");
}

fn finds_a_name_in_the_cache(sandbox: &Sandbox) {
    sandbox.write("hub/models--someone--bert/refs/main", "abc123");
    for file in sandbox.glob("bert/*") {
        let name = file.file_name().unwrap().display();
        sandbox.write(&format!("hub/models--someone--bert/snapshots/abc123/{name}"), fs::read(&file).unwrap());
    }
    let mut command = sandbox.command(&format!("import someone/bert {TEXT} --out named"));
    assert!(
        command.env("HF_HUB_CACHE", sandbox.path("hub")).env("HF_HUB_OFFLINE", "1").output().unwrap().status.success()
    );
    let weights = |folder| manifest(sandbox, folder)["checksums"]["weights.safetensors"].take();
    assert_eq!(weights("named"), weights("bert-start"));
}

fn import_refuses_and_overwrites_nothing(sandbox: &Sandbox) {
    let import = |name| format!("import {name} {TEXT} --out refused");
    assert_refused(sandbox, &format!("import bert {TEXT} --out native"), "not empty");
    assert_refused(sandbox, &import("someone/absent"), "HF_HUB_OFFLINE");
    assert_refused(sandbox, &import("./absent"), "neither a folder");
    assert_refused(sandbox, &import("native-hf"), "model_type is \"bart\"");
    assert_refused(sandbox, &import("bert-uncased --set model.width=64"), "`model.width`");
    assert_refused(sandbox, "export bert-start --format hf --from std --to dia --out refused", "only pretrained");
}

fn import_refuses_damaged_models(sandbox: &Sandbox) {
    let import = |name| format!("import {name} {TEXT} --out refused");
    let config = sandbox.read("bert/config.json");
    let edit = |key: &str, value: Value| {
        let mut config: Value = serde_json::from_str(&config).unwrap();
        config[key] = value;
        sandbox.write("bert/config.json", config.to_string());
    };
    edit("hidden_act", "relu".into());
    assert_refused(sandbox, &import("bert"), "hidden_act");
    edit("intermediate_size", 64.into());
    assert_refused(sandbox, &import("bert"), "does not fit");
    edit("layer_norm_eps", 0.001.into());
    sandbox.run(&format!("import bert {TEXT} --out coarse")).ok();
    assert!(sandbox.run("check coarse/job.toml").ok().stdout.contains("cannot be exported as hf"));
    for (name, file) in [("bert", "bert/model.safetensors"), ("xlm", "xlm/pytorch_model.bin")] {
        sandbox.write(file, &fs::read(sandbox.path(file)).unwrap()[..20_000]);
        assert_refused(sandbox, &import(name), file);
    }
}

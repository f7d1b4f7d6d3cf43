//! `patois bench` and bench/tuned_pytorch.py time the same model: the same weights and batch give the same results.

use std::collections::BTreeSet;
use std::process::Command;

use patois_corpus::{FIRST_WORD, noise};
use patois_job::{Optimiser, POSITIONS, Precision, Shape};
use patois_kernels::collective::Group;
use patois_model::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;
use serde_json::{Value, json};
use tch::{Device, Kind, Tensor};

const VOCABULARY: u32 = 300;
const ARCHITECTURE: Architecture =
    Architecture { shape: Shape::new(64, 2, 4), vocabulary: VOCABULARY as usize, languages: 2, decoder: true };

#[derive(Deserialize)]
struct Yardstick {
    /// The loss and the gradient's norm.
    translation: [f64; 2],
    mlm: [f64; 2],
    generated: Vec<Vec<u32>>,
}

/// No gain is 1 and no bias 0, and positions weigh enough that it does not write one token over and over.
fn network(precision: Precision) -> Network {
    let mut network = Network::random(ARCHITECTURE, Hardware::new(Device::Cpu, precision, 2), 5);
    let ripple = Tensor::arange(network.weights().size()[0], (Kind::Double, Device::Cpu)).square().sin() * 0.1;
    let mut weights = ARCHITECTURE.named(&(network.weights() + ripple.to_kind(Kind::Float)));
    weights.iter_mut().filter(|(name, _)| name == "embedding.positions").for_each(|(_, table)| *table *= 6.0);
    network.load(weights).unwrap();
    network
}

fn yardstick(case: &Value) -> Yardstick {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("case.json"), case.to_string()).unwrap();
    let weights = ARCHITECTURE.named(network(Precision::F32).weights());
    Tensor::write_npz(&weights, folder.path().join("weights.npz")).unwrap();
    let mut python = Command::new(std::env::var("PATOIS_PYTHON").expect("`make test` sets PATOIS_PYTHON"));
    let output = python.arg("tests/yardstick.py").arg(folder.path()).env("PYTHONPATH", "../../bench").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn figures(precision: Precision, examples: &[Example]) -> [f64; 2] {
    let mut learner = Learner::new(network(precision), Optimiser::Adam, 0.0, 0.0);
    let _ = learner.accumulate(examples.to_vec(), 0, &[]);
    let reduced = Reduced::read(&learner.update(0.0, &Group::solo()).unwrap()).unwrap();
    [reduced.loss, reduced.gradient_norm]
}

#[test]
fn losses_gradients_and_generated_ids_are_the_yardsticks() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut words = |count| Vec::from_iter((0..count).map(|_| random.random_range(FIRST_WORD..VOCABULARY)));
    let sources = [3, 17, 9, 30, 12].map(&mut words);
    let targets = [5, 14, 9, 26, 21].map(&mut words);
    let pair = |(source, target): (&Vec<u32>, &Vec<u32>)| Example::Pair {
        source: Sequence::sentence(source, 1),
        target: Sequence::sentence(target, 0),
    };
    let pairs = Vec::from_iter(sources.iter().zip(&targets).map(pair));

    let (mut masked, mut windows, mut places, mut labels) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (row, ids) in [POSITIONS - 1; 3].map(words).iter().enumerate() {
        let mut text = Sequence::sentence(ids, 0);
        let answers = noise::mask(&mut text.ids, VOCABULARY, &mut random);
        places.extend(answers.iter().map(|(place, _)| row * POSITIONS + place));
        labels.extend(answers.iter().map(|&(_, id)| id));
        windows.push(text.ids.clone());
        masked.push(Example::Masked { text, answers });
    }

    let expected = yardstick(&json!({
        "shape": ARCHITECTURE.shape, "vocabulary": VOCABULARY, "sources": sources, "targets": targets,
        "windows": windows, "places": places, "answers": labels,
    }));
    for (precision, tolerance) in [(Precision::F32, 1e-4), (Precision::Integer, 2e-2), (Precision::Bf16, 2e-2)] {
        for (task, examples, expected) in
            [("translation", &pairs, expected.translation), ("mlm", &masked, expected.mlm)]
        {
            let found = figures(precision, examples);
            let close = found.iter().zip(expected).all(|(found, expected)| (found / expected - 1.0).abs() < tolerance);
            assert!(close, "{task} in {precision:?} gives {found:?}, and the yardstick {expected:?}");
        }
    }

    let requests = sources.each_ref().map(|ids| Request { ids, from: 1, to: 0, limit: ids.len() });
    let generated = network(Precision::F32).translate(&requests, Search::Forced);
    for ((ours, theirs), source) in generated.iter().zip(&expected.generated).zip(&sources) {
        assert_eq!(ours[..], theirs[..source.len()]);
    }
    assert!(BTreeSet::from_iter(generated.iter().flatten()).len() > 5, "too dull to tell apart: {generated:?}");
}

//! The explicit backward pass and the cached decoder against PyTorch's autograd.

mod common;

use std::process::Command;

use common::*;
use patois_job::{Optimiser, Precision};
use patois_kernels::collective::Group;
use patois_model::*;
use serde_json::{Value, json};
use tch::{Device, Kind, Tensor};

const SMOOTHING: f64 = 0.1;

fn pytorch(network: &Network, examples: &[Example]) -> Value {
    let text = |text: &Sequence| json!({"ids": text.ids, "positions": text.positions, "languages": text.languages});
    let (mut pairs, mut masked) = (Vec::new(), Vec::new());
    for example in examples {
        match example {
            Example::Pair { source, target } => pairs.push([text(source), text(target)]),
            Example::Masked { text: sequence, answers } => masked.push((text(sequence), answers)),
        }
    }
    let weights = ARCHITECTURE.named(network.weights()).into_iter();
    let weights: Vec<_> =
        weights.map(|(name, x)| (name, x.size(), Vec::<f32>::try_from(x.view([-1])).unwrap())).collect();
    let shape = ARCHITECTURE.shape;
    let case = json!({
        "weights": weights, "pairs": pairs, "masked": masked,
        "heads": shape.heads, "layers": shape.layers, "smoothing": SMOOTHING,
    });
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("case.json"), case.to_string()).unwrap();
    let python = std::env::var("PATOIS_PYTHON").expect("`make test` sets PATOIS_PYTHON");
    let output = Command::new(python).arg("tests/reference.py").arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn assert_close(what: &str, found: &Tensor, expected: &Value, tolerance: f64) {
    let expected = Tensor::from_slice(&serde_json::from_value::<Vec<f64>>(expected.clone()).unwrap());
    let error = ((found.to_kind(Kind::Double).view([-1]) - &expected).norm() / expected.norm()).double_value(&[]);
    assert!(error < tolerance, "{what} is off by {error}");
}

#[test]
fn logits_loss_and_gradients_match_pytorch() {
    let examples = examples();
    let expected = pytorch(&uneven_network(Hardware::new(Device::Cpu, Precision::F32, 1)), &examples);
    let plain = Hardware { ops: patois_kernels::ops::plain(), ..Hardware::new(Device::Cpu, Precision::F32, 1) };
    let [fused, bf16] = [Precision::F32, Precision::Bf16].map(|precision| Hardware::new(Device::Cpu, precision, 2));
    let integer = Hardware::new(Device::Cpu, Precision::Integer, 2);
    for (hardware, tolerance) in [(plain, 2e-5), (fused, 2e-5), (integer, 2e-3), (bf16, 8e-2)] {
        let mut network = uneven_network(hardware);
        let pairs = examples.iter().filter_map(|example| match example {
            Example::Pair { source, target } => Some((source, target)),
            Example::Masked { .. } => None,
        });
        for (at, (source, target)) in pairs.enumerate() {
            let [(source, from), (target, to)] =
                [source, target].map(|text| (&text.ids[..text.ids.len() - 1], text.languages[0].into()));
            let logits = network.logits(Request { ids: source, from, to, limit: 0 }, target);
            assert_close(
                "a row of logits",
                &logits,
                &expected["logits"][at],
                if hardware.quantises { 5e-2 } else { tolerance },
            );
        }

        let mut learner = Learner::new(network, Optimiser::Adam, 0.0, SMOOTHING);
        for (name, gradient) in ARCHITECTURE.named(learner.accumulate(examples.clone(), 0, &[])) {
            assert_close(&name, &gradient, &expected["gradients"][&name], tolerance);
        }
        let loss = Reduced::read(&learner.update(0.0, &Group::solo()).unwrap()).unwrap().loss;
        assert_close("the loss", &Tensor::from(loss), &json!([expected["loss"]]), tolerance);
    }
}

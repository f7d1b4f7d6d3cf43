//! Whether a device's tuned operations give what the plain ones give on the CPU in f32.

use anyhow::Result;
use patois_corpus::{FIRST_WORD, noise};
use patois_job::{Optimiser, Precision, Shape};
use patois_model::{Architecture, Example, Hardware, Learner, Network, Reduced, Request, Search, Sequence};
use patois_proto::trainer::{Check, Device};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::Tensor;

use crate::device::Claimed;

const VOCABULARY: u32 = 500;
const ARCHITECTURE: Architecture = Architecture {
    shape: Shape { width: 128, layers: 2, heads: 4 },
    vocabulary: VOCABULARY as usize,
    languages: 2,
    decoder: true,
};

struct Outcome {
    gradients: Vec<(String, Tensor)>,
    /// Before an update and after it.
    losses: [f64; 2],
    translations: Vec<Vec<u32>>,
}

pub fn checks(device: Device) -> Result<Vec<Check>> {
    let device = Claimed::new(device)?;
    let plain = Hardware { ops: patois_kernels::ops::plain(), ..Hardware::new(tch::Device::Cpu, Precision::F32, 1) };
    let (expected, mut checks) = (outcome(plain)?, Vec::new());
    for (name, precision, tolerance) in [("f32", Precision::F32, 1e-3), ("bf16", Precision::Bf16, 6e-2)] {
        let found = outcome(device.hardware(precision))?;
        let mut check = |what: &str, error: f64, tolerance: f64, whose: &str| {
            let detail = format!("{whose}off by {error:.1e}, where {tolerance:.0e} is allowed");
            checks.push(Check { name: format!("{name} {what}"), ok: error <= tolerance, detail });
        };
        let [before, after] = [0, 1].map(|at| (found.losses[at] / expected.losses[at] - 1.0).abs());
        check("loss", before, tolerance / 10.0, "");
        check("loss after an update", after, tolerance / 2.0, "");
        let errors = found.gradients.iter().zip(&expected.gradients).map(|((name, found), (_, expected))| {
            (name, ((found - expected).norm() / expected.norm()).double_value(&[]).abs())
        });
        let (worst, error) = errors.max_by(|a, b| a.1.total_cmp(&b.1)).expect("there are parameters");
        check("gradients", error, tolerance, &format!("{worst} is furthest "));
        // Rounding can turn a near tie, after which a sentence goes its own way.
        let differing = found.translations.iter().zip(&expected.translations).filter(|(a, b)| a != b).count();
        check("share of translations", differing as f64 / found.translations.len() as f64, 0.05 + 5.0 * tolerance, "");
    }
    Ok(checks)
}

fn outcome(hardware: Hardware) -> Result<Outcome> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut sentence =
        |_| (0..random.random_range(1..40)).map(|_| random.random_range(FIRST_WORD..VOCABULARY)).collect();
    let sentences: Vec<Vec<u32>> = (0..36).map(&mut sentence).collect();
    let mut examples = Vec::new();
    for [source, target, text] in sentences.as_chunks().0 {
        examples.push(Example::Pair { source: Sequence::sentence(source, 0), target: Sequence::sentence(target, 1) });
        let mut text = Sequence::sentence(text, 1);
        examples.push(Example::Masked { answers: noise::mask(&mut text.ids, VOCABULARY, &mut random), text });
    }

    let mut learner = Learner::new(Network::random(ARCHITECTURE, hardware, 1), Optimiser::Muon, 0.0, 0.1);
    let requests: Vec<_> =
        sentences.iter().map(|ids| Request { ids, from: 0, to: 1, limit: ids.len().min(6) }).collect();
    let translations =
        [Search::Greedy, Search::Beam(3)].map(|search| learner.network.translate(&requests, search)).concat();
    let (mut losses, mut gradients) = ([0.0; 2], Vec::new());
    for loss in &mut losses {
        gradients.push(learner.accumulate(examples.clone(), 0, &[]).to_device(tch::Device::Cpu).copy());
        *loss = Reduced::read(&learner.update(1e-3)?.to_device(tch::Device::Cpu))?.loss;
    }
    Ok(Outcome { gradients: ARCHITECTURE.named(&gradients[0]), losses, translations })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_fused_cpu_model_agrees_with_the_plain_one() {
        for check in super::checks(super::Device::Cpu { threads: 2 }).unwrap() {
            assert!(check.ok, "{}: {}", check.name, check.detail);
        }
    }
}

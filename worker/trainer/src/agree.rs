//! Whether a device's tuned operations give what the plain ones give on the CPU in f32, and its graphs and hand-written
//! kernels what it gives without them. The switches are ignored.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;
use patois_corpus::{FIRST_WORD, noise};
use patois_job::{Optimiser, Precision, Shape};
use patois_kernels::collective::Group;
use patois_kernels::ops::{self, Ops};
use patois_model::{Architecture, Example, Hardware, Learner, Network, Reduced, Request, Search, Sequence};
use patois_proto::trainer::{Check, Device};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::Tensor;

use crate::device::Claimed;
use crate::doctor::panic_message;

const VOCABULARY: u32 = 504;
/// The error that bf16 is allowed.
const BF16: f64 = 6e-2;
const ARCHITECTURE: Architecture =
    Architecture { shape: Shape::new(128, 2, 4), vocabulary: VOCABULARY as usize, languages: 2, decoder: true };

struct Outcome {
    gradients: Vec<(String, Tensor)>,
    /// Before an update and after it.
    losses: [f64; 2],
    translations: Vec<Vec<u32>>,
}

/// A name, an error, how much of it is allowed, and whose it is.
type Measure = (String, f64, f64, String);

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    /// A group that fails leaves the others to run. Progress goes to standard error, in case the device ends the process.
    fn add(&mut self, group: &str, measure: impl FnOnce() -> Result<Vec<Measure>>) {
        let check = |(what, error, tolerance, whose): Measure| Check {
            name: format!("{group} {what}"),
            ok: error <= tolerance,
            detail: format!("{whose}off by {error:.1e}, where {tolerance:.0e} is allowed"),
        };
        let checks = match catch_unwind(AssertUnwindSafe(measure)).unwrap_or_else(|panic| Err(panic_message(panic))) {
            Ok(measures) => measures.into_iter().map(check).collect(),
            Err(error) => vec![Check { name: group.into(), ok: false, detail: format!("{error:#}") }],
        };
        eprintln!("{group}: {}", if checks.iter().all(|check| check.ok) { "ok" } else { "FAILED" });
        self.0.extend(checks);
    }
}

pub fn checks(device: Device) -> Result<Vec<Check>> {
    let claimed = Claimed::new(device)?;
    let plain = outcome(Hardware { ops: ops::plain(), ..Hardware::new(tch::Device::Cpu, Precision::F32, 1) })?;
    let eager = |precision| {
        let hardware = claimed.hardware(precision);
        Hardware { graphs: false, ops: ops::tuned(hardware.device, hardware.kind), ..hardware }
    };
    let mut checks = Checks::default();
    for (name, precision, tolerance) in [("f32", Precision::F32, 1e-3), ("bf16", Precision::Bf16, BF16)] {
        let mut found = None;
        checks.add(name, || Ok(compare(found.insert(outcome(eager(precision))?), &plain, tolerance)));
        let graphs = Hardware { graphs: true, ..eager(precision) };
        checks.add(&format!("{name} graphs"), || {
            let mut measures = compare(&outcome(graphs)?, found.as_ref().unwrap_or(&plain), tolerance);
            measures.extend(masks(graphs)?);
            Ok(measures)
        });
    }
    if !claimed.device.is_cuda() {
        // Its 8-bit translations round about as much as bf16.
        checks.add("integer", || Ok(compare(&outcome(claimed.hardware(Precision::Integer))?, &plain, BF16)));
    }
    if let tch::Device::Cuda(index) = claimed.device {
        let each = |ops: &dyn Ops| {
            let errors = ops::compare_kernels(ops, claimed.device).into_iter();
            errors.map(|(name, error)| (name.to_owned(), error, 2e-2, String::new())).collect::<Vec<_>>()
        };
        checks.add("libtorch's", || Ok(each(eager(Precision::Bf16).ops)));
        // Last, since a kernel that faults leaves the GPU unusable.
        let mut kernels = None;
        checks.add("hand-written", || Ok(each(*kernels.insert(ops::hand_written(index)?))));
        if let Some(ops) = kernels {
            let hardware = Hardware { ops, graphs: true, ..eager(Precision::Bf16) };
            checks.add("hand-written, in graphs,", || {
                Ok([compare(&outcome(hardware)?, &plain, BF16), masks(hardware)?].concat())
            });
        }
    }
    Ok(checks.0)
}

fn compare(found: &Outcome, expected: &Outcome, tolerance: f64) -> Vec<Measure> {
    let [before, after] = [0, 1].map(|at| (found.losses[at] / expected.losses[at] - 1.0).abs());
    let errors = found.gradients.iter().zip(&expected.gradients).map(|((name, found), (_, expected))| {
        (name, ((found - expected).norm() / expected.norm()).double_value(&[]).abs())
    });
    let (worst, error) = errors.max_by(|a, b| a.1.total_cmp(&b.1)).expect("there are parameters");
    // Rounding can turn a near tie, after which a sentence goes its own way.
    let differing = found.translations.iter().zip(&expected.translations).filter(|(a, b)| a != b).count();
    let share = differing as f64 / found.translations.len() as f64;
    vec![
        ("loss".into(), before, tolerance / 10.0, String::new()),
        ("loss after an update".into(), after, tolerance / 2.0, String::new()),
        ("gradients".into(), error, tolerance, format!("{worst} is furthest ")),
        ("share of translations".into(), share, 0.05 + 5.0 * tolerance, String::new()),
    ]
}

fn sentences() -> Vec<Vec<u32>> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let sentence = |_| (0..random.random_range(1..40)).map(|_| random.random_range(FIRST_WORD..VOCABULARY)).collect();
    (0..36).map(sentence).collect()
}

fn examples(sentences: &[Vec<u32>]) -> Vec<Example> {
    let (mut examples, mut random) = (Vec::new(), ChaCha8Rng::seed_from_u64(2));
    for [source, target, text] in sentences.as_chunks().0 {
        examples.push(Example::Pair { source: Sequence::sentence(source, 0), target: Sequence::sentence(target, 1) });
        let mut text = Sequence::sentence(text, 1);
        examples.push(Example::Masked { answers: noise::mask(&mut text.ids, VOCABULARY, &mut random), text });
    }
    examples
}

/// The gradients and the loss.
fn step(learner: &mut Learner, sentences: &[Vec<u32>], key: u64, rate: f64) -> Result<(Tensor, f64)> {
    let gradients = learner.accumulate(examples(sentences), key, &[]).to_device(tch::Device::Cpu).copy();
    Ok((gradients, Reduced::read(&learner.update(rate, &Group::solo())?.to_device(tch::Device::Cpu))?.loss))
}

fn outcome(hardware: Hardware) -> Result<Outcome> {
    let sentences = sentences();
    let mut learner = Learner::new(Network::random(ARCHITECTURE, hardware, 1), Optimiser::Muon, 0.0, 0.1);
    // Their limits differ, so that rows leave and the rest move to a smaller graph.
    let request = |ids| Request { ids, from: 0, to: 1, limit: 1 + ids.len() % 7 };
    let requests: Vec<_> = sentences.iter().map(Vec::as_slice).map(request).collect();
    let batches = [Search::Greedy, Search::Beam(3)].map(|search| [(&requests[..], search), (&requests[5..7], search)]);
    let translations =
        batches.as_flattened().iter().flat_map(|&(batch, search)| learner.network.translate(batch, search)).collect();
    // A graph is recorded on other sentences than it is judged by. They are as long, so that both take one capacity.
    let mut others: Vec<Vec<_>> =
        sentences.iter().map(|ids| ids.iter().map(|id| FIRST_WORD + id / 2).collect()).collect();
    others.rotate_left(3);
    let _ = step(&mut learner, &others, 0, 0.0)?;
    let (gradients, before) = step(&mut learner, &sentences, 0, 1e-3)?;
    let (_, after) = step(&mut learner, &sentences, 0, 0.0)?;
    Ok(Outcome { gradients: ARCHITECTURE.named(&gradients), losses: [before, after], translations })
}

/// A replay must take its dropout masks from its own step's key, and not from the recording's.
fn masks(hardware: Hardware) -> Result<Vec<Measure>> {
    let mut learner = Learner::new(Network::random(ARCHITECTURE, hardware, 1), Optimiser::Adam, 0.3, 0.0);
    let size = learner.network.weights().size()[0];
    let [_, first, other, again] = [0, 1, 2, 1].map(|key| step(&mut learner, &sentences(), key, 0.0));
    let [first, other, again] = [first?, other?, again?].map(|(gradients, _)| gradients.narrow(0, 0, size));
    let ratio = ((again - &first).norm() / (other - &first).norm()).double_value(&[]);
    Ok(vec![("dropout".into(), ratio, 0.1, "beside another key's, the same key's gradients are ".into())])
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_fused_cpu_model_agrees_with_the_plain_one_at_fixed_capacities_too() {
        for check in super::checks(super::Device::Cpu { threads: 2 }).unwrap() {
            assert!(check.ok, "{}: {}", check.name, check.detail);
        }
    }
}

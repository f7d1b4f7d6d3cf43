//! The work of bench/tuned_pytorch.py, through the real step loop: the same shapes, tokens in an update, lengths and
//! forced generation.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use patois_corpus::{FIRST_WORD, write_shard};
use patois_job::*;
use patois_kernels::collective::Group;
use patois_model::Search;
use patois_proto::trainer::{BenchShape, BenchTask, Benchmark, Device};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::LogNormal;
use serde_json::{Value, json};

use crate::device::Claimed;
use crate::training::{Steps, fresh_learner};

const SENTENCES: usize = 20_000;
const LEAST_WARM_UP: u64 = 4;

pub fn bench(benchmark: &Benchmark) -> Result<Value> {
    let &Benchmark { task, named, shape, vocabulary, tokens, device, precision, updates, pool } = benchmark;
    let root = tempfile::tempdir()?;
    let training = synthetic(root.path(), benchmark)?;
    let (hardware, group) = (Claimed::new(device)?.hardware(precision), Group::solo());
    let (mut learner, mut rate) = (fresh_learner(&training, hardware), 0.0);
    // One pool's steps warm a CPU up; a GPU has to meet batches of every size. The timed pass has sentences of its own.
    let warm_up = if hardware.device.is_cuda() { updates } else { updates.min(pool.max(LEAST_WARM_UP)) };
    for range in [0..warm_up, warm_up..warm_up + updates] {
        let started = Instant::now();
        let figures = Steps::new(root.path(), &training, &group, &mut learner, range, Search::Forced)?.finish()?;
        rate = figures.iter().map(|step| step.consumed.total()).sum::<u64>() as f64 / started.elapsed().as_secs_f64();
    }
    let (device, threads) = if let Device::Cpu { threads } = device { ("cpu", threads) } else { ("cuda", 1) };
    let precision = hardware.precision();
    Ok(json!({
        "task": task, "shape": named, "width": shape.width, "layers": shape.layers, "heads": shape.heads,
        "vocabulary": vocabulary, "tokens": tokens, "device": device, "precision": precision, "updates": updates,
        "pool": pool, "threads": threads, "tokens_per_second": rate.round() as u64,
    }))
}

/// Writes a corpus of Zipf-distributed ids with log-normal lengths under `root`.
fn synthetic(root: &Path, benchmark: &Benchmark) -> Result<Training> {
    let &Benchmark { task, named, shape, vocabulary, tokens, precision, pool, .. } = benchmark;
    let median = if named == BenchShape::Small { 16.0 } else { 24.0 };
    let (mut random, lengths) = (ChaCha8Rng::seed_from_u64(0), LogNormal::new(f64::ln(median), 0.45)?);
    let sentence = |_| {
        let length =
            if task == BenchTask::Mlm { POSITIONS } else { (random.sample(lengths).round() as usize).clamp(4, 100) };
        let word = |_| FIRST_WORD - 1 + f64::from(vocabulary as u32 - FIRST_WORD).powf(random.random()) as u32;
        Ok(vec![(1..length).map(word).map(|id| id.max(FIRST_WORD)).collect()])
    };
    write_shard((0..SENTENCES).map(sentence), &shard_file(root, 0))?;

    let stream = |objective, from, to| Stream {
        objective,
        folder: ".".into(),
        shards: 1,
        source: Side { index: 0, language: from },
        target: Side { index: 0, language: to },
        weight: Schedule::constant(1.0),
        noised: f64::from(objective == Objective::Denoise),
    };
    let denoising = [0, 1].map(|language| stream(Objective::Denoise, language, language));
    let back_translation = [0, 1].map(|language| stream(Objective::BackTranslate, 1 - language, language));
    let streams = match task {
        BenchTask::Mlm => vec![stream(Objective::Mlm, 0, 0)],
        BenchTask::Denoise => denoising.into(),
        BenchTask::Unmt => [denoising, back_translation].concat(),
    };
    let languages = vec!["a".into(), "b".into()];
    Ok(Training {
        text: TextModel { languages, tokenizer: "".into(), vocabulary, alphabet: "".into(), longest: POSITIONS },
        shape,
        dropout: 0.1,
        label_smoothing: 0.0,
        precision,
        seed: 0,
        start: None,
        streams,
        tokens,
        optimiser: Optimiser::Adam,
        rate: Rate { peak: 1e-4, warm_up: 0.0, decay: Decay::Schedule(Schedule::constant(1.0)) },
        pool,
        window: POSITIONS,
        validation: None,
    })
}

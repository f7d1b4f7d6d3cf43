use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use patois_corpus::{Trimmed, read_lines};
use patois_job::*;
use patois_model::Architecture;
use patois_model::import::Encoder;
use patois_proto::trainer::Importing;

use super::NewFolder;
use super::hub::Repository;
use crate::checkpoint::{self, Manifest, WEIGHTS};

/// XLM's, with Adam. The recipes' own rates are for random weights.
const LEARNING_RATE: f64 = 1e-4;

pub fn import(Importing { encoder: name, job, out, next_command }: &Importing) -> Result<()> {
    let folder = NewFolder::at(out)?;
    let encoder = load(name).with_context(|| format!("cannot import {}", name.display()))?;
    let shape = encoder.architecture.shape;
    let (model, languages) = (&job.model, job.languages());
    for (key, set, given) in [
        ("width", model.width, shape.width),
        ("layers", model.layers, shape.layers),
        ("heads", model.heads, shape.heads),
    ] {
        ensure!(set.is_none_or(|set| set == given), "`model.{key}` is set, but the encoder has {given}; remove it");
    }

    let files = job.data.mono.values().flatten().chain(job.data.parallel.iter().flat_map(Aligned::values));
    let lines = files.flat_map(|file| -> Box<dyn Iterator<Item = Result<String>>> {
        match read_lines(file) {
            Ok(lines) => Box::new(lines),
            Err(error) => Box::new([Err(error)].into_iter()),
        }
    });
    let Trimmed { tokenizer, rows, alphabet } = encoder.vocabulary.trim(lines, job.tokenizer.vocabulary)?;
    let (architecture, weights) = encoder.trimmed(&rows, &languages);
    let lacking = Vec::from_iter(languages.iter().filter(|name| !encoder.languages.contains(name)).cloned());
    if !encoder.languages.is_empty() && !lacking.is_empty() {
        let (lacking, known) = (lacking.join(", "), encoder.languages.join(", "));
        eprintln!("The encoder has no vector for {lacking}, so that starts as the mean of those for {known}.");
    }

    let text = TextModel {
        languages,
        tokenizer: TOKENIZER_FILE.into(),
        vocabulary: rows.len(),
        alphabet,
        longest: POSITIONS - 1,
    };
    let job = starting_from(job, folder.0.clone()).to_toml()?;
    checkpoint::write(&folder.0, folder.draft()?.path(), manifest(architecture, text), |draft| {
        tokenizer.save(&draft.join(TOKENIZER_FILE))?;
        draft.write(Importing::JOB_FILE, [job])?;
        draft.write_tensors(WEIGHTS, &weights)
    })?;
    eprintln!(
        "Imported the {}-layer encoder of width {}, with {} subwords in place of {}. To train:",
        shape.layers,
        shape.width,
        rows.len(),
        encoder.vocabulary.size()
    );
    println!("{next_command}");
    Ok(())
}

fn load(name: &Path) -> Result<Encoder> {
    if name.is_dir() {
        return Encoder::load(&|file| Ok(Some(name.join(file)).filter(|path| path.exists())));
    }
    ensure!(!name.exists(), "it is a file; name the model's folder, and put a job file after that");
    let repository = name.to_str().and_then(Repository::named);
    let repository = repository.context("it is neither a folder nor a name such as FacebookAI/xlm-roberta-base")?;
    Encoder::load(&|file| repository.file(file))
}

fn starting_from(job: &Job, model: PathBuf) -> Job {
    let mut job = Job { init_from: Some(model), ..job.clone() };
    job.tokenizer.vocabulary = None;
    job.train.optimiser.get_or_insert(Optimiser::Adam);
    job.train.learning_rate.get_or_insert(LEARNING_RATE);
    job
}

/// That of a stage which trained nothing.
fn manifest(architecture: Architecture, text: TextModel) -> Manifest {
    let training = Training {
        text,
        shape: architecture.shape,
        dropout: 0.0,
        label_smoothing: 0.0,
        precision: Precision::F32,
        seed: 0,
        start: None,
        streams: Vec::new(),
        tokens: 0,
        optimiser: Optimiser::Adam,
        rate: Rate { peak: 0.0, warm_up: 0.0, decay: Decay::InverseSquareRoot },
        pool: DEFAULT_POOL,
        window: POSITIONS,
        validation: None,
    };
    let (stage, directions) = ("import".to_owned(), BTreeSet::new());
    Manifest { stage, step: 0, steps: 0, generation: 0, last: true, seconds: 0.0, architecture, directions, training }
}

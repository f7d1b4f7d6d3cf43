//! Takes the model of `init_from` into the root, as a checkpoint that the first training stage can start from.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use patois_corpus::characters;
use patois_job::{MODEL_FOLDER, START_FILES, Sample, StartModel};

use super::{Context, text};
use crate::checkpoint::{self, Checkpoint, MANIFEST, METRICS, MODEL_FILES, VALIDATIONS};
use crate::serve::log;

pub fn init(context: &Context, files: &[PathBuf; 3], samples: &[Sample]) -> Result<StartModel> {
    // Uploads are named by their content, and a checkpoint's files by what they hold.
    let named = tempfile::tempdir()?;
    files.iter().zip(START_FILES).try_for_each(|(file, name)| symlink(file, named.path().join(name)))?;
    let whole = || -> Result<_> {
        let given = Checkpoint::open(named.path())?;
        let files = MODEL_FILES.iter().map(|name| Ok((name, given.file(name)?))).collect::<Result<Vec<_>>>()?;
        Ok((given, files))
    };
    // No stage made these files, so running one again would not mend them.
    let (given, files) = whole().map_err(|error| anyhow!("the model of `init_from` cannot be used: {error:#}"))?;

    let folder = context.folder().join(MODEL_FOLDER);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    checkpoint::write(&folder, &context.folder().join(".model"), given.manifest, |draft| {
        files.iter().try_for_each(|(name, path)| fs::copy(path, draft.join(name)).map(drop))?;
        // The new run's curves begin with its own steps.
        [METRICS, VALIDATIONS].iter().try_for_each(|name| draft.write(name, [b""]))
    })?;

    let model = StartModel::from_manifest(&folder.join(MANIFEST))?;
    let mut lines = Vec::from_iter(text::read(context.root(), samples)?.into_iter().flatten());
    lines.push(model.alphabet.clone());
    let languages = if model.languages.is_empty() { "none".into() } else { model.languages.join(", ") };
    log(format!(
        "starting from {} of depth {} and width {}, with {} subwords; its languages: {languages}",
        if model.has_decoder { "a model" } else { "an encoder" },
        model.shape.layers,
        model.shape.width,
        model.vocabulary
    ));
    Ok(StartModel { alphabet: characters(&lines), ..model })
}

use std::fs;

use anyhow::{Context, Result, bail};
use patois_corpus::Tokenizer;
use patois_job::{TOKENIZER_FILE, find_model};
use patois_model::Architecture;
use patois_model::export::Export;
use patois_proto::trainer::Exporting;

use super::NewFolder;
use crate::checkpoint::{Checkpoint, WEIGHTS};
use crate::translate::Direction;

pub fn export(Exporting { model, format, from, to, out }: &Exporting) -> Result<()> {
    let checkpoint = Checkpoint::open(&find_model(model)?)?;
    let direction = Direction::new(&checkpoint.manifest, from, to)?;
    let Architecture { shape, vocabulary, .. } = checkpoint.manifest.architecture;
    if let Some(obstacle) = format.obstacle(shape, vocabulary) {
        bail!(obstacle);
    }
    let folder = NewFolder::at(out)?;
    let tokenizer = &Tokenizer::load(&checkpoint.file(TOKENIZER_FILE)?)?;
    let weights = checkpoint.tensors(WEIGHTS)?.into_iter().collect();
    let draft = folder.draft()?;
    Export { shape, weights, tokenizer, languages: [direction.from, direction.to] }.write(*format, draft.path())?;
    fs::rename(&draft, &folder.0).with_context(|| folder.unwritable())?;
    eprintln!("Wrote the model from {from} to {to} into {}. Give it one sentence at a time.", out.display());
    Ok(())
}

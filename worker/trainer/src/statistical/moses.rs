//! `patois phrases import` and `patois phrases export`.

use std::fs;

use anyhow::{Context, Result};
use patois_job::{Folders, Monolingual, System, Table, find_model};
use patois_proto::trainer::{MosesExport, MosesImport};
use patois_smt::{MOST_ENTRIES, Tuning};

use super::{Manifest, Model, stages};
use crate::checkpoint;
use crate::exchange::NewFolder;
use crate::validation::read_pairs;

pub fn import(MosesImport { phrases, reordering, language_model, from, to, valid, out }: &MosesImport) -> Result<()> {
    let folder = NewFolder::at(out)?;
    let pairs = valid.as_ref().map(|set| read_pairs(set, from, to)).transpose()?.unwrap_or_default();
    let system = System { from: from.clone(), to: to.clone(), parts: 1, tagged: [false; 2], imported: true };
    let files = folder.draft()?;
    let [table, words, weights] =
        [system.table_file(Table::Phrases(0)), Monolingual::Words.file(to), system.weights_file()];
    patois_ngram::Model::open(language_model)?.save(&files.path().join(&words))?;
    let (kept, read) = patois_smt::import_table(phrases, reordering.as_deref(), &files.path().join(&table))?;
    let tuning = Tuning { rounds: patois_job::TUNING_ROUNDS, seconds: None, seed: 1 };
    let (tuned, outcome) = stages::tune(&system, &Folders::default().under(files.path()), pairs, &tuning)?;
    tuned.save(&files.path().join(&weights))?;
    checkpoint::write(&folder.0, &files.path().join("model"), Manifest::new(vec![system]), |draft| {
        [table, words, weights].iter().try_for_each(|name| Ok(fs::rename(files.path().join(name), draft.join(name))?))
    })?;
    eprintln!("{outcome}\nRead {read} pairs, and kept {kept}: the best {MOST_ENTRIES} of each source phrase.");
    eprintln!("Wrote the model into {}.", out.display());
    Ok(())
}

pub fn export(MosesExport { model, from, to, out }: &MosesExport) -> Result<()> {
    let folder = NewFolder::at(out)?;
    let Model { translator, weights, .. } = Model::load(&find_model(model)?, [from, to], 1)?;
    let draft = folder.draft()?;
    patois_smt::export(&translator, &weights, draft.path())?;
    fs::rename(&draft, &folder.0).with_context(|| folder.unwritable())?;
    eprintln!("Wrote the tables from {from} to {to} into {}.", out.display());
    Ok(())
}

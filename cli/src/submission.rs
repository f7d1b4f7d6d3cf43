//! Checks every file of a job before any work starts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use patois_check::{Leak, find_leaks};
use patois_corpus::{FileFacts, Source, check_aligned, inspect, inspect_once, read_lines};
use patois_job::{Job, Submission};
use rayon::prelude::*;

pub struct Inspection {
    pub submission: Submission,
    pub facts: BTreeMap<PathBuf, FileFacts>,
    pub leaks: Vec<Leak>,
}

pub fn submission(job: Job) -> Result<Submission> {
    Ok(inspection(job)?.submission)
}

pub fn inspection(job: Job) -> Result<Inspection> {
    let facts = inspect_files(&job)?;
    let cache = dirs::cache_dir().map(|cache| cache.join("patois/overlaps"));
    let (held_out, leaks) = find_leaks(&job, &facts, cache.as_deref())?;
    let digests = job.files().into_iter().map(|file| (file.clone(), facts[&file].digest.clone())).collect();
    let submission = Submission { job, digests, held_out, ..Submission::default() }.with_model()?;
    Ok(Inspection { submission, facts, leaks })
}

fn inspect_files(job: &Job) -> Result<BTreeMap<PathBuf, FileFacts>> {
    let mut files = job.files();
    for file in job.data.test.iter().flat_map(|pair| pair.values()) {
        files.extend((!files.contains(file)).then(|| file.clone()));
    }
    // A mistyped path should not wait for a large file to be read.
    for file in &files {
        check_rereadable(file)?;
        drop(read_lines(file)?);
    }
    let cache = dirs::cache_dir().map(|cache| cache.join("patois/files"));
    let inspect = |file: &Path| cache.as_ref().map_or_else(|| inspect(file), |cache| inspect_once(file, cache));
    // Collected in two steps, so that the fault reported is always the first file's.
    let inspected: Vec<_> = files.into_par_iter().map(|file| inspect(&file).map(|facts| (file, facts))).collect();
    let facts = inspected.into_iter().collect::<Result<BTreeMap<_, _>>>()?;
    for pair in job.data.parallel.iter().chain(job.held_out()) {
        check_aligned(&Vec::from_iter(pair.values().map(|file| (file.as_path(), &facts[file]))))?;
    }
    job.statistical.tagged.values().try_for_each(|file| patois_formats::conllu::read(file).map(drop))?;
    for pair in &job.data.parallel {
        if let [(one, first), (other, second)] = Vec::from_iter(pair)[..] {
            ensure!(
                facts[first].digest != facts[second].digest,
                "{} and {} are the same text, given as both `{one}` and `{other}`; give a text and its translation",
                first.display(),
                second.display()
            );
        }
    }
    let mut languages_of_text = BTreeMap::new();
    for (language, file) in
        job.data.mono.iter().flat_map(|(language, files)| files.iter().map(move |file| (language, file)))
    {
        let other = *languages_of_text.entry(&facts[file].digest).or_insert(language);
        ensure!(
            other == language,
            "{} is the text of both `{other}` and `{language}`; give each its own",
            file.display()
        );
    }
    Ok(facts)
}

fn check_rereadable(file: &Path) -> Result<()> {
    ensure!(
        !Source::from(file).is_stream(),
        "{} is a pipe or a device, but a job reads its text more than once; save it to a file and name that (gz, zst \
         and xz files need no unpacking)",
        file.display()
    );
    Ok(())
}

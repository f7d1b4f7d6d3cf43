//! Checks every file of a job before any work starts; `patois check` prints what was found.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use patois_corpus::{FileFacts, check_aligned, inspect, inspect_once, read_lines};
use patois_job::{Job, Submission, outline};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

use crate::output;

#[derive(Serialize)]
struct Input<'a> {
    role: &'static str,
    language: &'a str,
    path: &'a Path,
    lines: u64,
    blank: u64,
}

pub fn submission(job: Job) -> Result<Submission> {
    let digests = inspect_files(&job)?.into_iter().map(|(path, facts)| (path, facts.digest)).collect();
    Ok(Submission { job, digests })
}

pub fn run(job: Job, json: bool) -> Result<()> {
    let facts = inspect_files(&job)?;
    let data = &job.data;
    let mono = data.mono.iter().flat_map(|(language, files)| files.iter().map(move |file| ("mono", (language, file))));
    let parallel = data.parallel.iter().flatten().map(|file| ("parallel", file));
    let valid = data.valid.iter().flatten().map(|file| ("valid", file));
    let inputs = Vec::from_iter(mono.chain(parallel).chain(valid).map(|(role, (language, path))| {
        let FileFacts { lines, blank, .. } = facts[path];
        Input { role, language, path, lines, blank }
    }));
    let (languages, stages) = (job.languages(), outline(&job));

    let header = ["role", "language", "lines", "blank", "file"].map(String::from);
    let rows = inputs.iter().map(|Input { role, language, path, lines, blank }| {
        [role.to_string(), language.to_string(), lines.to_string(), blank.to_string(), path.display().to_string()]
    });
    let files = output::table([header].into_iter().chain(rows));
    let plain = format!("{files}\nlanguages: {}\nstages: {}\n", languages.join(", "), stages.join(", "));
    output::result(json, &json!({ "languages": languages, "files": inputs, "stages": stages }), &plain)
}

fn inspect_files(job: &Job) -> Result<BTreeMap<PathBuf, FileFacts>> {
    let files = job.files();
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
    for pair in job.data.parallel.iter().chain(&job.data.valid) {
        check_aligned(&Vec::from_iter(pair.values().map(|file| (file.as_path(), &facts[file]))))?;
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
    // These name another file in every process, even where they lead to a regular one here.
    let descriptor = ["/dev/stdin", "/dev/fd", "/proc/self"].iter().any(|prefix| file.starts_with(prefix));
    let special = file.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
    ensure!(
        !descriptor && !special,
        "{} is a pipe or a device, but a job reads its text more than once; save it to a file and name that (gz, zst \
         and xz files need no unpacking)",
        file.display()
    );
    Ok(())
}

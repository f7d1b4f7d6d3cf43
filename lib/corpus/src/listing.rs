//! The files of a folder or a pattern, in an order that is the same for both sides of a parallel corpus.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use glob::{MatchOptions, Pattern};
use walkdir::{DirEntry, WalkDir};

use crate::options::extension;

const MAX_FILES: usize = 100_000;
const AS_A_SHELL: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// Any other path is given back, for opening it to find what is wrong.
pub(crate) fn files_of(place: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    if place.is_dir() && place != Path::new("-") {
        add_folder(place, &mut files)?;
    } else if let Some((folder, pattern)) = pattern(place) {
        add_matches(place, folder, pattern, &mut files)?;
    } else {
        return Ok(vec![place.into()]);
    }
    // By their whole names, `a.b.en` would come before `a.en`, but `a.b.ar` after `a.ar`.
    let own = Vec::from_iter(without_shared_end(&files).into_iter().map(sort_key));
    let mut files = Vec::from_iter(own.into_iter().zip(files));
    files.sort();
    files.dedup();
    Ok(files.into_iter().map(|(_, file)| file).collect())
}

/// Puts `part2` before `part10`: a run of digits loses its leading zeros, and gets its length in front.
fn sort_key(name: &[u8]) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.chunk_by(|byte, next| byte.is_ascii_digit() == next.is_ascii_digit()) {
        let significant = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
        if run[0].is_ascii_digit() {
            key.extend([b'0', u8::try_from(significant.len()).unwrap_or(u8::MAX)]);
        }
        key.extend_from_slice(significant);
    }
    key
}

/// The folders that exist are no part of the pattern, whatever characters their names have.
fn pattern(place: &Path) -> Option<(&Path, &str)> {
    let folder = place.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new(""));
    let pattern = place.strip_prefix(folder).ok()?.to_str().filter(|rest| rest.contains(['*', '?', '[']))?;
    Some((if folder.as_os_str().is_empty() { Path::new(".") } else { folder }, pattern))
}

/// `glob::glob` would pass over names that are not UTF-8, or panic at them.
fn add_matches(place: &Path, folder: &Path, pattern: &str, files: &mut Vec<PathBuf>) -> Result<()> {
    let name = place.display();
    let parse = |pattern| Pattern::new(pattern).with_context(|| format!("{name} is neither a file nor a pattern"));
    let (whole, parts) = (parse(pattern)?, pattern.split('/').map(parse).collect::<Result<Vec<_>>>()?);
    let fixed = parts.iter().take_while(|part| part.as_str() != "**").count();
    let within = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
    let may_match = |path: &Path| match parts[..fixed].get(within(path).matches('/').count()) {
        Some(part) => part.matches_with(&path.file_name().unwrap_or_default().to_string_lossy(), AS_A_SHELL),
        None => fixed < parts.len() && !is_hidden(path),
    };
    let depth = if fixed < parts.len() { usize::MAX } else { fixed };
    for entry in walk(folder, depth, &may_match) {
        match entry?.into_path() {
            found if !whole.matches_with(&within(&found), AS_A_SHELL) => {}
            found if found.is_dir() => add_folder(&found, files)?,
            found => add(found, place, files)?,
        }
    }
    ensure!(!files.is_empty(), "no file matches {name}: check the path");
    Ok(())
}

/// What is not wanted is not entered, and is no fault even as a broken link.
fn walk(folder: &Path, depth: usize, wanted: &impl Fn(&Path) -> bool) -> impl Iterator<Item = Result<DirEntry>> {
    let entries = WalkDir::new(folder).min_depth(1).max_depth(depth).follow_links(true).sort_by_file_name().into_iter();
    let is_harmless = move |error: &walkdir::Error| error.depth() > 0 && error.path().is_some_and(|path| !wanted(path));
    entries
        .filter_entry(move |entry| wanted(entry.path()))
        .filter(move |entry| !entry.as_ref().is_err_and(is_harmless))
        .map(move |entry| entry.map_err(|error| anyhow!("cannot list {}: {error}", folder.display())))
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."))
}

fn add_folder(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let (name, first) = (folder.display(), files.len());
    for entry in walk(folder, usize::MAX, &|path| !is_hidden(path)) {
        let entry = entry?;
        if entry.file_type().is_dir() {
            continue;
        }
        if let Some(other) = files.get(first).filter(|other| extension(other) != extension(entry.path())) {
            bail!(
                "{name} holds files of several kinds, such as {} and {}: choose among them with a pattern, as in '{}'",
                other.display(),
                entry.path().display(),
                folder.join("*").with_extension(entry.path().extension().unwrap_or_default()).display()
            );
        }
        add(entry.into_path(), folder, files)?;
    }
    ensure!(files.len() > first, "{name} is a folder with no files in it: name a text file");
    Ok(())
}

fn add(file: PathBuf, place: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let name = place.display();
    ensure!(file.is_file(), "{}, in {name}, is a pipe or a device: remove it", file.display());
    ensure!(files.len() < MAX_FILES, "{name} has more than the limit of {MAX_FILES} files: join them into fewer");
    files.push(file);
    Ok(())
}

/// Each path without the start and the end that all of them share.
pub(crate) fn own_parts<P: AsRef<Path>>(paths: &[P]) -> Vec<&[u8]> {
    let mut parts = without_shared_end(paths);
    while agree(parts.iter().map(|part| part.first()).collect()) {
        parts.iter_mut().for_each(|part| *part = &part[1..]);
    }
    parts
}

fn without_shared_end<P: AsRef<Path>>(paths: &[P]) -> Vec<&[u8]> {
    let mut parts = Vec::from_iter(paths.iter().map(|path| path.as_ref().as_os_str().as_bytes()));
    while agree(parts.iter().map(|part| part.last()).collect()) {
        parts.iter_mut().for_each(|part| *part = &part[..part.len() - 1]);
    }
    parts
}

fn agree(ends: Vec<Option<&u8>>) -> bool {
    !ends.is_empty() && ends.iter().all(|end| end.is_some() && *end == ends[0])
}

//! Finds the lines that training text shares with validation or test text.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::{FileFacts, read_lines, write_atomically};

/// Raised whenever [`fingerprint`] changes.
const VERSION: u32 = 1;
/// A shorter file is searched again in no time.
const LEAST_REMEMBERED_LINES: u64 = 100_000;
const BATCH_LINES: usize = 1 << 14;

/// The same for lines that differ only in case, spacing and punctuation. A line of nothing else has none.
pub(crate) fn fingerprint(line: &str) -> Option<u64> {
    let mut letters = String::with_capacity(line.len());
    for character in line.chars().filter(|character| character.is_alphanumeric()) {
        match character {
            ..='\x7f' => letters.push(character.to_ascii_lowercase()),
            'ς' => letters.push('σ'),
            _ => letters.extend(character.to_lowercase()),
        }
    }
    (!letters.is_empty()).then(|| xxh3_64(letters.as_bytes()))
}

/// Passes on the number and the fingerprint of each line that has one.
fn each_fingerprint(path: &Path, mut each: impl FnMut(u64, u64)) -> Result<()> {
    let (mut lines, mut number) = (read_lines(path)?.fuse(), 0);
    loop {
        let batch = lines.by_ref().take(BATCH_LINES).collect::<Result<Vec<_>>>()?;
        if batch.is_empty() {
            return Ok(());
        }
        for print in batch.par_iter().map(|line| fingerprint(line)).collect::<Vec<_>>() {
            number += 1;
            print.into_iter().for_each(|print| each(number, print));
        }
    }
}

/// The fingerprints of the lines that training must not see.
#[derive(Default)]
pub struct HeldOut(FxHashSet<u64>);

/// For each held-out fingerprint that a file has, the first of its lines with it.
pub type Overlap = BTreeMap<u64, u64>;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    overlap: Overlap,
}

impl HeldOut {
    /// Holds out a file's lines too, and gives their fingerprints.
    pub fn add(&mut self, path: &Path) -> Result<Vec<u64>> {
        let mut prints = Vec::new();
        each_fingerprint(path, |_, print| prints.push(print))?;
        self.0.extend(&prints);
        Ok(prints)
    }

    /// Searches a training file. The folder `cache` remembers the answer for a large one, by the content of both texts;
    /// it may be missing, damaged or unwritable.
    pub fn overlap(&self, path: &Path, facts: &FileFacts, cache: Option<&Path>) -> Result<Overlap> {
        let mut overlap = Overlap::new();
        if self.0.is_empty() {
            return Ok(overlap);
        }
        let place = cache.filter(|_| facts.lines >= LEAST_REMEMBERED_LINES).map(|cache| {
            let mut prints = Vec::from_iter(self.0.iter().copied());
            prints.sort_unstable();
            cache.join(format!("{}-{:032x}.json", facts.digest, xxh3_128(bytemuck::cast_slice(&prints))))
        });
        let known = place.as_ref().and_then(|place| serde_json::from_slice::<Record>(&fs::read(place).ok()?).ok());
        if let Some(record) = known.filter(|record| record.version == VERSION) {
            return Ok(record.overlap);
        }
        each_fingerprint(path, |line, print| {
            if self.0.contains(&print) {
                overlap.entry(print).or_insert(line);
            }
        })?;
        let record = Record { version: VERSION, overlap };
        if let Some(place) = place {
            let _ = write_atomically(&place, |file| Ok(serde_json::to_writer(file, &record)?));
        }
        Ok(record.overlap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_letters_and_digits_tell_lines_apart() {
        assert_eq!(fingerprint("Dobry źeń, Janko!"), fingerprint("dobry ŹEŃ , janko"));
        assert_eq!(fingerprint("ΟΔΟΣ"), fingerprint("οδος"));
        assert_ne!(fingerprint("dobry źeń"), fingerprint("dobry zen"));
        assert_ne!(fingerprint("page 1"), fingerprint("page 2"));
        assert_eq!(fingerprint(" … ?"), None);
    }

    #[test]
    fn an_overlap_is_remembered_for_the_same_two_texts_only() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str, text: String| {
            fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name)
        };
        let training = file("training", (1..=LEAST_REMEMBERED_LINES).map(|line| format!("line {line}\n")).collect());
        let (facts, cache) = (crate::inspect(&training).unwrap(), folder.path().join("cache"));
        let lines = |held_out: &HeldOut| {
            let mut lines = Vec::from_iter(held_out.overlap(&training, &facts, Some(&cache)).unwrap().into_values());
            lines.sort_unstable();
            lines
        };
        let mut held_out = HeldOut::default();
        held_out.add(&file("valid", "Line 7.\nline 0\n".into())).unwrap();
        assert_eq!(lines(&held_out), [7]);
        held_out.add(&file("test", "LINE 99999\n".into())).unwrap();
        assert_eq!(lines(&held_out), [7, 99_999]);
        fs::remove_file(&training).unwrap();
        assert_eq!(lines(&held_out), [7, 99_999]);
    }
}

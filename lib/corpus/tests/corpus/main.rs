//! The crate through its public interface, in one binary to keep linking short.

mod cleaning;
mod damage;
mod forms;
mod reading;
mod shards;
mod subwords;

use std::fs;
use std::path::PathBuf;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;

fn file(folder: &TempDir, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    fs::write(&path, content).unwrap();
    path
}

#[track_caller]
fn assert_refused<T>(result: anyhow::Result<T>, parts: &[&str]) {
    let message = format!("{:#}", result.err().expect("it was accepted"));
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

/// Seeded sentences with accents, digits and punctuation.
fn sentences(count: usize) -> Vec<String> {
    let syllables = ["ka", "ło", "mě", "tu", "ši", "ré", "no", "да", "l'", "vä"];
    let endings = ["", "", "", "", "", "", ",", "-ka", "42", "!"];
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let word = |random: &mut ChaCha8Rng| {
        let length = random.random_range(1..4);
        syllables.choose_multiple(random, length).copied().collect::<String>() + endings.choose(random).unwrap()
    };
    (0..count)
        .map(|_| (0..random.random_range(3..12)).map(|_| word(&mut random)).collect::<Vec<_>>().join(" "))
        .collect()
}

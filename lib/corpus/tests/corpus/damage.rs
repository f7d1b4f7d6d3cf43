//! Whatever happens to a stored file, a reader gets what was written, or `Damaged` with the file's path.

use std::fmt::Debug;
use std::path::Path;
use std::{fs, io};

use anyhow::Result;
use patois_corpus::{Damaged, Rules, Shards, clean, sample, text_shard, write_shard};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::{TempDir, tempdir};

use crate::{assert_refused, file, sentences};

/// Cuts the file at every length, changes every bit and byte, zeroes and drops runs of it, and removes it.
fn assert_damage_is_found<T: PartialEq + Debug>(path: &Path, read: impl Fn() -> Result<T>) {
    let (whole, expected) = (fs::read(path).unwrap(), read().unwrap());
    let assert_named = |error: anyhow::Error| {
        let damaged = error.downcast_ref::<Damaged>().unwrap_or_else(|| panic!("not taken for damage: {error:#}"));
        assert_eq!(damaged.path, path);
        assert_eq!(damaged.to_string(), format!("{} is damaged: {}", path.display(), damaged.how));
    };
    let read_as = |bytes: &[u8]| {
        fs::remove_file(path).and_then(|()| fs::write(path, bytes)).unwrap();
        read()
    };
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for at in 0..whole.len() {
        let end = whole.len().min(at + random.random_range(1..40));
        let masks = (0..8).map(|bit| 1 << bit).chain([random.random_range(1..=255)]);
        let flipped = masks.map(|mask| [&whole[..at], &[whole[at] ^ mask], &whole[at + 1..]].concat());
        let zeroed = [&whole[..at], &vec![0; end - at], &whole[end..]].concat();
        // The version's own bytes, lost with the rest, leave nothing to tell this from another version.
        let dropped = (at >= 16).then(|| [&whole[..at], &whole[end..]].concat());
        for bytes in flipped.chain([zeroed]).chain(dropped) {
            read_as(&bytes).map_or_else(assert_named, |found| assert_eq!(found, expected, "at byte {at}"));
        }
        assert_named(read_as(&whole[..at]).unwrap_err());
    }
    assert_named(read_as(&whole.repeat(2)).unwrap_err());
    fs::remove_file(path).unwrap();
    assert_named(read().unwrap_err());
    fs::write(path, whole).unwrap();
}

#[test]
fn damage_to_a_token_shard_is_found() {
    let folder = tempdir().unwrap();
    let mut random = ChaCha8Rng::seed_from_u64(2);
    for (rows, sides) in [(0, 1), (3, 1), (6, 2)] {
        let files = [folder.path().join("shard")];
        let mut sentence = || Vec::from_iter((0..random.random_range(0..6)).map(|_| random.random_range(0..70_000)));
        write_shard((0..rows).map(|_| Ok((0..sides).map(|_| sentence()).collect())), &files[0]).unwrap();
        assert_damage_is_found(&files[0], || {
            let shards = Shards::open(&files)?;
            let side = |side| -> Result<_> {
                let sentences = (0..shards.len()).map(|row| Ok(shards.sentence(row, side)?.to_vec()));
                Ok((shards.tokens(side), sentences.collect::<Result<Vec<_>>>()?))
            };
            (0..sides).map(side).collect::<Result<Vec<_>>>()
        });
    }
}

#[test]
fn a_token_shard_is_checked_only_where_it_is_read() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("shard");
    write_shard((0..3).map(|row| Ok(vec![vec![100 + row; 4]])), &path).unwrap();
    let bytes = Vec::from_iter(fs::read(path).unwrap().into_iter().enumerate().map(|(at, byte)| match at {
        40 => byte + 1,
        _ => byte,
    }));
    let shards = Shards::open(&[file(&folder, "changed", bytes)]).unwrap();
    assert_refused(shards.sentence(1, 0), &["changed is damaged: row 1"]);
    assert_eq!([0, 2].map(|row| shards.sentence(row, 0).unwrap()), [[100; 4], [102; 4]]);
}

fn cleaned() -> TempDir {
    let folder = tempdir().unwrap();
    let side = vec![file(&folder, "raw", sentences(3).join("\n"))];
    clean(&[side.clone(), side], &Rules { max_words: 20, shard_lines: 2, held_out: Vec::new() }, folder.path())
        .unwrap();
    folder
}

#[test]
fn damage_to_a_text_shard_or_its_manifest_is_found() {
    let folder = cleaned();
    for name in ["text-00001.tsv", "text.json"] {
        let path = folder.path().join(name);
        assert_damage_is_found(&path, || sample(folder.path(), 1, 2));
        // Even by a reader that stops early.
        assert_damage_is_found(&path, || {
            let rows = text_shard(folder.path(), 1)?.next().unwrap()?;
            Ok(Vec::from_iter(rows.iter().flatten().map(String::from)))
        });
    }
}

#[test]
fn another_version_or_an_unreadable_file_is_not_damage() {
    let folder = cleaned();
    let shard = file(&folder, "new.tokens", [&b"PATOISTK"[..], &9u64.to_le_bytes(), &[1; 64]].concat());
    file(&folder, "text.json", r#"{"version": 9}"#);
    for error in [Shards::open(std::slice::from_ref(&shard)).err(), text_shard(folder.path(), 0).err()] {
        let error = error.unwrap();
        assert!(!error.is::<Damaged>() && error.to_string().contains("has version 9"), "{error:#}");
    }
    for error in [Shards::open(&[shard.join("below")]).err(), text_shard(&shard, 0).err()] {
        let error = error.unwrap();
        assert!(!error.is::<Damaged>() && error.is::<io::Error>(), "{error:#}");
    }
}

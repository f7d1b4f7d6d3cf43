use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::ops::Range;
use std::path::Path;

use patois_corpus::{Cleaned, Rules, Tokenizer, clean, encode_shard, sample, text_shard};
use tempfile::tempdir;
use unicode_normalization::UnicodeNormalization;

use crate::{assert_refused, file, sentences};

const RULES: Rules = Rules { max_words: 12, shard_lines: 100, held_out: Vec::new() };

fn rows(out: &Path, cleaned: &Cleaned) -> Vec<Vec<String>> {
    let blocks = (0..cleaned.shards).flat_map(|shard| text_shard(out, shard).unwrap()).map(Result::unwrap);
    blocks.flat_map(|rows| Vec::from_iter(rows.iter().map(|row| row.map(String::from).collect()))).collect()
}

fn counts(pairs: &[(&str, u64)]) -> BTreeMap<String, u64> {
    pairs.iter().map(|&(reason, count)| (reason.into(), count)).collect()
}

#[test]
fn every_dropped_pair_is_counted_and_none_is_shifted() {
    let folder = tempdir().unwrap();
    let long = "w ".repeat(13);
    let sides = [
        vec![
            file(&folder, "1.en", format!(" a \t b\n\n\nc\na b\n{long}\nyes\n\n\n")),
            file(&folder, "2.en", "a b\nthis is one long line in seven"),
        ],
        vec![file(&folder, "de", "A\n\nB\nC\nA\nW\none two three four five six seven\nOther\n这是一个很长的句子\n")],
    ];
    let out = folder.path().join("out");
    let cleaned = clean(&sides, &RULES, &out).unwrap();
    let expected =
        [["a b", "A"], ["c", "C"], ["a b", "Other"], ["this is one long line in seven", "这是一个很长的句子"]];
    assert_eq!(rows(&out, &cleaned), expected);
    let dropped =
        counts(&[("blank", 3), ("one_side_blank", 1), ("duplicate", 1), ("too_long", 1), ("length_ratio", 1)]);
    assert_eq!(cleaned, Cleaned { kept: 4, dropped, words: vec![12, 4], shards: 1 });
    assert_eq!(sample(&out, 1, 9).unwrap(), expected.map(|row| row[1]));
}

#[test]
fn first_occurrences_are_kept_in_order_by_two_runs_at_once() {
    let folder = tempdir().unwrap();
    let distinct = sentences(700);
    let lines: Vec<&str> = (0..3000).map(|index| distinct[index * index % 700].as_str()).collect();
    let (sides, out) = ([vec![file(&folder, "a", lines.join("\n"))]], folder.path().join("out"));
    let [cleaned, again] = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| clean(&sides, &RULES, &out).unwrap())).map(|run| run.join().unwrap())
    });
    let mut seen = HashSet::new();
    let expected: Vec<_> = lines.iter().copied().filter(|line| seen.insert(*line)).collect();
    assert_eq!(cleaned, again);
    assert_eq!(rows(&out, &cleaned).concat(), expected);
    assert_eq!(cleaned.dropped, counts(&[("duplicate", 3000 - cleaned.kept)]));
    assert_eq!(fs::read_dir(&out).unwrap().count(), cleaned.shards as usize + 1);
}

#[test]
fn pairs_stay_together_across_blocks_files_and_shards() {
    let folder = tempdir().unwrap();
    let (distinct, out) = (sentences(9000), folder.path().join("out"));
    let pair = |index: usize| match (&distinct[index * 7 % 9000], index) {
        // More blank lines than a block holds.
        (_, 12_000..13_000) => [" ".repeat(400), String::new()],
        (line, _) => [line.clone(), line.to_uppercase().replace(' ', "- ")],
    };
    let side = |side: usize, rows: Range<usize>| {
        let text: String = rows.clone().map(|index| format!("{}\r\n", pair(index)[side])).collect();
        file(&folder, &format!("{side}-{rows:?}"), text)
    };
    let sides = [vec![side(0, 0..5000), side(0, 5000..30_000)], vec![side(1, 0..30_000)]];
    let cleaned = clean(&sides, &Rules { shard_lines: 2500, ..RULES }, &out).unwrap();

    let mut seen = HashSet::new();
    let expected: Vec<_> = (0..9000).map(pair).filter(|pair| seen.insert(pair.clone())).collect();
    assert!(rows(&out, &cleaned) == expected);
    let words = [0, 1].map(|side| expected.iter().map(|pair| pair[side].split(' ').count() as u64).sum()).into();
    let kept = expected.len() as u64;
    let dropped = counts(&[("blank", 1000), ("duplicate", 29_000 - kept)]);
    assert_eq!(cleaned, Cleaned { kept, dropped, words, shards: 4 });
}

#[test]
fn crlf_bom_decomposed_accents_and_blank_lines_give_the_same_bytes() {
    let prepare = |text: String| {
        let folder = tempdir().unwrap();
        let out = folder.path().join("out");
        let cleaned = clean(&[vec![file(&folder, "a", text)]], &RULES, &out).unwrap();
        let tokenizer = Tokenizer::train(&sample(&out, 0, 200).unwrap(), 500).unwrap();
        tokenizer.save(&out.join("tokenizer.json")).unwrap();
        for shard in 0..cleaned.shards {
            encode_shard(text_shard(&out, shard).unwrap(), &tokenizer, 100, &out.join(format!("{shard}.bin"))).unwrap();
        }
        let files = fs::read_dir(&out).unwrap().map(Result::unwrap);
        files.map(|file| (file.file_name(), fs::read(file.path()).unwrap())).collect::<BTreeMap<_, _>>()
    };
    let lines = sentences(250);
    let plain = prepare(lines.join("\n"));
    assert_eq!(plain.len(), 8);
    assert!(plain == prepare(lines.iter().map(|line| format!("\u{feff}{}\r\n \r\n", line.nfd())).collect()));
}

#[test]
fn a_sample_is_spread_evenly() {
    let folder = tempdir().unwrap();
    let out = folder.path().join("out");
    let text: String = (0..1000).map(|number| format!("{number}\n")).collect();
    clean(&[vec![file(&folder, "a", text)]], &RULES, &out).unwrap();
    assert_eq!(sample(&out, 0, 4).unwrap(), ["124", "374", "624", "874"]);
    assert_eq!(sample(&out, 0, 999).unwrap().len(), 999);
    assert!(sample(&out, 0, 0).unwrap().is_empty());
}

#[test]
fn unusable_corpora_are_refused() {
    let folder = tempdir().unwrap();
    let out = folder.path().join("out");
    let (two, four) = (file(&folder, "two", "a\nb\n"), file(&folder, "four", "a\nb\nc\nd\n"));
    assert_refused(clean(&[vec![two], vec![four]], &RULES, &out), &["two has 2 lines", "four has 4"]);
    let long = file(&folder, "long.txt", "\n".to_owned() + &"w ".repeat(13));
    assert_refused(clean(&[vec![long]], &RULES, &out), &["long.txt", "2 lines read, 1 blank, 1 too_long"]);
    assert_eq!(fs::read_dir(&out).unwrap().count(), 0);
}

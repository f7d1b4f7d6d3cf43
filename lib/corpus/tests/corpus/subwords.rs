use std::fs;

use patois_corpus::{EOS, FIRST_WORD, MASK, PAD, Rows, Shards, Tokenizer, encode_shard, is_blank};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::tempdir;
use unicode_normalization::UnicodeNormalization;

use crate::{assert_refused, file, sentences};

const AWKWARD: [&str; 18] = [
    "<mask>",
    "</s>",
    "<pad>",
    "<0x41>",
    "▁",
    "Ġ",
    "👩‍👩‍👧",
    "漢字",
    "हिन्दी",
    "\u{fffd}",
    "\0",
    "\"\\",
    "ka",
    "mě",
    "42",
    ".",
    " ",
    " ",
];

fn awkward_lines() -> Vec<String> {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let mut line = || {
        let mut text: String = (0..random.random_range(1..30)).map(|_| *AWKWARD.choose(&mut random).unwrap()).collect();
        text.push(random.random_range('\u{21}'..'\u{1ffff}'));
        text.nfc().collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    (0..400).map(|_| line()).collect()
}

fn trained() -> Tokenizer {
    Tokenizer::train(&sentences(500), 500).unwrap()
}

#[test]
fn any_text_survives_and_the_saved_file_means_the_same_to_other_readers() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("tokenizer.json");
    let lines = [awkward_lines(), sentences(100)].concat();
    for sample in [sentences(500), lines.clone(), vec!["a".into()]] {
        Tokenizer::train(&sample, 500).unwrap().save(&path).unwrap();
        let tokenizer = Tokenizer::load(&path).unwrap();
        let other = tokenizers_training::Tokenizer::from_file(&path).unwrap();
        assert!(tokenizer.size() <= 500);
        for line in &lines {
            let ids = tokenizer.encode(line).unwrap();
            assert!(ids.iter().all(|&id| id >= FIRST_WORD), "{line:?}");
            assert_eq!(&tokenizer.decode(&ids).unwrap(), line);
            assert_eq!(other.encode(line.as_str(), false).unwrap().get_ids(), ids, "{line:?}");
            assert_eq!(&other.decode(&ids, false).unwrap(), line);
        }
    }
}

#[test]
fn any_text_comes_back_in_its_normal_form_from_any_vocabulary() {
    let blocks =
        ['\0'..'\u{250}', '\u{300}'..'\u{500}', '\u{1100}'..'\u{1200}', '\u{2000}'..'\u{2070}', ' '..char::MAX];
    for seed in 0..12 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let size = random.random_range(300..900);
        let mut piece = || match blocks.get(random.random_range(0..2 * blocks.len())) {
            Some(block) => random.random_range(block.clone()).to_string(),
            None => AWKWARD.choose(&mut random).unwrap().to_string(),
        };
        let mut normal = |length| {
            let text: String = String::from_iter((0..length).map(|_| piece())).nfc().collect();
            let words = text.split(|letter: char| is_blank(&letter.to_string())).filter(|word| !word.is_empty());
            Vec::from_iter(words).join(" ")
        };
        let lines = Vec::from_iter((0..300).map(|line| normal(line % 60)));
        let tokenizer = Tokenizer::train(&lines[..100], size).unwrap();
        for line in &lines {
            assert_eq!(&tokenizer.decode(&tokenizer.encode(line).unwrap()).unwrap(), line, "seed {seed}");
        }
    }
}

#[test]
fn shards_hold_the_ids_of_the_saved_file_whatever_words_came_before() {
    let folder = tempdir().unwrap();
    let (json, shard) = (folder.path().join("tokenizer.json"), folder.path().join("shard"));
    // Enough distinct words that many fall in the same slot of the cache.
    let numbers = (0..2000).map(|line| Vec::from_iter((0..10).map(|at| (line * 10 + at).to_string())).join(" "));
    // Words on both sides of every limit of length, in which a pair repeats and overlaps.
    let repeats =
        (1..=50).flat_map(|count| ["a", "ka", "ł", "😀"].map(|part| [part.repeat(count), "ka".into()].join(" ")));
    let mut lines =
        [awkward_lines(), sentences(1000), numbers.chain(repeats).collect(), vec![String::new(); 4]].concat();
    let mut random = ChaCha8Rng::seed_from_u64(4);
    for (sample, vocabulary) in [(lines.clone(), 2000), (sentences(300), 400)] {
        let tokenizer = Tokenizer::train(&sample, vocabulary).unwrap();
        tokenizer.save(&json).unwrap();
        let other = tokenizers_training::Tokenizer::from_file(&json).unwrap();
        for _ in 0..2 {
            lines.shuffle(&mut random);
            let blocks = lines.chunks(600).map(|lines| Ok(Rows::new(lines.chunks(2).map(|row| [&row[0], &row[1]]))));
            encode_shard(blocks, &tokenizer, usize::MAX, &shard).unwrap();
            let shards = Shards::open(std::slice::from_ref(&shard)).unwrap();
            for (at, line) in lines.iter().enumerate() {
                let expected = other.encode(line.as_str(), false).unwrap();
                assert_eq!(shards.sentence(at as u64 / 2, at % 2).unwrap(), expected.get_ids(), "{line:?}");
            }
        }
    }
}

#[test]
fn training_repeats_even_when_the_alphabet_is_cut_among_ties() {
    let folder = tempdir().unwrap();
    let lines = [awkward_lines(), sentences(300)].concat();
    let [first, second] = ["a", "b"].map(|name| {
        let tokenizer = Tokenizer::train(&lines, 600).unwrap();
        assert_eq!(tokenizer.size(), 600);
        tokenizer.save(&folder.path().join(name)).unwrap();
        fs::read(folder.path().join(name)).unwrap()
    });
    assert!(first == second);
}

#[test]
fn no_token_joins_letters_with_punctuation_or_digits() {
    let tokenizer = Tokenizer::train(&sentences(2000), 3000).unwrap();
    for id in FIRST_WORD..tokenizer.size() as u32 {
        let token = tokenizer.decode(&[id]).unwrap();
        assert!(token.chars().all(char::is_alphabetic) || !token.chars().any(char::is_alphabetic), "{token}");
    }
}

#[test]
fn a_word_is_the_same_wherever_it_stands() {
    let tokenizer = trained();
    let word = tokenizer.encode("mě").unwrap();
    assert_eq!(word.len(), 1);
    assert_eq!(tokenizer.encode("\tmě \u{a0} me\u{30c}\r\n").unwrap(), word.repeat(2));
    assert!(tokenizer.encode(" ").unwrap().is_empty());
}

#[test]
fn decoding_gives_one_line_without_special_tokens() {
    let tokenizer = trained();
    let word = tokenizer.encode("ka").unwrap()[0];
    let byte = |byte: u8| FIRST_WORD + u32::from(byte);
    let ids = [PAD, word, byte(b'\n'), byte(b'\r'), MASK, byte(0xff), word, byte(0xc2), byte(0x85), EOS];
    assert_eq!(tokenizer.decode(&ids).unwrap(), "ka ka");
    assert_refused(tokenizer.decode(&[500]), &["token 500"]);
}

#[test]
fn long_lines_are_cut_at_the_best_boundary() {
    let tokenizer = trained();
    let pieces = |line: &str, max_tokens| -> Vec<String> {
        tokenizer.split(line, max_tokens).unwrap().iter().map(|ids| tokenizer.decode(ids).unwrap()).collect()
    };
    assert!(pieces(" ", 8).is_empty());
    assert_eq!(pieces("ka. No ka.", 50), ["ka.", "No ka."]);
    assert_eq!(pieces("ka tu.\" No ka! Tu ka, ka ka.", 12), ["ka tu.\"", "No ka!", "Tu ka, ka ka."]);
    assert_eq!(pieces("ka Dr. No ka. Tu ka ka ka", 14), ["ka Dr. No ka.", "Tu ka ka ka"]);
    assert_eq!(pieces("ka ka, tu tu tu tu tu tu tu", 5), ["ka ka,", "tu tu tu tu tu", "tu tu"]);
    assert_eq!(pieces("漢字。漢字漢字漢", 13), ["漢字。", "漢字漢字", "漢"]);
    assert_refused(tokenizer.split("😀", 3), &["3 tokens"]);
}

#[test]
fn splitting_loses_nothing() {
    let tokenizer = trained();
    let huge = ["kało".repeat(50_000), "ka, ".repeat(50_000)];
    for (line, max_tokens) in huge.iter().chain(&awkward_lines()).zip((4..40).cycle()) {
        let pieces = tokenizer.split(line, max_tokens).unwrap();
        assert!(pieces.iter().all(|piece| (1..=max_tokens).contains(&piece.len())));
        assert!(pieces.concat() == tokenizer.encode(line).unwrap());
        let text: String = pieces.iter().map(|piece| tokenizer.decode(piece).unwrap()).collect();
        assert!(text.replace(' ', "") == line.replace(' ', ""));
    }
}

#[test]
fn unusable_settings_and_files_are_refused() {
    let folder = tempdir().unwrap();
    assert_refused(Tokenizer::train(&sentences(9), 100), &["300 or more"]);
    assert_refused(Tokenizer::train(&[], 500), &["no text"]);
    let load = |json: &str| Tokenizer::load(&file(&folder, "t.json", json));
    assert_refused(load(r#"{"version": "1"#), &["t.json", "truncated"]);
    assert_refused(load(r#"{"version": "9.0"}"#), &["t.json", "9.0"]);
    assert_refused(load(r#"{"version": "1.0"}"#), &["t.json", "not made by Patois"]);
}

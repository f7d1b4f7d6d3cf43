use std::process::Command;

use patois_score::{Scorer, Scores, Settings, Tokenisation, bleu, copy_rate, corpus_bleu, score, table, total};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;
use serde::de::DeserializeOwned;

const SCORES: &str = "
from sacrebleu import BLEU, CHRF
def answer(hypotheses, references, lowercase, tokenize):
    metrics = BLEU(lowercase=lowercase, tokenize=tokenize), CHRF(lowercase=lowercase)
    return [(it.corpus_score(hypotheses, references).score, str(it.get_signature())) for it in metrics]
";
const PAIRED: &str = "
from sacrebleu import BLEU, CHRF
from sacrebleu.significance import PairedTest
def answer(first, second, references):
    metrics = {'BLEU': BLEU(references=[references]), 'chrF2': CHRF(references=[references])}
    results = PairedTest([('a', first), ('b', second)], metrics, None, test_type='bs')()[1]
    return [(results[name][1].p_value, float(results[name][1].ci)) for name in metrics]
";

/// What the Python function `answer` gives for each case.
fn ask_sacrebleu<T: DeserializeOwned>(definition: &str, cases: &[impl Serialize]) -> Vec<T> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, serde_json::to_vec(cases).unwrap()).unwrap();
    let call = "print(json.dumps([answer(*case) for case in json.load(open(sys.argv[1], encoding='utf-8'))]))";
    let python = std::env::var("PATOIS_PYTHON").expect("PATOIS_PYTHON names a Python with sacrebleu: run `make test`");
    let script = format!("import json, sys{definition}{call}");
    let output = Command::new(python).args(["-c", &script]).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let answers: Vec<T> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(answers.len(), cases.len());
    answers
}

const PARTS: &str = "the|The|cat|sat|Straße|ΟΔΟΣ|οδος|İ|žaba|漢字|😀|3|14|٣|1,000|2.5|7-|-|.|..|,|'s|(|)|/|$|_|`|~|„|\
    &amp;|&quot;|&lt;|&amp;gt;|&AMP;|&|<skipped>|-\n|\t|\u{a0}|\u{2009}|\u{3000}|\u{85}|\u{1f}|\u{200b}|\u{feff}|\
    。|，|—|かな|𠀀|\0|\u{10ffff}";

/// Texts that differ in a share `noise` of their parts.
fn texts<const N: usize>(random: &mut ChaCha8Rng, lines: usize, longest: usize, noise: [f64; N]) -> [Vec<String>; N] {
    let parts: Vec<&str> = PARTS.split('|').collect();
    let part = |random: &mut ChaCha8Rng| parts.choose(random).unwrap().to_string() + ["", " "].choose(random).unwrap();
    let mut texts = noise.map(|_| vec![String::new(); lines]);
    for line in 0..lines {
        for _ in 0..random.random_range(0..=longest) {
            let shared = part(random);
            for (text, noise) in texts.iter_mut().zip(noise) {
                let changed = random.random_bool(noise).then(|| part(random).repeat(random.random_range(0..3)));
                text[line] += changed.as_ref().unwrap_or(&shared);
            }
        }
    }
    texts
}

#[test]
fn scores_and_signatures_equal_sacrebleu() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut cases = Vec::new();
    for tokenisation in Tokenisation::ALL.map(Tokenisation::name) {
        for (lines, longest) in [(1, 3), (1, 30), (3, 8), (15, 2), (15, 25)] {
            for (noise, references) in [0.0, 0.1, 0.4, 1.0].repeat(6).into_iter().zip([1, 2, 3].repeat(8)) {
                let [hypotheses, rest @ ..] = texts(&mut random, lines, longest, [noise; 4]);
                cases.push((hypotheses, rest[..references].to_vec(), random.random(), tokenisation));
            }
        }
        for (hypothesis, reference) in [("", ""), ("", "a"), ("a", ""), ("a b c d e", "e d c b a"), ("a b c d", "w x")]
        {
            cases.push((vec![hypothesis.into()], vec![vec![reference.into()]], false, tokenisation));
        }
    }
    // Whether each of these characters is a word of its own shows in the length of the hypothesis.
    let characters = Vec::from_iter(('\u{1f00}'..='\u{ffff}').chain('\u{1ff00}'..='\u{200ff}'));
    for some in characters.chunks(4096) {
        let hypothesis = String::from_iter("a b c d ".chars().chain(some.iter().flat_map(|&it| [it, 'x'])));
        cases.push((vec![hypothesis], vec![vec!["a b c d".into()]], false, "zh"));
    }

    let answers = ask_sacrebleu::<[(f64, String); 2]>(SCORES, &cases);
    for (case @ (hypotheses, references, lowercase, tokenisation), expected) in cases.iter().zip(answers) {
        let settings = Settings { lowercase: *lowercase, tokenisation: tokenisation.parse().unwrap() };
        let scorer = Scorer::new(references.iter().map(Vec::as_slice).collect(), settings);
        let (scores, signatures) = (scorer.score(hypotheses), scorer.signatures());
        for (ours, theirs) in [(scores.bleu, signatures.bleu), (scores.chrf, signatures.chrf)].into_iter().zip(expected)
        {
            assert!((ours.0 - theirs.0).abs() < 1e-9, "{ours:?}, not {theirs:?}, for {case:?}");
            assert_eq!(ours.1.split_once("version:").unwrap().0, theirs.1.split_once("version:").unwrap().0);
        }
    }
}

#[test]
fn summed_statistics_give_the_corpus_score() {
    let [hypotheses, references] = texts(&mut ChaCha8Rng::seed_from_u64(3), 50, 20, [0.2; 2]);
    let statistics = Vec::from_iter(hypotheses.iter().zip(&references).map(|(one, other)| bleu::count(one, other)));
    let expected = score(&hypotheses, &references, false).bleu;
    assert!(expected > 10.0);
    assert_eq!([bleu::score(&total(&statistics)), corpus_bleu(&hypotheses, &references)], [expected; 2]);
}

/// sacreBLEU folds the differences at zero before it centres them, and so counts one tail where Patois counts both.
#[test]
fn p_values_are_about_twice_those_of_sacrebleu() {
    let mut random = ChaCha8Rng::seed_from_u64(4);
    let cases = [0.22, 0.22, 0.23, 0.23, 0.24, 0.4].map(|noise| texts(&mut random, 150, 20, [0.2, noise, 0.0]));
    let mut close_calls = 0;
    for ([first, second, references], expected) in cases.iter().zip(ask_sacrebleu::<[(f64, f64); 2]>(PAIRED, &cases)) {
        let compared = Scorer::new(vec![references], Settings::default()).compare(&[first, second]).remove(1);
        let (scores, differences) = (compared.scores, compared.against_first.unwrap());
        let ours = [(differences.bleu.p, scores.bleu_interval), (differences.chrf.p, scores.chrf_interval)];
        for ((p, [low, high]), (theirs, half_width)) in ours.into_iter().zip(expected) {
            assert!(((high - low) / 2.0 / half_width - 1.0).abs() < 0.15, "[{low}, {high}] and ± {half_width}");
            assert!(theirs > 0.15 || (p - 2.0 * theirs).abs() < 0.015 + 0.6 * theirs, "{p} and {theirs}");
            close_calls += usize::from((0.01..0.15).contains(&theirs));
        }
    }
    assert!(close_calls >= 2, "{close_calls}");
}

#[test]
fn equally_good_systems_seldom_differ_significantly() {
    let mut random = ChaCha8Rng::seed_from_u64(5);
    let differences = |references: &[String], systems: [&[String]; 2]| {
        Scorer::new(vec![references], Settings::default()).compare(&systems).remove(1).against_first.unwrap()
    };
    let trial = |_: &usize| {
        let [first, second, references] = texts(&mut random, 100, 12, [0.2, 0.2, 0.0]);
        differences(&references, [&first, &second]).bleu.is_significant()
    };
    let significant = (0..400).filter(trial).count();
    assert!((10..=32).contains(&significant), "{significant} of 400");

    let [poor, good] = texts(&mut random, 100, 30, [0.6, 0.0]);
    assert_eq!(differences(&good, [&poor, &poor]).bleu.p, 1.0);
    let better = differences(&good, [&poor, &good]).chrf;
    assert!(better.p < 0.001 && 0.0 < better.interval[0] && better.interval[0] < better.difference, "{better:?}");
    assert!(!differences(&good[..3], [&poor[..3], &good[..3]]).chrf.is_significant());
}

#[test]
fn blank_lines_and_spacing_do_not_move_the_copy_rate() {
    let [sources, translations] = [["a  b", "", "c"], ["a b", "", "d"]].map(|lines| lines.map(String::from));
    assert_eq!(copy_rate(&sources, &translations), 0.5);
}

#[test]
fn a_language_without_spaces_is_not_cut_at_spaces() {
    let names = ["zh-TW", "yue", "ja", "de", "thai-like"].map(|language| Tokenisation::of_language(language).name());
    assert_eq!(names, ["zh", "zh", "char", "13a", "13a"]);
}

#[test]
fn intervals_repeat_hold_the_score_and_narrow_with_the_root_of_the_size() {
    let [hypotheses, references] = texts(&mut ChaCha8Rng::seed_from_u64(2), 1600, 20, [0.2; 2]);
    let [small, again, large] = [100, 100, 1600].map(|lines| score(&hypotheses[..lines], &references[..lines], false));
    assert_eq!(small, again);
    for (score, [low, high], [wide_low, wide_high]) in
        [(large.bleu, large.bleu_interval, small.bleu_interval), (large.chrf, large.chrf_interval, small.chrf_interval)]
    {
        assert!(low < score && score < high);
        assert!((3.0..5.5).contains(&((wide_high - wide_low) / (high - low))));
    }
    assert_eq!(score(&[], &[], false).bleu_interval, [0.0; 2]);
}

#[test]
fn the_table_is_aligned() {
    let scores =
        Scores { bleu: 9.456, chrf: 100.0, bleu_interval: [8.0, 10.26], chrf_interval: [100.0; 2], sentences: 2 };
    let expected = [
        "           BLEU    95% interval    chrF    95% interval",
        "dsb→hsb    9.46     [8.0, 10.3]  100.00  [100.0, 100.0]",
        "copy       9.46     [8.0, 10.3]  100.00  [100.0, 100.0]",
    ];
    assert_eq!(table(&[("dsb→hsb", &scores), ("copy", &scores)]).lines().collect::<Vec<_>>(), expected);
}

use std::process::Command;

use patois_score::{Scores, score, table};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const ORACLE: &str = "
import json, sys
from sacrebleu import BLEU, CHRF
with open(sys.argv[1], encoding='utf-8') as cases:
    print(json.dumps([
        [metric.corpus_score(hypotheses, [references]).score
         for metric in (BLEU(lowercase=lowercase), CHRF(lowercase=lowercase))]
        for hypotheses, references, lowercase in json.load(cases)
    ]))
";

const PARTS: &str = "the|The|cat|sat|Straße|ΟΔΟΣ|οδος|İ|žaba|漢字|😀|3|14|٣|1,000|2.5|7-|-|.|..|,|'s|(|)|/|$|_|`|~|„|\
    &amp;|&quot;|&lt;|&amp;gt;|&AMP;|&|<skipped>|-\n|\t|\u{a0}|\u{2009}|\u{3000}|\u{85}|\u{1f}|\u{200b}|\u{feff}";

/// Hypotheses and references that differ in a share `noise` of their parts.
fn corpus(random: &mut ChaCha8Rng, lines: usize, longest: usize, noise: f64) -> (Vec<String>, Vec<String>) {
    let parts: Vec<&str> = PARTS.split('|').collect();
    let part = |random: &mut ChaCha8Rng| parts.choose(random).unwrap().to_string() + ["", " "].choose(random).unwrap();
    let pair = |_| {
        let (mut hypothesis, mut reference) = (String::new(), String::new());
        for _ in 0..random.random_range(0..=longest) {
            let shared = part(random);
            for side in [&mut hypothesis, &mut reference] {
                let changed = random.random_bool(noise).then(|| part(random).repeat(random.random_range(0..3)));
                *side += changed.as_ref().unwrap_or(&shared);
            }
        }
        (hypothesis, reference)
    };
    (0..lines).map(pair).unzip()
}

#[test]
fn scores_equal_sacrebleu() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut cases = Vec::new();
    for (lines, longest) in [(1, 3), (1, 30), (3, 8), (30, 2), (30, 25)] {
        for noise in [0.0, 0.1, 0.4, 1.0].repeat(10) {
            let (hypotheses, references) = corpus(&mut random, lines, longest, noise);
            cases.push((hypotheses, references, random.random()));
        }
    }
    for (hypothesis, reference) in [("", ""), ("", "a"), ("a", ""), ("a b c d e", "e d c b a"), ("a b c d", "w x y z")]
    {
        cases.push((vec![hypothesis.into()], vec![reference.into()], false));
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, serde_json::to_vec(&cases).unwrap()).unwrap();
    let python = std::env::var("PATOIS_PYTHON").expect("PATOIS_PYTHON names a Python with sacrebleu: run `make test`");
    let output = Command::new(python).args(["-c", ORACLE]).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expected: Vec<[f64; 2]> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(expected.len(), cases.len());
    for ((hypotheses, references, lowercase), [bleu, chrf]) in cases.iter().zip(expected) {
        let ours = score(hypotheses, references, *lowercase);
        assert!(
            (ours.bleu - bleu).abs() < 1e-6 && (ours.chrf - chrf).abs() < 1e-6,
            "{ours:?}, not {bleu} and {chrf}, for {hypotheses:?} against {references:?}"
        );
    }
}

#[test]
fn intervals_repeat_hold_the_score_and_narrow_with_the_root_of_the_size() {
    let (hypotheses, references) = corpus(&mut ChaCha8Rng::seed_from_u64(2), 1600, 20, 0.2);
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

use std::fs;

use anyhow::Result;
use patois_ngram::{Format, Model, train_as};

use crate::{assert_close, assert_refused, lines, scores, settings, text, train};

/// It lacks `<unk>`, the end "b c" of "a b c", and the context "c a" of "c a b".
const GAPPY: &str = "\\data\\
ngram 1=5
ngram 2=2
ngram 3=2

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-0.5\ta\t-0.25
-0.75\tb\t-0.125
-1.5\tc\t0.0625

\\2-grams:
-0.2\t<s> a
-0.3\ta b\t-2

\\3-grams:
-0.01\ta b c
-0.02\tc a b

\\end\\
";

fn open(content: &str) -> Result<Model> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("m.arpa"), content)?;
    Model::open(&folder.path().join("m.arpa"))
}

#[test]
fn a_written_file_scores_as_the_model_does() {
    let (folder, training) = (tempfile::tempdir().unwrap(), text(500, 300, 1));
    for (order, prune, name) in [(1, &[][..], "a.arpa"), (6, &[], "b.arpa.gz"), (4, &[1, 1, 2], "c.arpa")] {
        let path = folder.path().join(name);
        train_as(lines(&training), &settings(order, prune), &path, Format::for_output(&path).unwrap()).unwrap();
        assert_eq!(fs::read(&path).unwrap().starts_with(b"\\data\\\n"), !name.ends_with("gz"));
        let (read, model) = (Model::open(&path).unwrap(), train(&training, order, prune));
        for sentence in text(100, 400, 2).iter().chain(&training) {
            assert_eq!(scores(&read, sentence), scores(&model, sentence), "{name}: {sentence}");
        }
    }
}

#[test]
fn missing_parts_of_ngrams_are_backed_off_to() {
    let windows =
        format!("\u{feff}# comment\n\n{}\n", GAPPY.replace('\t', "  ").replace('=', "= ")).replace('\n', " \r\n");
    for model in [GAPPY, &windows].map(|content| open(content).unwrap()) {
        assert_close(&scores(&model, "a b c a b"), &[-0.2, -0.3, -0.01, -0.4375, -0.02, -3.125], "listed");
        assert_close(&scores(&model, "b c other"), &[-1.25, -1.625, -99.9375, -1.0], "backed off");
    }
}

#[test]
fn of_two_spellings_of_a_word_the_likelier_counts() {
    let content = GAPPY.replace("1=5", "1=7").replace("-1\t</s>", "-2\t\u{e9}\n-1\t</s>\n-3\te\u{301}");
    assert_close(&scores(&open(&content).unwrap(), "\u{e9}"), &[-2.5, -1.0], "é");
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (right, wrong, line, cause) in [
        ("\\data\\", "data", 21, "no line so far reads \\data\\"),
        ("ngram 2=2", "ngram 2=two", 3, "expected `ngram 2=COUNT`"),
        ("ngram 2=2", "ngram 3=2", 3, "expected `ngram 2=COUNT`"),
        ("3=2", "3=2\nngram 4=0\nngram 5=0\nngram 6=0\nngram 7=0", 8, "highest order supported is 6"),
        ("2=2", "2=99999999999999", 17, "the 2-grams end after 2"),
        ("2=2", "2=1", 15, "more 2-grams than the 1"),
        ("\\2-grams:", "\\3-grams:", 13, "calls for \\2-grams:"),
        ("-1\t</s>", "-1\td", 13, "lack </s>"),
        ("-0.75", "-0,75", 10, "the probability `-0,75` is not a number"),
        ("-0.75", "0.75", 10, "above 0"),
        ("-0.125", "NaN", 10, "the backoff `NaN` is not a number"),
        ("<s> a", "<s>", 14, "2 word(s)"),
        ("a b\t-2", "a b\t-2\t-3", 15, "2 word(s)"),
        ("<s> a", "<s> z", 14, "`z` is not among the 1-grams"),
        ("<s> a", "a b", 15, "listed twice"),
        ("-1.5\tc", "-1.5\tb", 11, "listed twice"),
        ("\n\\end\\\n", "", 19, "cut short"),
        ("\\end\\\n", "\\end\\\n\\data\\\n", 22, "one model"),
    ] {
        assert_refused(open(&GAPPY.replace(right, wrong)), &[&format!("m.arpa, line {line}: "), cause]);
    }
}

#[test]
fn no_cut_or_lost_byte_makes_it_panic() {
    for at in 0..GAPPY.len() - 1 {
        assert_refused(open(&GAPPY[..at]), &["m.arpa, line "]);
        match open(&format!("{}{}", &GAPPY[..at], &GAPPY[at + 1..])) {
            Ok(model) => assert!(scores(&model, "a b c a b other").iter().all(|score| score.is_finite())),
            refused => assert_refused(refused, &["m.arpa, line "]),
        }
    }
}

//! Tables, from aligned text to Moses's format.

use std::collections::BTreeSet;
use std::path::Path;

use patois_job::{Folders, System};
use patois_smt::*;

fn texts() -> [Vec<String>; 2] {
    let nouns = [("cat", "Katze"), ("door", "Tür"), ("cow", "Kuh"), ("street", "Straße")];
    let colours = [("red", "rote"), ("small", "kleine"), ("old", "alte")];
    let pairs = nouns.iter().flat_map(|noun| colours.map(|colour| (noun, colour))).flat_map(|(noun, colour)| {
        [
            (format!("The {} {} is here.", colour.0, noun.0), format!("Die {} {} ist hier.", colour.1, noun.1)),
            (format!("I have seen the {}.", noun.0), format!("Ich habe die {} gesehen.", noun.1)),
            (format!("I have the {} {}.", colour.0, noun.0), format!("Ich habe die {} {}.", colour.1, noun.1)),
            (format!("The {} is 1984.", noun.0), format!("Die {} ist 1948.", noun.1)),
        ]
    });
    let (first, second) = pairs.unzip();
    [first, second]
}

fn train(folder: &Path, parts: u32) -> Translator {
    let (texts, piece) = (texts(), folder.join("piece"));
    Aligned::new(&texts, [None; 2], 1).save(&piece).unwrap();
    let system = System { from: "en".into(), to: "de".into(), parts, tagged: [false; 2], imported: false };
    let corpus = AlignedCorpus { pieces: vec![piece], source_side: 0 };
    for table in system.tables() {
        estimate_table(&corpus, table, parts, &folder.join(system.table_file(table))).unwrap();
    }
    let settings = TargetSettings { language: "de", order: 3, lines: 48, tagger: None };
    train_target(texts[1].iter().cloned().map(Ok), &settings, folder).unwrap();
    Translator::open(&system, &Folders::default().under(folder)).unwrap()
}

#[test]
fn a_table_is_the_same_in_any_number_of_parts() {
    let [whole, divided] = [1, 5].map(|parts| {
        let folder = tempfile::tempdir().unwrap();
        export(&train(folder.path(), parts), &Weights::default(), folder.path()).unwrap();
        let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
        BTreeSet::from_iter((read("phrase-table") + &read("reordering-table")).lines().map(String::from))
    });
    assert_eq!(whole, divided);
    // Seen 12 times, and never as anything else: (12 - 0.7) / 12.
    assert!(whole.iter().any(|line| line.starts_with("cat ||| katze ||| 9.41667e-1 1.00000e0 9.41667e-1")));
}

#[test]
fn words_move_case_returns_and_numbers_and_unknown_words_are_copied() {
    let folder = tempfile::tempdir().unwrap();
    let translator = train(folder.path(), 1);
    let translate = |line| translator.translate(line, &Weights::default(), 4, 1).remove(0).text;
    assert_eq!(
        translate("I have seen the old cow. The cat is here."),
        "Ich habe die alte Kuh gesehen. Die Katze ist hier."
    );
    assert_eq!(translate("The small McCoy is 1984."), "Die kleine McCoy ist 1984.");
    assert_eq!(translate("%s is <b class=\"cat\">here</b>."), "%s ist <b class=\"cat\">hier</b>.");
    assert_eq!(translate("THE CAT IS HERE."), "DIE KATZE IST HIER.");
    assert_eq!(translate("3 - 2 ..."), "3 - 2 ...");
    assert_eq!(translate(""), "");
    assert_eq!(translate(&"cat ".repeat(600)).matches("Katze").count(), 600);
}

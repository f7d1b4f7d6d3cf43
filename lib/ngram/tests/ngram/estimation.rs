use std::collections::{BTreeMap, BTreeSet, HashSet};

use patois_ngram::{END, Format, Model, Settings, State, Tally, UNKNOWN, train_as};

use crate::{assert_close, assert_refused, lines, scores, settings, text, train};

/// Chen and Goodman's equations, as they stand.
struct Textbook<'a> {
    /// For each context, its followers' adjusted counts.
    followers: BTreeMap<Vec<&'a str>, BTreeMap<&'a str, usize>>,
    discounts: Vec<[f64; 4]>,
}

fn bounded(sentence: &str) -> Vec<&str> {
    Vec::from_iter(["<s>"].into_iter().chain(sentence.split(' ')).chain(["</s>"]))
}

impl<'a> Textbook<'a> {
    fn new(text: &'a [String], order: usize) -> Self {
        let (mut followers, mut seen) = (BTreeMap::<_, BTreeMap<_, _>>::new(), BTreeSet::new());
        for words in text.iter().map(|sentence| bounded(sentence)) {
            for (start, end) in (1..words.len()).flat_map(|end| (0..=end).map(move |start| (start, end))) {
                let length = end + 1 - start;
                if length <= order && (length == order || start == 0 || seen.insert(words[start - 1..=end].to_vec())) {
                    *followers.entry(words[start..end].to_vec()).or_default().entry(words[end]).or_default() += 1;
                }
            }
        }
        let discounts = (0..order).map(|depth| {
            let counts = followers.iter().filter(|(context, _)| context.len() == depth).flat_map(|(_, f)| f.values());
            let n = |count: usize| counts.clone().filter(|other| **other == count).count() as f64;
            let y = n(1) / (n(1) + 2.0 * n(2));
            let [a, b, c] = [1.0 - 2.0 * y * n(2) / n(1), 2.0 - 3.0 * y * n(3) / n(2), 3.0 - 4.0 * y * n(4) / n(3)];
            if a > 0.0 && b > 0.0 && c > 0.0 { [0.0, a, b, c] } else { [0.0, 0.5, 1.0, 1.5] }
        });
        Self { discounts: discounts.collect(), followers }
    }

    fn probability(&self, context: &[&'a str], word: &str) -> f64 {
        let lower = match context {
            [] => 1.0 / (self.followers[context].len() + 1) as f64,
            [_, shorter @ ..] => self.probability(shorter, word),
        };
        let Some(followers) = self.followers.get(context) else { return lower };
        let discount = |count: &usize| self.discounts[context.len()][*count.min(&3)];
        let own = followers.get(word).map_or(0.0, |count| *count as f64 - discount(count));
        (own + lower * followers.values().map(discount).sum::<f64>()) / followers.values().sum::<usize>() as f64
    }
}

#[test]
fn probabilities_are_the_textbooks_at_every_order() {
    for (sentences, vocabulary) in [(600, 500), (300, 4), (2, 50)] {
        let (training, test) = (text(sentences, vocabulary, 1), text(60, vocabulary, 2));
        for order in 1..=6 {
            let (model, textbook) = (train(&training, order, &[]), Textbook::new(&training, order));
            assert_eq!(model.order(), order);
            for sentence in test.iter().chain(training.iter().take(30)) {
                let words = bounded(sentence);
                let score = |at| textbook.probability(&words[..at], words[at]).log10() as f32;
                assert_close(&scores(&model, sentence), &Vec::from_iter((1..words.len()).map(score)), sentence);
            }
        }
    }
}

/// The figures are those of `lmplz -o ORDER --prune …` and `query` on the same two texts.
#[test]
fn perplexities_are_kenlms() {
    let (training, test) = (text(3000, 5000, 1), text(300, 5000, 2));
    for (order, prune, expected) in
        [(5, &[][..], [62.1093, 43.1626]), (4, &[0, 0, 1], [61.5881, 42.8901]), (3, &[1, 2], [75.6048, 39.5345])]
    {
        let (model, mut tally) = (train(&training, order, prune), Tally::default());
        tally.add(&model, &test);
        let whole = tally.perplexity().unwrap();
        let found = [whole.perplexity, whole.perplexity_without_unknown];
        assert!(found.iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-4), "order {order}: {found:?}");
    }
}

#[test]
fn every_state_gives_a_distribution() {
    let marked = ["<s> w0 w1 </s>", "w0 <unk> </s> w1 <s> <UNK> w2", "<s>", "w1 <unk>"].map(String::from).to_vec();
    for training in [text(400, 200, 1), text(400, 3, 1), vec!["w0".into()], marked] {
        for (order, prune) in [(1, &[2][..]), (3, &[]), (6, &[0, 0, 1]), (4, &[1, 2, 2, 5]), (5, &[10_000])] {
            let model = train(&training, order, prune);
            let ids = BTreeSet::from_iter((0..200).map(|word| model.id(&format!("w{word}"))).chain([UNKNOWN, END]));
            for (sentence, mut state) in training.iter().take(10).zip([model.start(), State::EMPTY].repeat(5)) {
                for word in sentence.split(' ') {
                    let sum: f64 = ids.iter().map(|&id| 10f64.powf(model.step(&state, id).0.into())).sum();
                    assert!((sum - 1.0).abs() < 1e-4, "order {order}, {prune:?}, {word} in {sentence}: {sum}");
                    state = model.step(&state, model.id(word)).1;
                }
            }
        }
    }
}

#[test]
fn states_forget_what_cannot_matter() {
    let model = train(&["a b c d", "a b c d", "e b c f", "g c d"], 4, &[0, 0, 1]);
    let after = |text: &str| text.split(' ').fold(State::EMPTY, |state, word| model.step(&state, model.id(word)).1);
    assert_eq!(after("a b unseen"), State::EMPTY);
    assert_eq!(model.step(&after("c d"), END).1, State::EMPTY);
    // No 4-gram of "e b c" is kept, but one of "a b c" is.
    let states = HashSet::from(["b c", "d b c", "e b c", "a b c", "d a b c"].map(after));
    assert_eq!(states, HashSet::from(["b c", "a b c"].map(after)));
    assert_ne!(after("b c"), after("a b c"));
}

#[test]
fn sentence_markers_blank_lines_and_odd_spaces_in_the_text_change_nothing() {
    let model = train(&["<s> a b </s>", "", "b </s>\ta <s>  c ", " <s> "], 3, &[]);
    assert!(model.bytes() == train(&["a b", "b a c"], 3, &[]).bytes());
    assert_eq!(["<s>", "</s>", "<unk>"].map(|word| model.id(word)), [UNKNOWN; 3]);
    let spellings = ["a b", "<s> a </s> b", " a  b ", "a\u{a0}b", "a\u{3000}b", "a\0b"].map(String::from);
    let scores = Tally::default().add(&model, &spellings);
    assert_eq!(scores, [scores[0]; 6]);
}

#[test]
fn the_memory_bound_does_not_change_the_model() {
    let (folder, training) = (tempfile::tempdir().unwrap(), text(12_000, 500, 1));
    for (order, prune, format) in [(5, &[][..], Format::Mapped), (6, &[1], Format::Mapped), (3, &[], Format::Arpa)] {
        let [roomy, tight] = [1 << 30, 100_000].map(|memory| {
            let path = folder.path().join("model");
            train_as(lines(&training), &Settings { memory, ..settings(order, prune) }, &path, format).unwrap();
            std::fs::read(path).unwrap()
        });
        assert!(roomy == tight, "order {order}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn only_what_does_not_fit_goes_to_disk() {
    let (folder, training) = (tempfile::tempdir().unwrap(), text(3000, 500, 1));
    let with = |memory| {
        let scratch = Some(folder.path().join("missing"));
        Model::train(lines(&training), &Settings { memory, scratch, ..Settings::default() })
    };
    assert!(with(1 << 30).is_ok());
    assert_refused(with(100_000), &["cannot write scratch files", "missing"]);
    let cramped = Settings { memory: 10_000, ..Settings::default() };
    assert_refused(Model::train(lines(&training), &cramped), &["too many different words", "--memory"]);
}

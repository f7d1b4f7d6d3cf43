//! The library, against the textbook's definitions and KenLM's figures.

mod arpa;
mod estimation;
mod stored;

use patois_ngram::{END, Model, Settings};
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Sentences of 1 to 12 words, a few of them common. Half the words follow from the one before.
fn text(sentences: usize, vocabulary: u32, seed: u64) -> Vec<String> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut below = move |limit: u32| random.next_u32() % limit;
    let sentence = |_| {
        let mut word = 0;
        let words = (0..=below(12)).map(|_| {
            let limit = (vocabulary >> below(vocabulary.ilog2())).max(1);
            word = if below(2) == 0 { (word * 7 + 1) % vocabulary } else { below(limit) };
            format!("w{word}")
        });
        Vec::from_iter(words).join(" ")
    };
    Vec::from_iter((0..sentences).map(sentence))
}

fn lines(text: &[impl AsRef<str>]) -> impl Iterator<Item = anyhow::Result<String>> {
    text.iter().map(|line| Ok(line.as_ref().into()))
}

fn settings(order: usize, prune: &[u64]) -> Settings {
    Settings { order, prune: prune.into(), ..Settings::default() }
}

fn train(text: &[impl AsRef<str>], order: usize, prune: &[u64]) -> Model {
    Model::train(lines(text), &settings(order, prune)).unwrap()
}

/// Of each word, and of the sentence's end.
fn scores(model: &Model, sentence: &str) -> Vec<f32> {
    let mut state = model.start();
    let ids = sentence.split_whitespace().map(|word| model.id(word)).chain([END]);
    Vec::from_iter(ids.map(|id| {
        let (score, next) = model.step(&state, id);
        state = next;
        score
    }))
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], what: &str) {
    let close = found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4);
    assert!(close, "{what}: {found:?} is not {expected:?}");
}

#[track_caller]
fn assert_refused<T>(outcome: anyhow::Result<T>, phrases: &[&str]) {
    let Err(error) = outcome else { panic!("expected a failure that says {phrases:?}") };
    let message = format!("{error:#}");
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message:?} lacks one of {phrases:?}");
}

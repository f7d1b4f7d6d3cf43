//! The aligner on made-up languages, whose true links are known.

use std::collections::BTreeSet;

use patois_align::words::{Link, MAX_TOKENS, Settings, Symmetrisation, align};
use rand::prelude::*;

#[derive(Default)]
struct Text {
    sources: Vec<String>,
    targets: Vec<String>,
    truth: Vec<Vec<Link>>,
}

/// The languages share no letter. Some words become two, some swap with the next, the target adds a particle, and it
/// often puts the second half of the sentence first.
fn made_up(pairs: usize) -> Text {
    let mut random = StdRng::seed_from_u64(7);
    let mut words = |first: char, last: char| -> Vec<String> {
        (0..600).map(|_| (0..6).map(|_| random.random_range(first..=last)).collect()).collect()
    };
    let (source_words, target_words) = (words('a', 'z'), words('а', 'я'));
    let mut text = Text::default();
    for _ in 0..pairs {
        let length = random.random_range(3..20);
        let sentence = Vec::from_iter((0..length).map(|_| (random.random::<f32>().powi(2) * 300.0) as usize));
        let mut order = Vec::from_iter(0..length);
        for at in (0..length - 1).step_by(2).filter(|&at| sentence[at] % 5 == 1) {
            order.swap(at, at + 1);
        }
        order.rotate_left(if random.random_bool(0.3) { length / 2 } else { 0 });
        let (mut target, mut links) = (Vec::new(), Vec::new());
        for at in order {
            if random.random_bool(0.08) {
                target.push("же");
            }
            for part in 0..1 + usize::from(sentence[at] % 11 == 3) {
                links.push((at as u16, target.len() as u16));
                target.push(&target_words[sentence[at] + 300 * part]);
            }
        }
        text.sources.push(Vec::from_iter(sentence.iter().map(|&word| source_words[word].as_str())).join(" "));
        text.targets.push(target.join(" "));
        text.truth.push(links);
    }
    text
}

fn all(links: &[Vec<Link>]) -> BTreeSet<(usize, Link)> {
    links.iter().enumerate().flat_map(|(pair, links)| links.iter().map(move |&link| (pair, link))).collect()
}

fn aligned(text: &Text, symmetrisation: Symmetrisation) -> Vec<Vec<Link>> {
    align(&text.sources, &text.targets, &Settings { symmetrisation, ..Settings::default() })
}

#[test]
fn it_finds_moved_split_and_inserted_words() {
    let text = made_up(800);
    let truth = all(&text.truth);
    for (symmetrisation, least) in [(Symmetrisation::Posterior, 0.88), (Symmetrisation::GrowDiagFinalAnd, 0.97)] {
        let links = aligned(&text, symmetrisation);
        assert!(links.iter().all(|links| links.is_sorted()));
        let found = all(&links);
        let right = found.intersection(&truth).count() as f64;
        let (precision, recall) = (right / found.len() as f64, right / truth.len() as f64);
        assert!(precision > 0.97 && recall > least, "{symmetrisation:?}: {precision} {recall}");
    }
}

#[test]
fn each_direction_links_a_token_once_and_the_heuristics_nest() {
    use Symmetrisation::*;
    let text = made_up(150);
    let [forward, reverse] = [Forward, Reverse].map(|method| all(&aligned(&text, method)));
    assert_eq!(BTreeSet::from_iter(forward.iter().map(|(pair, link)| (pair, link.1))).len(), forward.len());
    assert_eq!(BTreeSet::from_iter(reverse.iter().map(|(pair, link)| (pair, link.0))).len(), reverse.len());
    let sets = [Intersection, GrowDiag, GrowDiagFinalAnd, Union].map(|method| all(&aligned(&text, method)));
    assert_eq!((&sets[0], &sets[3]), (&(&forward & &reverse), &(&forward | &reverse)));
    assert!(sets.windows(2).all(|sets| sets[0].is_subset(&sets[1])) && sets[0] != sets[3]);
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let text = made_up(400);
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| aligned(&text, Symmetrisation::Union))
    };
    assert_eq!(on(1), on(5));
}

#[test]
fn skipped_pairs_get_no_links_and_the_longest_allowed_does() {
    let numbers = |count: usize| Vec::from_iter((0..count).map(|number| number.to_string())).join(" ");
    let sources = [String::new(), "a".into(), numbers(MAX_TOKENS + 1), numbers(MAX_TOKENS)];
    let targets = ["a".into(), " \t".into(), numbers(3), numbers(MAX_TOKENS)];
    let links = align(&sources, &targets, &Settings::default());
    assert!(links[..3].iter().all(Vec::is_empty));
    assert!(links[3].iter().copied().eq((0..MAX_TOKENS as u16).map(|at| (at, at))));
    assert!(align(&[], &[], &Settings::default()).is_empty());
    assert_eq!(align(&sources[..2], &targets[..2], &Settings::default()), [[], []]);
}

#[test]
fn spelling_links_shuffled_words_that_occur_once() {
    let (mut random, mut text) = (StdRng::seed_from_u64(3), Text::default());
    for _ in 0..50 {
        let names: Vec<String> = (0..8).map(|_| (0..7).map(|_| random.random_range('a'..='z')).collect()).collect();
        let mut order = Vec::from_iter(0..8u16);
        order.shuffle(&mut random);
        text.sources.push(names.join(" "));
        text.targets.push(Vec::from_iter(order.iter().map(|&at| format!("{}om", names[usize::from(at)]))).join(" "));
        text.truth.push(order.into_iter().zip(0..).collect());
    }
    let (found, truth) = (all(&aligned(&text, Symmetrisation::Posterior)), all(&text.truth));
    assert!((&found ^ &truth).len() < truth.len() / 20);
}

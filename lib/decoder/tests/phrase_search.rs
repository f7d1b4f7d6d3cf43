//! The search against trying every translation.

use patois_decoder::{Chart, Choice, Decoder};
use patois_ngram::{END, Model, Settings};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const WORDS: [&str; 5] = ["a", "b", "c", "d", "e"];

fn model(random: &mut ChaCha8Rng) -> Model {
    let mut line = |_| Vec::from_iter((0..6).map(|_| WORDS[random.random_range(0..WORDS.len())])).join(" ");
    Model::train(Vec::from_iter((0..30).map(&mut line)).into_iter().map(Ok), &Settings::default()).unwrap()
}

/// With the number of its choices.
fn chart(model: &Model, fixed: &[bool], random: &mut ChaCha8Rng) -> (Chart<()>, usize) {
    let (mut chart, mut count) = (Chart::new(fixed.to_vec()), 0);
    for (start, tokens) in (0..fixed.len()).flat_map(|start| [1, 1, 2, 3].map(|tokens| (start, tokens))) {
        if start + tokens <= fixed.len() && (tokens == 1 || random.random_bool(0.5)) {
            let (span, score) = (start..start + tokens, -random.random::<f32>());
            let words = (0..random.random_range(0..3)).map(|_| [model.id(WORDS[random.random_range(0..5)]), 0]);
            chart.add(Choice { span, score, fluency: 0.0, orientation: [0.0; 6], payload: () }, words);
            count += 1;
        }
    }
    (chart, count)
}

fn score(decoder: &Decoder, chart: &Chart<()>, path: &[usize]) -> f32 {
    let (model, weight) = decoder.models[0].unwrap();
    let (mut score, mut end, mut state) = (0.0, 0, model.start());
    for choice in path.iter().map(|&number| chart.choice(number)) {
        score += choice.score + decoder.distortion * choice.span.start.abs_diff(end) as f32;
        end = choice.span.end;
    }
    for word in path.iter().flat_map(|&number| chart.words(number)).map(|word| word[0]).chain([END]) {
        let (probability, next) = model.step(&state, word);
        (score, state) = (score + weight * probability, next);
    }
    score
}

fn every_path(chart: &(Chart<()>, usize), fixed: &[bool], reach: usize, path: Vec<usize>) -> Vec<Vec<usize>> {
    let is_done = |token: usize| path.iter().any(|&number| chart.0.choice(number).span.contains(&token));
    let Some(open) = (0..fixed.len()).find(|&token| !is_done(token)) else { return vec![path] };
    let is_allowed = |number: &usize| {
        let span = &chart.0.choice(*number).span;
        !span.clone().any(is_done)
            && (span.start == open || (span.end <= open + reach && !fixed[open..span.end].contains(&true)))
    };
    let longer = |number| every_path(chart, fixed, reach, [&path[..], &[number]].concat());
    (0..chart.1).filter(is_allowed).flat_map(longer).collect()
}

#[test]
fn an_unpruned_search_ranks_every_allowed_translation() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let model = model(&mut random);
    for _ in 0..60 {
        let fixed = Vec::from_iter((0..random.random_range(1..6)).map(|_| random.random_bool(0.2)));
        let (chart, reach) = (chart(&model, &fixed, &mut random), random.random_range(0..5));
        let (models, all) = ([Some((&model, 0.7)), None], usize::MAX);
        let decoder = Decoder { models, distortion: -0.1, reach, pops: all, beam: all, width: f32::INFINITY };
        let expected = every_path(&chart, &fixed, reach, Vec::new());
        let mut expected = Vec::from_iter(expected.iter().map(|path| score(&decoder, &chart.0, path)));
        expected.sort_by(|a, b| b.total_cmp(a));

        let lattice = decoder.decode(&chart.0);
        let found = Vec::from_iter(lattice.paths());
        assert_eq!((found.len(), &found[0].1), (expected.len(), &lattice.best()));
        for ((claimed, path), expected) in found.iter().zip(expected) {
            assert!((claimed - expected).abs() < 1e-3 && (score(&decoder, &chart.0, path) - expected).abs() < 1e-3);
        }
    }
}

#[test]
fn the_narrowest_search_translates_each_token_of_a_long_sentence_once() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let model = model(&mut random);
    for length in [0, 1, 500] {
        let (chart, _) = chart(&model, &vec![false; length], &mut random);
        let (models, reach) = ([Some((&model, 1.0)), None], Decoder::MOST_REACH);
        let path = Decoder { models, distortion: 0.1, reach, pops: 1, beam: 1, width: 0.0 }.decode(&chart).best();
        let mut tokens = Vec::from_iter(path.into_iter().flat_map(|number| chart.choice(number).span.clone()));
        tokens.sort_unstable();
        assert_eq!(tokens, Vec::from_iter(0..length));
    }
}

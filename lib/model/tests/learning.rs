//! The optimisers, the start from a pretrained encoder, and search.

mod common;

use common::*;
use patois_corpus::{EOS, FIRST_WORD};
use patois_job::{Optimiser, Precision, Sampling};
use patois_kernels::collective::Group;
use patois_model::*;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tch::{Device, Tensor};

fn cpu(lanes: usize) -> Hardware {
    Hardware::new(Device::Cpu, Precision::F32, lanes)
}

fn step(learner: &mut Learner, rate: f64) -> Reduced {
    let _ = learner.accumulate(examples(), 0, &[]);
    Reduced::read(&learner.update(rate, &Group::solo()).unwrap()).unwrap()
}

#[test]
fn both_optimisers_learn_pairs_that_every_search_then_recites() {
    for optimiser in [Optimiser::Adam, Optimiser::Muon] {
        let mut learner = Learner::new(uneven_network(cpu(2)), optimiser, 0.0, 0.0);
        let loss = (0..150).map(|_| step(&mut learner, 5e-3).loss).fold(f64::NAN, |_, latest| latest);
        assert!(loss < 0.1, "{optimiser:?} ends at {loss}");
        let (examples, mut requests, mut expected) = (examples(), Vec::new(), Vec::new());
        for example in &examples {
            if let Example::Pair { source, target } = example {
                let (from, to) = (source.languages[0].into(), target.languages[0].into());
                requests.push(Request { ids: &source.ids[..source.ids.len() - 1], from, to, limit: 30 });
                expected.push(&target.ids[..target.ids.len() - 1]);
            }
        }
        for search in [Search::Greedy, Search::Beam(1), Search::Beam(4)] {
            assert_eq!(learner.network.translate(&requests, search), expected, "{search:?}");
        }
    }
}

#[test]
fn a_gradient_that_is_not_finite_changes_nothing() {
    for optimiser in [Optimiser::Adam, Optimiser::Muon] {
        let [mut disturbed, mut calm] = [(); 2].map(|()| Learner::new(uneven_network(cpu(2)), optimiser, 0.1, 0.1));
        for (learner, poisoned) in [(&mut disturbed, true), (&mut calm, false)] {
            step(learner, 1e-2);
            if poisoned {
                let gradients = learner.accumulate(examples(), 0, &[]);
                let _ = gradients.get(gradients.size()[0] - 100).fill_(f64::INFINITY);
                assert!(
                    !Reduced::read(&learner.update(1e-2, &Group::solo()).unwrap()).unwrap().gradient_norm.is_finite()
                );
            }
            step(learner, 1e-2);
        }
        assert!(disturbed.network.weights().equal(calm.network.weights()), "{optimiser:?}");
    }
}

#[test]
fn a_group_that_shares_out_muon_makes_the_update_of_one_trainer() {
    let updated = |group: Group| {
        tch::set_num_threads(1);
        let hardware = Hardware::new(Device::Cpu, Precision::Integer, 1 + group.rank() as usize);
        let mut learner = Learner::new(uneven_network(hardware), Optimiser::Muon, 0.0, 0.0);
        for step in 1..3 {
            // Small enough to escape clipping, whose sum depends on the lanes.
            let gradients = (learner.gradients().ones_like().cumsum(0, None).square() * step).sin() * 1e-3;
            learner.gradients().shallow_clone().copy_(&gradients);
            let _ = learner.update(1e-2, &group).unwrap();
        }
        learner.network.weights().copy()
    };
    let alone = updated(Group::solo());
    assert!(in_group(3, updated).iter().all(|weights| weights.equal(&alone)));
}

#[test]
fn a_member_lost_within_an_update_leaves_the_state_as_it_was() {
    let joined = std::sync::Barrier::new(2);
    in_group(2, |group| {
        joined.wait();
        if group.rank() == 0 {
            let mut learner = Learner::new(uneven_network(cpu(1)), Optimiser::Muon, 0.0, 0.0);
            let _ = learner.accumulate(examples(), 0, &[]);
            assert!(learner.update(1e-2, &group).is_err());
            assert!(learner.network.weights().equal(uneven_network(cpu(1)).weights()));
            assert!(learner.moments.named().iter().all(|(_, state)| state.abs().max().double_value(&[]) == 0.0));
        }
    });
}

#[test]
fn both_stacks_start_from_a_pretrained_encoder() {
    let encoder = Architecture { decoder: false, ..ARCHITECTURE };
    let pretrained = encoder.named(Network::random(encoder, cpu(1), 9).weights());
    let mut network = uneven_network(cpu(1));
    let fresh = ARCHITECTURE.named(&network.weights().copy());
    network.load(pretrained.iter().map(|(name, weight)| (name.clone(), weight.copy())).collect()).unwrap();
    for ((name, weight), (_, fresh)) in ARCHITECTURE.named(network.weights()).iter().zip(&fresh) {
        let twin = pretrained.iter().find(|(other, _)| *other == name.replace("decoder", "encoder"));
        assert_eq!(twin.is_none(), name.contains("cross"), "{name}");
        assert!(weight.equal(twin.map_or(fresh, |twin| &twin.1)), "{name}");
    }
}

#[test]
fn a_sentence_translates_alike_alone_and_in_any_batch() {
    let mut random = ChaCha8Rng::seed_from_u64(4);
    let sentences: Vec<_> = (0..40).map(|_| sentence(&mut random)).collect();
    let requests: Vec<_> =
        sentences.iter().map(|ids| Request { ids, from: ids.len() % 3, to: 1, limit: ids.len() }).collect();
    let mut network = uneven_network(cpu(3));
    for search in [Search::Greedy, Search::Beam(3), Search::Forced] {
        let together = network.translate(&requests, search);
        for (request, output) in requests.iter().zip(together) {
            assert_eq!(network.translate(&[*request], search)[0], output);
            assert!((1..=request.limit).contains(&output.len()) && output.iter().all(|&id| id >= FIRST_WORD));
            assert!(search != Search::Forced || output.len() == request.limit);
        }
    }
}

#[test]
fn a_beam_as_wide_as_the_vocabulary_finds_the_best_translation() {
    let mut network = uneven_network(cpu(1));
    let request = Request { ids: &[7, 20, 9], from: 0, to: 2, limit: 2 };
    let mut log_probabilities = |written: &[u32]| {
        let logits = network.logits(request, written).get(written.len() as i64);
        let banned: Vec<_> = (0..FIRST_WORD).filter(|&id| id != EOS || written.is_empty()).map(i64::from).collect();
        logits.index_fill(0, &Tensor::from_slice(&banned), f64::NEG_INFINITY).log_softmax(0, None)
    };
    let first = log_probabilities(&[]);
    let best_after = |id: u32| {
        let (second, next) = log_probabilities(&[id]).max_dim(0, false);
        ((first.get(id.into()) + second).double_value(&[]), [id, next.int64_value(&[]) as u32])
    };
    let (_, best) = (FIRST_WORD..VOCABULARY).map(best_after).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    let found = network.translate(&[request], Search::Beam(VOCABULARY as usize));
    assert_eq!(found[0], best.strip_suffix(&[EOS]).unwrap_or(&best));
}

#[test]
fn candidates_and_samples_carry_the_models_own_score() {
    let mut network = uneven_network(cpu(1));
    let request = Request { ids: &[7, 20, 9], from: 0, to: 2, limit: 6 };
    let candidates = network.candidates(&[request], 5).remove(0);
    assert!(candidates.len() >= 5 && candidates.is_sorted_by(|a, b| a.score >= b.score), "{candidates:?}");
    assert_eq!(candidates[0].ids, network.translate(&[request], Search::Beam(5))[0]);
    let sampling = Sampling { temperature: 2.0, top_k: None, top_p: 1.0, seed: 1 };
    let samples = network.sample(&[request; 40], &Vec::from_iter(0..40), sampling);
    assert!(samples.iter().any(|sample| sample.ids.len() < request.limit));
    for Scored { ids, score } in candidates.into_iter().chain(samples) {
        let logits = network.logits(request, &ids);
        let tokens = Vec::from_iter(ids.iter().copied().chain([EOS]).take(request.limit));
        let log_probability = |(at, &id): (usize, &u32)| {
            let banned = Vec::from_iter((0..FIRST_WORD).filter(|&id| id != EOS || at == 0).map(i64::from));
            let allowed = logits.get(at as i64).index_fill(0, &Tensor::from_slice(&banned), f64::NEG_INFINITY);
            allowed.log_softmax(0, None).double_value(&[id.into()])
        };
        let mean = tokens.iter().enumerate().map(log_probability).sum::<f64>() / tokens.len() as f64;
        assert!((mean - f64::from(score)).abs() < 1e-4, "{ids:?} has {score}, not {mean}");
    }
}

#[test]
fn a_sample_depends_on_the_seed_and_its_key_but_not_on_its_batch() {
    let mut random = ChaCha8Rng::seed_from_u64(5);
    let sentences: Vec<_> = (0..40).map(|_| sentence(&mut random)).collect();
    let requests: Vec<_> = sentences.iter().map(|ids| Request { ids, from: 0, to: 1, limit: ids.len() }).collect();
    let (mut network, keys) = (uneven_network(cpu(3)), Vec::from_iter(0..40));
    let greedy = network.translate(&requests, Search::Greedy);
    let mut sample = |requests: &[Request], keys: &[u64], top_k, seed| {
        let samples = network.sample(requests, keys, Sampling { temperature: 1.0, top_k, top_p: 1.0, seed });
        Vec::from_iter(samples.into_iter().map(|sample| sample.ids))
    };
    let together = sample(&requests, &keys, None, 1);
    let alone = Vec::from_iter((0..40).flat_map(|at| sample(&requests[at..=at], &keys[at..=at], None, 1)));
    assert_eq!(alone, together);
    assert_ne!(sample(&requests, &keys, None, 2), together);
    assert_eq!(sample(&requests, &keys, Some(1), 1), greedy);
}

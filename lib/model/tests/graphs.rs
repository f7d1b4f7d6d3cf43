//! The paths that a GPU takes, on the CPU: fixed capacities, where each graph's function runs in its place, and the sum
//! in buckets.

mod common;

use common::*;
use patois_corpus::EOS;
use patois_job::{Optimiser, Precision};
use patois_kernels::collective::Group;
use patois_model::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::{Device, Tensor};

fn hardware(graphs: bool) -> Hardware {
    // The tests and their ranks already share the cores.
    tch::set_num_threads(1);
    Hardware { graphs, ..Hardware::new(Device::Cpu, Precision::F32, 1) }
}

fn learner(hardware: Hardware) -> Learner {
    Learner::new(uneven_network(hardware), Optimiser::Adam, 0.0, 0.1)
}

/// `copies` of the common examples, or of those of one kind.
fn batch(pairs: bool, masked: bool, copies: usize) -> Vec<Example> {
    let wanted = |example: &Example| if matches!(example, Example::Pair { .. }) { pairs } else { masked };
    vec![examples(); copies].concat().into_iter().filter(wanted).collect()
}

fn assert_gradients(found: &Tensor, expected: &Tensor, tolerance: f64) {
    for ((name, found), (_, expected)) in ARCHITECTURE.named(found).iter().zip(ARCHITECTURE.named(expected)) {
        let (error, norm) = ((found - &expected).norm().double_value(&[]), expected.norm().double_value(&[]));
        assert!(error <= tolerance * norm, "{name} is off by {error} in {norm}");
    }
}

#[test]
fn fixed_capacities_give_the_same_losses_and_gradients() {
    let [mut eager, mut fixed] = [false, true].map(|graphs| learner(hardware(graphs)));
    let mixed = batch(true, true, 1);
    let long = Example::Pair { source: Sequence::sentence(&[7; 200], 0), target: Sequence::sentence(&[8; 255], 1) };
    // They reuse a capacity, outgrow it, change their kind, are empty, and take several passes.
    let reused = [mixed.clone(), mixed[1..].to_vec(), batch(true, true, 3), mixed];
    let others = [batch(true, false, 2), batch(false, true, 2), vec![long], Vec::new(), batch(true, true, 30)];
    for examples in reused.into_iter().chain(others) {
        let [expected, found] = [&mut eager, &mut fixed].map(|learner| {
            let gradients = learner.accumulate(examples.clone(), 0, &[]).copy();
            (gradients, Reduced::read(&learner.update(0.0, &Group::solo()).unwrap()).unwrap().loss)
        });
        assert_gradients(&found.0, &expected.0, 1e-4);
        assert!((found.1 - expected.1).abs() <= 1e-5 * expected.1, "{} is not {}", found.1, expected.1);
    }
}

#[test]
fn buckets_of_rows_give_the_same_translations() {
    let [mut eager, mut fixed] = [false, true].map(|graphs| uneven_network(hardware(graphs)));
    // A likelier end mark makes rows finish at different times.
    for network in [&mut eager, &mut fixed] {
        let weights = ARCHITECTURE.named(&network.weights().copy());
        let (_, bias) = weights.iter().find(|(name, _)| name == "output.bias").unwrap();
        let _ = bias.get(EOS.into()).fill_(1.5);
        network.load(weights).unwrap();
    }
    let (mut random, mut early) = (ChaCha8Rng::seed_from_u64(4), 0);
    // One set of buffers serves batches that shrink and grow, and the last writes to the end of the position table.
    for (count, most) in [(9, 12), (150, 40), (1, 40), (33, 5), (2, 300)] {
        let sentences: Vec<_> = (0..count).map(|_| sentence(&mut random)).collect();
        let mut limits = (0..).map(|at| if at == 0 { most } else { random.random_range(1..most) });
        let requests: Vec<_> = (sentences.iter().zip(&mut limits))
            .map(|(ids, limit)| Request { ids, from: ids.len() % 3, to: limit % 3, limit })
            .collect();
        for search in [Search::Greedy, Search::Beam(3), Search::Forced] {
            let expected = eager.translate(&requests, search);
            assert_eq!(fixed.translate(&requests, search), expected, "{search:?} of {count}");
            early += expected.iter().zip(&requests).filter(|(ids, request)| ids.len() < request.limit).count();
        }
    }
    assert!(early > 20, "only {early} translations ended before their limit");
}

#[test]
fn a_sum_in_buckets_is_the_plain_sum_whatever_each_member_learns() {
    let shares = [batch(true, true, 30), batch(false, true, 1), batch(true, false, 1), Vec::new()];
    let mut alone = learner(hardware(false));
    let expected = alone.accumulate(shares.concat(), 0, &[4.0 * 100_001.0]).copy();
    let figures = Reduced::read(&alone.update(0.0, &Group::solo()).unwrap()).unwrap();

    let member = |group: Group| {
        let mut learner = learner(Hardware { overlaps: true, ..hardware(group.rank().is_multiple_of(2)) });
        [(); 2].map(|()| {
            learner.reduce(shares[group.rank() as usize].clone(), 0, &[100_001.0], &group).unwrap();
            let gradients = learner.gradients().copy();
            (gradients, Reduced::read(&learner.update(0.0, &group).unwrap()).unwrap())
        })
    };
    let steps: Vec<_> = in_group(4, member).into_iter().flatten().collect();
    for (gradients, found) in &steps {
        assert_gradients(gradients, &expected, 1e-2);
        assert!(gradients.equal(&steps[0].0), "every member has the same bits");
        assert!((found.loss / figures.loss - 1.0).abs() < 1e-5 && found.extra == figures.extra);
    }
}

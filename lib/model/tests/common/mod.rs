#![allow(dead_code, reason = "each test binary uses a part")]

use patois_corpus::{FIRST_WORD, noise};
use patois_job::Shape;
use patois_kernels::collective::{Group, Rendezvous};
use patois_model::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::{Device, Kind, Tensor};

pub const VOCABULARY: u32 = 41;
pub const ARCHITECTURE: Architecture =
    Architecture { shape: Shape::new(32, 2, 2), vocabulary: VOCABULARY as usize, languages: 3, decoder: true };

/// No gain is 1 and no bias 0, so none can be forgotten unnoticed.
pub fn uneven_network(hardware: Hardware) -> Network {
    let mut network = Network::random(ARCHITECTURE, hardware, 5);
    let ripple = Tensor::arange(network.weights().size()[0], (Kind::Float, Device::Cpu)).square().sin() * 0.1;
    network.load(ARCHITECTURE.named(&(network.weights() + ripple))).unwrap();
    network
}

pub fn sentence(random: &mut impl Rng) -> Vec<u32> {
    (0..random.random_range(1..20)).map(|_| random.random_range(FIRST_WORD..VOCABULARY)).collect()
}

/// Pairs, and masked pairs as in TLM, among three languages.
pub fn examples() -> Vec<Example> {
    let mut random = ChaCha8Rng::seed_from_u64(3);
    let example = |at: usize| {
        let (mut source, target) = (Sequence::sentence(&sentence(&mut random), at % 3), sentence(&mut random));
        if at % 4 != 1 {
            return Example::Pair { source, target: Sequence::sentence(&target, (at + 1) % 3) };
        }
        source.push(&target, (at + 1) % 3, 0);
        Example::Masked { answers: noise::mask(&mut source.ids, VOCABULARY, &mut random), text: source }
    };
    (0..9).map(example).collect()
}

/// What each member of a real Gloo group gives, with a thread for each.
pub fn in_group<T: Send>(world: u32, member: impl Fn(Group) -> T + Sync) -> Vec<T> {
    let leader = Rendezvous::listen("127.0.0.1").unwrap();
    let others: Vec<_> = (1..world).map(|_| Rendezvous::at(&leader.address())).collect();
    let run = &|rank, rendezvous| member(Group::join(rendezvous, "127.0.0.1", 0, rank, world, Device::Cpu).unwrap());
    std::thread::scope(|scope| {
        let all = (0..).zip([leader].into_iter().chain(others));
        let members: Vec<_> = all.map(|(rank, rendezvous)| scope.spawn(move || run(rank, rendezvous))).collect();
        members.into_iter().map(|member| member.join().unwrap()).collect()
    })
}

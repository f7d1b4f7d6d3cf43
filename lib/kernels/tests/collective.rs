//! Real Gloo groups on loopback, with a thread for each rank.

use std::collections::HashSet;
use std::sync::Barrier;
use std::time::Duration;
use std::{fs, thread};

use patois_kernels::collective::{Buckets, Group, Rendezvous};
use tch::{Device, Kind, Tensor};

const HOST: &str = "127.0.0.1";

fn join(rendezvous: Rendezvous, generation: u64, rank: u32, world: u32) -> anyhow::Result<Group> {
    Group::join(rendezvous, HOST, generation, rank, world, Device::Cpu)
}

fn in_group(world: u32, member: impl Fn(Group) + Sync) {
    let leader = Rendezvous::listen(HOST).unwrap();
    let others: Vec<_> = (1..world).map(|_| Rendezvous::at(&leader.address())).collect();
    thread::scope(|scope| {
        for (rank, rendezvous) in (0..).zip([leader].into_iter().chain(others)) {
            let member = &member;
            scope.spawn(move || member(join(rendezvous, 5, rank, world).unwrap()));
        }
    });
}

#[test]
fn every_rank_gets_the_sum() {
    for world in [2, 3] {
        in_group(world, |group| {
            for kind in [Kind::Float, Kind::BFloat16, Kind::Int, Kind::Int64] {
                for length in [1, 100_003] {
                    let pattern = Tensor::arange(length, (Kind::Int64, Device::Cpu)).remainder(7) + 1_i64;
                    let tensor = (&pattern * i64::from(group.rank() + 1)).to_kind(kind);
                    group.all_reduce(&tensor).unwrap();
                    assert_eq!(tensor.to_kind(Kind::Int64), pattern * i64::from(world * (world + 1) / 2));
                }
            }
        });
    }
}

#[test]
fn a_sum_of_hashes_wraps() {
    in_group(2, |group| {
        let tensor = Tensor::from_slice(&[i64::MAX]);
        group.all_reduce(&tensor).unwrap();
        assert_eq!(tensor.int64_value(&[0]), -2);
    });
}

#[test]
fn a_peer_that_leaves_is_an_error() {
    for (world, leaver) in [(2, 0), (3, 2)] {
        let joined = Barrier::new(world as usize);
        in_group(world, |group| {
            joined.wait();
            if group.rank() != leaver {
                let error = group.all_reduce(&Tensor::from_slice(&[1.0_f32; 64])).unwrap_err();
                assert!(!format!("{error:#}").contains("Timed out"), "{error:#}");
            }
        });
    }
}

#[test]
fn a_silent_peer_is_an_error_at_the_deadline() {
    let given_up = Barrier::new(2);
    in_group(2, |group| {
        let group = group.with_deadline(Duration::from_millis(200));
        let outcome = (group.rank() == 0).then(|| group.all_reduce(&Tensor::from_slice(&[1.0_f32; 64])));
        given_up.wait();
        if let Some(outcome) = outcome {
            let error = outcome.unwrap_err();
            assert!(format!("{error:#}").contains("Timed out"), "{error:#}");
        }
    });
}

#[test]
fn an_older_generation_is_refused_and_harms_nobody() {
    let leader = Rendezvous::listen(HOST).unwrap();
    let address = leader.address();
    let leader = thread::spawn(|| join(leader, 5, 0, 2));
    let error = join(Rendezvous::at(&address), 4, 1, 2).err().expect("it is stale");
    assert!(format!("{error:#}").contains("rank 0 leads generation 5 of 2 CPUs"), "{error:#}");
    let member = join(Rendezvous::at(&address), 5, 1, 2).unwrap();
    assert_eq!((leader.join().unwrap().unwrap().rank(), member.rank()), (0, 1));
}

/// The local addresses of this process's listening sockets, in the kernel's hexadecimal.
fn listeners() -> Vec<String> {
    let ours: HashSet<_> =
        fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
    let tables = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/self/net/{table}")).unwrap_or_default());
    let rows = tables.iter().flat_map(|table| table.lines()).map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row[3] == "0A" && ours.contains(std::path::Path::new(&format!("socket:[{}]", row[9]))))
        .map(|row| row[1].to_owned())
        .collect()
}

#[test]
fn a_group_listens_on_its_host_alone() {
    let looked = Barrier::new(2);
    in_group(2, |_group| {
        let listeners = listeners();
        looked.wait();
        assert!(listeners.len() >= 3, "the store and both ranks listen: {listeners:?}");
        assert!(listeners.iter().all(|address| address.starts_with("0100007F:")), "{listeners:?}");
    });
}

#[test]
fn buckets_are_summed_in_bf16_and_their_tail_exactly_whenever_each_member_sends_them() {
    in_group(3, |group| {
        let flat = Tensor::zeros([41], (Kind::Float, Device::Cpu));
        let part = |start, length| flat.narrow(0, start, length);
        let parts = vec![vec![part(30, 10), part(5, 2)], vec![part(7, 23)], vec![part(0, 5)]];
        let mut buckets = Buckets::new(parts, part(40, 1)).unwrap();
        for step in [1, 2] {
            let mut values: Vec<_> = (0..40).map(|at| (step * at) as f32 * 1.0001).collect();
            values.push(100_001.0);
            part(0, 41).copy_(&Tensor::from_slice(&values));
            for &filled in [&[][..], &[1, 1, 2], &[3]][group.rank() as usize] {
                buckets.send(&group, filled);
            }
            buckets.finish(&group).unwrap();
            let sums: Vec<_> = (0..40).map(|at| (3 * step * at) as f32).chain([300_003.0]).collect();
            assert_eq!(Vec::<f32>::try_from(&flat).unwrap(), sums);
        }
    });
}

#[test]
fn a_bucket_that_fails_is_an_error_at_the_end() {
    let joined = Barrier::new(2);
    in_group(2, |group| {
        joined.wait();
        if group.rank() == 1 {
            let ones = || Tensor::from_slice(&[1.0_f32; 64]);
            let mut buckets = Buckets::new(vec![vec![ones()], vec![ones()]], ones()).unwrap();
            buckets.send(&group, 1);
            assert!(buckets.finish(&group).is_err());
        }
    });
}

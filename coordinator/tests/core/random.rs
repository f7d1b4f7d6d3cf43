//! Seeded schedules of faults. The world checks the invariants meanwhile; afterwards every job must finish.

use std::ops::Range;
use std::panic::catch_unwind;

use patois_coordinator::core::Event;
use patois_job::Job;
use patois_proto::State;
use patois_proto::cluster::DeviceKind::{Cpu, Cuda};
use patois_proto::trainer::{Fault, Report};
use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};

use crate::world::{Place, World, job};

const ROUNDS: usize = 100;
const MOST_MACHINES: usize = 4;
const KINDS_OF_FAULT: usize = 24;

type Jobs = Vec<(String, Job)>;

/// Some share their data, and so their stages.
fn draw_jobs(world: &mut World) -> Jobs {
    let random = &mut world.random;
    let count = random.random_range(1..=4);
    let draw = |number| {
        let mut job = job(random.random_range(1..=3), *[8, 16, 30].choose(random).unwrap());
        let sizes = [(None, None), (None, None), (None, Some(1)), (None, Some(2)), (Some(2), None), (Some(2), Some(3))];
        (job.min_workers, job.workers) = *sizes.choose(random).unwrap();
        job.priority = random.random_range(0..2);
        job.train.checkpoint_steps = *[Some(3), Some(7), None].choose(random).unwrap();
        (format!("j{number}"), job)
    };
    (0..count).map(draw).collect()
}

fn living(world: &World) -> Vec<usize> {
    (0..world.machines.len()).filter(|&machine| world.machines[machine].is_alive()).collect()
}

fn add_machine(world: &mut World) {
    let (kind, trainers) =
        (*[Cpu, Cpu, Cpu, Cuda].choose(&mut world.random).unwrap(), world.random.random_range(1..=2));
    world.join(kind, trainers);
}

fn disturb(world: &mut World, kind: usize, jobs: &Jobs) {
    let (id, job) = jobs.choose(&mut world.random).unwrap().clone();
    let (machines, places) = (living(world), world.places());
    let Some(&place) = places.choose(&mut world.random) else { return add_machine(world) };
    let (machine, other) = (place.0, *machines.choose(&mut world.random).unwrap());
    let [short, long] = [3.0, 15.0].map(|most| world.random.random_range(0.0..most));
    let coin = world.random.random();
    world.trace(format_args!("fault {kind}, for job {id} or trainer {place:?}"));
    match kind {
        0 => world.submit(&id, job),
        1 => world.send(if coin { Event::Cancel { id } } else { Event::Forget { id } }),
        2 => world.send(Event::Pause { id }),
        3 => world.send(Event::Resume { id }),
        4 => world.send(Event::Drain { node: world.machines[machine].name.clone(), drained: coin }),
        5 | 6 if machines.len() < MOST_MACHINES => add_machine(world),
        7 => world.kill_machine(machine, if coin { 0.0 } else { long }),
        8 => world.signal(machine),
        9 => world.disconnect(machine, short),
        10 => world.cut_off(machine, long),
        11 | 12 => world.delay(machine, if coin { short } else { 0.0 }, long / 5.0),
        13 => world.kill_leader(if coin { short } else { long }),
        14 => world.fuse = Some(world.random.random_range(0..12)),
        15 => {
            world.kill_leader(short);
            world.machines[machine].away_until = world.now + long;
        }
        16 => world.fail(place, Fault::Crash),
        17 => {
            let lucky = world.random.random::<u16>();
            world.die_within_step(place, |(machine, index)| lucky >> ((2 * machine + index) % 16) & 1 == 1);
        }
        18 => world.trainer(place).frozen_since = Some(world.now - long),
        19 if coin && machine != other => drop(world.cuts.insert([machine.min(other), machine.max(other)])),
        19 => world.cuts.clear(),
        20 => world.disk.is_full = coin && !world.disk.is_full,
        21 => {
            let saved = world.disk.checkpoints.values().flatten().choose(&mut world.random);
            world.disk.damaged.extend(saved.map(|saved| saved.folder.clone()));
        }
        22 => fail_by_itself(world, place),
        23 => world.peers_hang = coin,
        _ => {}
    }
}

fn fail_by_itself(world: &mut World, place: Place) {
    let Some(stage) = world.run(place).map(|run| run.stage.clone()) else { return };
    let step = world.trainer(place).held.as_ref().map(|held| held.step + 1);
    let shard = format!("/storage/stages/prepare-{}/00000.tokens", stage.key.replace("train", "prepare"));
    match (world.random.random_range(0..8), step.filter(|_| stage.name == "train")) {
        (0, _) => world.fail(place, Fault::Hopeless),
        (1, _) => world.fail(place, Fault::Memory),
        (2, _) => world.replace(place, Report::Failed { cause: "killed".into(), fault: Fault::Memory }),
        (3, Some(_)) => world.fail(place, Fault::Damaged(shard.into())),
        (4, Some(step)) => world.fail(place, Fault::Diverged(step)),
        (5, Some(_)) => world.fail(place, Fault::Group),
        (6, _) => world.fail(place, Fault::Unfit),
        _ => world.fail(place, Fault::Storage),
    }
}

fn simulate(seed: u64, traces: bool) {
    let mut world = World::new(seed);
    (world.traces, world.peers_hang) = (traces, world.random.random());
    world.backlog = *[0.0, 0.0, 0.5, 1.0].choose(&mut world.random).unwrap();
    let jobs = draw_jobs(&mut world);
    (0..world.random.random_range(1..=3)).for_each(|_| add_machine(&mut world));
    // Each schedule has a few kinds of fault, so that rare combinations come up often in some.
    let count = world.random.random_range(2..12);
    let kinds = (0..KINDS_OF_FAULT).choose_multiple(&mut world.random, count);
    let rate = world.random.random_range(0.05..0.5);
    let arrivals = Vec::from_iter(jobs.iter().map(|_| world.random.random_range(0..ROUNDS / 4)));
    for round in 0..ROUNDS {
        for ((id, job), _) in jobs.iter().zip(&arrivals).filter(|(_, arrival)| **arrival == round) {
            world.submit(id, job.clone());
        }
        while world.random.random_bool(rate) {
            let kind = *kinds.choose(&mut world.random).unwrap();
            disturb(&mut world, kind, &jobs);
        }
        world.round();
    }
    recover(&mut world, &jobs);
}

fn recover(world: &mut World, jobs: &Jobs) {
    world.trace(format_args!("the faults cease"));
    (world.fuse, world.disk.is_full) = (None, false);
    world.cuts.clear();
    world.disk.damaged.clear();
    world.run_until(World::has_leader);
    world.run_until(|world| world.machines.iter().all(|machine| !machine.is_leaving || !machine.is_alive()));
    world.join(Cpu, 2);
    jobs.iter().for_each(|(id, _)| world.send(Event::Resume { id: id.clone() }));
    world.run_until(|world| world.core.states().all(State::has_ended));

    // The last faults may yet have failed a job. After them nothing may.
    world.run_until(|world| world.core.trainers().0 == 0 && world.places().iter().all(|&at| world.run(at).is_none()));
    world.places().into_iter().for_each(|place| world.trainer(place).frozen_since = None);
    jobs.iter().for_each(|(id, job)| world.submit(id, job.clone()));
    for (id, job) in jobs {
        assert_eq!(Some(world.finish(id).step), job.steps);
    }
    world.run_until(|world| world.core.trainers().0 == 0);
}

/// A schedule that fails runs again, and prints all that happens.
fn simulate_all(seeds: Range<u64>) {
    for seed in seeds {
        if catch_unwind(|| simulate(seed, false)).is_err() {
            println!("seed {seed}");
            simulate(seed, true);
            panic!("seed {seed} failed only once, so the simulation is not deterministic");
        }
    }
}

#[test]
fn under_random_faults_the_invariants_hold_and_every_job_finishes() {
    std::thread::scope(|scope| {
        scope.spawn(|| simulate_all(0..6_000));
        simulate_all(6_000..12_000);
    });
}

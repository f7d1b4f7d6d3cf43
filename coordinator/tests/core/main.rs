//! The core in a simulated cluster: each rule by itself, then all of them under random faults.

mod world;

use patois_coordinator::core::{Event, RESTART_BUDGET, Slot};
use patois_proto::State;
use patois_proto::rpc::DeviceKind::{Cpu, Cuda};
use patois_proto::trainer::{Report, Role};
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use world::{World, checkpoint};

fn failure(retry: bool) -> Report {
    Report::Failed { cause: "out of ink".into(), retry }
}

fn ended(id: &str) -> impl Fn(&World) -> bool {
    move |world| world.status(id).state.has_ended()
}

fn leader(world: &World) -> Option<Slot> {
    let mut live = world.running.iter().filter(|(_, run)| !run.killed);
    live.find(|(_, run)| matches!(&run.role, Role::Member(member) if member.rank == 0)).map(|(slot, _)| *slot)
}

fn at_step(step: u64) -> impl Fn(&World) -> bool {
    move |world| leader(world).is_some_and(|slot| world.running[&slot].step == step)
}

/// Job "a" on two workers of one trainer each, with steps up to 3 of 10 committed.
fn training() -> World {
    let mut world = World::new();
    world.join(Cpu, 1);
    world.join(Cpu, 1);
    world.submit("a", 1, 10, None);
    world.run_until(at_step(3));
    world
}

fn kept_steps(world: &World) -> Vec<u64> {
    world.records["train1"].checkpoints.iter().map(|entry| entry.checkpoint.step).collect()
}

#[test]
fn a_job_says_why_it_waits_and_one_that_cannot_fit_blocks_nobody() {
    let mut world = World::new();
    world.submit("a", 1, 3, Some(3));
    assert_eq!(world.status("a").state, State::Queued);
    assert!(world.status("a").reason.contains("no worker"));
    world.join(Cpu, 2);
    world.join(Cuda, 1);
    world.submit("b", 1, 2, Some(2));
    world.run_until(ended("b"));
    assert!(world.status("a").reason.contains("needs 3 trainers of one kind, and the cluster has 2"));
    world.join(Cpu, 1);
    world.run_until(ended("a"));
    let status = world.status("a");
    assert_eq!((status.state, status.step, status.workers, status.reason.as_str()), (State::Done, 3, 3, ""));
}

#[test]
fn jobs_are_served_in_order_of_arrival() {
    let mut world = World::new();
    world.join(Cpu, 2);
    world.submit("a", 1, 30, Some(1));
    world.submit("b", 2, 2, Some(2));
    world.run_until(|world| world.status("b").reason.contains("too few"));
    world.submit("c", 3, 2, Some(1));
    assert!(world.status("c").reason.contains("job b came first"));
    world.run_until(ended("c"));
    let gangs = world.history.iter().filter(|run| run.stage.name == "train");
    assert_eq!(gangs.map(|run| run.job.as_str()).collect::<String>(), "abbc");
}

#[test]
fn finished_stages_are_reused_and_more_steps_carry_on() {
    let mut world = training();
    world.run_until(ended("a"));
    world.history.clear();
    world.submit("a", 1, 10, None);
    assert!(world.history.is_empty());
    world.submit("b", 1, 10, Some(1));
    world.run_until(ended("b"));
    world.submit("c", 1, 15, Some(1));
    world.run_until(ended("c"));
    let ran = Vec::from_iter(world.history.iter().map(|run| (run.stage.name.as_str(), run.step)));
    assert_eq!(ran, [("publish", 0), ("train", 10), ("publish", 0)]);
    assert_eq!(kept_steps(&world), [10, 14, 15]);
}

#[test]
fn a_shorter_run_leaves_a_longer_ones_checkpoints() {
    let mut world = training();
    world.run_until(at_step(9));
    world.send(Event::Cancel { id: "a".into() });
    world.submit("b", 1, 4, None);
    world.run_until(ended("b"));
    assert_eq!(kept_steps(&world), [8, 9, 3, 4]);
}

#[test]
fn a_lost_worker_restarts_the_gang_from_its_checkpoint() {
    let mut world = training();
    world.lose(2);
    assert!(world.running.values().all(|run| run.killed));
    world.run_until(ended("a"));
    let last = world.history.iter().rfind(|run| run.stage.name == "train").unwrap();
    assert!(matches!(&last.role, Role::Member(member) if (member.generation, member.world, last.step) == (2, 1, 3)));
    assert_eq!((world.status("a").state, world.status("a").restarts), (State::Done, 1));
}

#[test]
fn a_stale_checkpoint_is_refused() {
    let mut world = training();
    let slot = leader(&world).unwrap();
    let old = world.running[&slot].clone();
    world.report(slot, failure(true));
    world.run_until(at_step(3));
    let stale = Report::Saved(checkpoint(&old.stage, 7, 1, false));
    world.send(Event::Report { slot, ticket: old.ticket, report: stale.clone() });
    world.report(leader(&world).unwrap(), stale);
    assert_eq!(kept_steps(&world), [2, 3]);
}

#[test]
fn the_restart_budget_ends_a_crash_loop_and_a_checkpoint_renews_it() {
    let mut world = training();
    for (step, crashes) in [(3, RESTART_BUDGET), (4, RESTART_BUDGET + 1)] {
        for _ in 0..crashes {
            world.run_until(at_step(step));
            world.report(leader(&world).unwrap(), failure(true));
        }
    }
    world.run_until(ended("a"));
    let status = world.status("a");
    assert_eq!((status.state, status.restarts), (State::Failed, 2 * RESTART_BUDGET));
    assert!(status.reason.contains("out of ink"));
}

#[test]
fn a_hopeless_failure_ends_the_job_at_once_and_submitting_again_resumes() {
    let mut world = training();
    world.report(leader(&world).unwrap(), failure(false));
    assert_eq!((world.status("a").state, world.status("a").reason.as_str()), (State::Failed, "out of ink"));
    world.submit("a", 1, 10, None);
    world.run_until(|world| leader(world).is_some());
    assert_eq!(world.status("a").step, 3);
}

#[test]
fn a_leaving_worker_stops_its_gang_and_goes_after_the_checkpoint() {
    let mut world = training();
    world.send(Event::Leaving { worker: 1 });
    assert!(world.running.values().all(|run| run.stopping && !run.killed) && world.workers.contains_key(&1));
    let slot = leader(&world).unwrap();
    world.report(slot, Report::Saved(checkpoint(&world.running[&slot].stage, 4, 1, false)));
    world.run_until(|world| !world.workers.contains_key(&1));
    assert_eq!(kept_steps(&world), [3, 4]);
    world.run_until(ended("a"));
    assert_eq!((world.status("a").state, world.status("a").restarts), (State::Done, 0));
}

#[test]
fn a_stage_counts_only_the_time_that_it_ran() {
    let seconds = |outage| {
        let mut world = World::new();
        let worker = world.join(Cpu, 1);
        world.submit("a", 1, 10, None);
        world.run_until(at_step(3));
        world.lose(worker);
        world.now += outage;
        world.join(Cpu, 1);
        world.run_until(ended("a"));
        Vec::from_iter(world.finished.iter().map(|finished| finished.seconds))
    };
    // A second for each task and each step, and one for the gang to say that it is done.
    assert_eq!(seconds(0.0), [4.0, 11.0]);
    assert_eq!(seconds(1000.0), [4.0, 11.0]);
}

#[test]
fn under_random_faults_the_invariants_hold_and_every_job_can_finish() {
    let jobs = [("a", 1, 6, None), ("b", 1, 9, Some(2)), ("c", 1, 6, Some(1)), ("d", 2, 7, Some(3)), ("e", 2, 3, None)];
    for seed in 0..500 {
        println!("seed {seed}");
        let (mut world, mut random) = (World::new(), ChaCha8Rng::seed_from_u64(seed));
        for _ in 0..400 {
            world.now += 1.0;
            let &(id, data, steps, workers) = jobs.choose(&mut random).unwrap();
            let worker = world.workers.keys().copied().choose(&mut random);
            let slot = world.running.keys().copied().choose(&mut random);
            match (random.random_range(0..100), worker, slot) {
                (0..6, ..) => world.submit(id, data, steps, workers),
                (6..8, ..) => world.send(Event::Cancel { id: id.into() }),
                (8..18, ..) if world.workers.len() < 3 => {
                    world.join(*[Cpu, Cpu, Cuda].choose(&mut random).unwrap(), random.random_range(1..3));
                }
                (18..21, Some(worker), _) => world.lose(worker),
                (21..23, Some(worker), _) => world.send(Event::Leaving { worker }),
                (23..29, _, Some(slot)) => world.report(slot, failure(random.random_bool(0.9))),
                (29, ..) => world.fuse = Some(random.random_range(0..6)),
                (30, _, Some(slot)) => world.send(Event::Report { slot, ticket: 0, report: failure(false) }),
                (_, _, Some(slot)) => world.advance(slot),
                _ => {}
            }
        }
        world.fuse = None;
        world.join(Cpu, 3);
        world.run_until(|world| world.core.states().all(State::has_ended));
        jobs.iter().for_each(|&(id, data, steps, workers)| world.submit(id, data, steps, workers));
        world.run_until(|world| world.core.states().all(|state| state == State::Done) && world.running.is_empty());
        assert_eq!(world.finished.len(), 2 + 4);
        assert_eq!(world.core.trainers().0, 0);
    }
}

//! Gangs shrink and grow, and carry their state over in memory.

use patois_job::Job;
use patois_proto::State;
use patois_proto::cluster::DeviceKind::{Cpu, Cuda};
use patois_proto::trainer::Fault;

use crate::world::{World, job};

#[test]
fn the_survivors_of_any_rank_go_on_from_memory() {
    for (lost, peers_hang) in [(0, false), (0, true), (2, false), (2, true)] {
        let mut world = World::training(&[1, 1, 1]);
        world.peers_hang = peers_hang;
        world.kill_machine(world.working_on("a")[lost].0, 0.0);
        let next = world.run_to_next_gang("a");
        assert_eq!((next.generation, next.world, next.donated.map(|held| held.step)), (2, 2, Some(7)));
        assert_eq!((world.finish("a").restarts, world.steps_made), (1, 100));
    }
}

#[test]
fn the_survivor_that_is_a_step_ahead_donates() {
    let mut world = World::training(&[1, 1, 1]);
    let members = world.working_on("a");
    world.die_within_step(members[0], |place| place == members[2]);
    assert_eq!(world.run_to_next_gang("a").first_step(), 8);
    assert_eq!(world.working_on("a")[0], members[2]);
}

#[test]
fn a_gang_grows_again_when_its_dead_trainer_is_replaced() {
    let mut world = World::training(&[2]);
    world.fail((0, 0), Fault::Crash);
    assert_eq!((world.finish("a").workers, world.steps_made), (2, 100));
}

#[test]
fn a_new_worker_joins_the_gang_and_gets_the_state_from_a_peer() {
    let mut world = World::training(&[1]);
    world.join(Cpu, 2);
    let next = world.run_to_next_gang("a");
    assert!(next.world == 3 && next.donated.is_some());
    let status = world.finish("a");
    assert_eq!((status.restarts, world.gangs("a").len(), world.steps_made), (0, 2, 100));
}

#[test]
fn a_gang_grows_no_further_than_its_most_workers() {
    let mut world = World::of(&[1]);
    world.submit("a", Job { workers: Some(2), ..job(1, 100) });
    world.run_to_step("a", 7);
    world.join(Cpu, 3);
    assert_eq!(world.run_to_next_gang("a").world, 2);
    world.join(Cpu, 1);
    world.finish("a");
    assert_eq!(world.gangs("a").len(), 2);
}

#[test]
fn below_its_least_workers_a_gang_saves_and_waits() {
    let mut world = World::of(&[1, 1]);
    world.submit("a", Job { min_workers: Some(2), ..job(1, 100) });
    world.run_to_step("a", 7);
    world.kill_machine(0, 0.0);
    world.run_for(10.0);
    world.assert_waits("a", State::Queued, "needs 2 trainers of one kind, and the cluster has 1");
    assert_eq!(world.disk.committed_steps("train1"), [5, 7]);
    world.join(Cpu, 1);
    assert_eq!((world.finish("a").workers, world.steps_made), (2, 100));
}

#[test]
fn a_gang_at_its_least_workers_waits_in_memory_for_a_replaced_trainer() {
    let mut world = World::of(&[2]);
    world.submit("a", Job { min_workers: Some(2), ..job(1, 100) });
    world.run_to_step("a", 7);
    world.fail((0, 1), Fault::Crash);
    let next = world.run_to_next_gang("a");
    assert_eq!((next.generation, next.world, next.first_step()), (2, 2, 7));
}

#[test]
fn with_no_survivor_it_goes_on_from_the_last_committed_checkpoint() {
    let mut world = World::training(&[2]);
    world.kill_machine(0, 0.0);
    world.join(Cpu, 1);
    let next = world.run_to_next_gang("a");
    assert_eq!((next.first_step(), next.donated), (5, None));
    assert!(world.logged("generation 2 of size 1 starts at step 5 of 100, from a checkpoint"));
}

#[test]
fn a_gang_moves_to_gpus_through_a_checkpoint() {
    let mut world = World::training(&[2]);
    let gpus = world.join(Cuda, 1);
    world.run_to_next_gang("a");
    assert_eq!(world.working_on("a"), [(gpus, 0)]);
    assert_eq!((world.finish("a").restarts, world.steps_made), (0, 100));
}

#[test]
fn if_rank_0_dies_before_its_last_checkpoint_another_member_writes_it() {
    let mut world = World::training(&[1, 1]);
    world.run_to_step("a", 100);
    world.kill_machine(world.working_on("a")[0].0, 0.0);
    world.finish("a");
    assert_eq!((world.disk.committed_steps("train1"), world.steps_made), (vec![95, 100], 100));
}

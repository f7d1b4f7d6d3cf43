//! What jobs reuse of each other's stages and checkpoints.

use patois_coordinator::core::Event;
use patois_job::Job;
use patois_proto::State;
use patois_proto::cluster::DeviceKind::Cpu;
use patois_proto::trainer::Fault;

use crate::world::{World, job};

#[test]
fn finished_stages_are_reused_and_more_steps_carry_on() {
    let mut world = World::training(&[1]);
    world.finish("a");
    world.history.clear();
    world.submit("a", job(1, 100));
    assert!(world.history.is_empty());
    for (id, steps) in [("b", 100), ("c", 120)] {
        world.submit(id, job(1, steps));
        world.finish(id);
    }
    assert_eq!(Vec::from_iter(world.history.iter().map(|given| &*given.stage)), ["publish", "train", "publish"]);
    assert_eq!((world.disk.committed_steps("train1"), world.steps_made), (vec![100, 115, 120], 120));
}

#[test]
fn a_shorter_run_leaves_a_longer_ones_checkpoints() {
    let mut world = World::training(&[1]);
    world.run_to_step("a", 31);
    world.send(Event::Cancel { id: "a".into() });
    world.submit("b", job(1, 12));
    world.finish("b");
    assert_eq!(world.disk.committed_steps("train1"), [25, 30, 10, 12]);
}

#[test]
fn a_job_waits_while_another_runs_its_stage() {
    let mut world = World::of(&[2]);
    world.submit("a", Job { workers: Some(1), ..job(1, 20) });
    world.submit("b", job(1, 20));
    world.run_to_step("a", 7);
    world.assert_waits("b", State::Queued, "another job is running the same stage");
    world.finish("b");
    assert_eq!(world.steps_made, 20);
}

#[test]
fn a_job_waits_for_anothers_unsaved_state_of_its_stage() {
    let mut world = World::training(&[1, 1]);
    world.submit("b", Job { priority: 1, ..job(1, 200) });
    world.kill_leader(2.0);
    world.fail((0, 0), Fault::Group);
    world.finish("b");
    assert_eq!(world.steps_made, 200);
}

#[test]
fn a_stage_counts_only_the_time_that_it_ran() {
    let seconds = |outage| {
        let mut world = World::training(&[1]);
        world.kill_machine(0, 0.0);
        world.run_for(outage);
        world.join(Cpu, 1);
        world.finish("a");
        Vec::from_iter(world.disk.finished.iter().map(|finished| finished.seconds))
    };
    let brief = seconds(1.0);
    assert!(brief[1] > 50.0, "a step takes half a second");
    assert_eq!(brief, seconds(500.0));
}

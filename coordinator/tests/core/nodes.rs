//! Workers that leave, are drained, hang, lose a link or lag.

use patois_coordinator::core::Event;
use patois_job::Job;
use patois_proto::State;
use patois_proto::cluster::DeviceKind::Cpu;
use patois_proto::cluster::WorkerState::{Absent, Drained, Draining, Quarantined, Ready};
use patois_proto::trainer::Fault;

use crate::world::{World, job};

fn drain(world: &mut World, node: &str, drained: bool) {
    world.send(Event::Drain { node: node.into(), drained });
}

fn quarantined(world: &World) -> Vec<usize> {
    (0..world.machines.len()).filter(|&machine| world.worker_state(machine) == Some(Quarantined)).collect()
}

#[test]
fn a_leaving_worker_goes_after_the_checkpoint_and_the_rest_go_on() {
    let mut world = World::training(&[1, 1]);
    world.signal(0);
    world.run_until(|world| !world.machines[0].is_alive());
    assert_eq!(world.disk.committed_steps("train1"), [5, 8]);
    let status = world.finish("a");
    assert_eq!((status.workers, status.restarts, world.steps_made), (1, 0, 100));
}

#[test]
fn a_leaving_worker_saves_the_state_that_it_alone_holds() {
    let mut world = World::training(&[1]);
    world.kill_leader(2.0);
    world.fail((0, 0), Fault::Group);
    world.run_for(2.0);
    world.signal(0);
    world.run_until(|world| !world.machines[0].is_alive());
    assert_eq!(world.disk.committed_steps("train1"), [5, 7]);
}

#[test]
fn a_leaving_workers_task_runs_elsewhere_and_is_no_fault() {
    let mut world = World::of(&[1, 1]);
    world.submit("a", job(1, 10));
    world.trainer((0, 0)).frozen_since = Some(world.now);
    world.round();
    world.signal(0);
    world.run_for(2.0);
    assert!(!world.machines[0].is_alive());
    assert_eq!(world.finish("a").restarts, 0);
}

#[test]
fn a_drained_worker_leaves_its_gang_until_it_is_undrained() {
    for name in ["w0", "h0"] {
        let mut world = World::training(&[1, 1]);
        drain(&mut world, name, true);
        assert_eq!(world.worker_state(0), Some(Draining));
        world.run_to_next_gang("a");
        assert_eq!((world.working_on("a"), world.worker_state(0)), (vec![(1, 0)], Some(Drained)));
        drain(&mut world, name, false);
        assert_eq!(world.run_to_next_gang("a").world, 2);
        assert_eq!((world.finish("a").restarts, world.steps_made), (0, 100));
    }
}

#[test]
fn the_last_worker_saves_before_it_is_drained() {
    let mut world = World::training(&[2]);
    drain(&mut world, "w0", true);
    world.run_for(5.0);
    world.assert_waits("a", State::Queued, "every worker is drained");
    assert_eq!(world.disk.committed_steps("train1").last(), Some(&world.steps_made));
}

#[test]
fn a_drained_name_holds_for_a_worker_that_comes_back() {
    let mut world = World::of(&[1]);
    drain(&mut world, "w0", true);
    world.cut_off(0, 5.0);
    world.round();
    assert_eq!(world.worker_state(0), Some(Absent));
    world.run_for(5.0);
    assert_eq!(world.worker_state(0), Some(Drained));
}

#[test]
fn a_trainer_that_hung_is_in_quarantine_for_five_minutes() {
    let mut world = World::of(&[1, 1]);
    world.submit("a", job(1, 1000));
    world.run_to_step("a", 7);
    world.trainer((0, 0)).frozen_since = Some(world.now);
    assert_eq!(world.run_to_next_gang("a").first_step(), 7);
    world.run_for(290.0);
    assert_eq!((quarantined(&world), world.status("a").workers), (vec![0], 1));
    world.run_for(20.0);
    assert_eq!((quarantined(&world), world.status("a").workers), (vec![], 2));
}

#[test]
fn three_crashes_in_a_minute_mean_quarantine_and_undrain_lifts_it() {
    for (apart, expected) in [(10.0, Quarantined), (40.0, Ready)] {
        let mut world = World::of(&[1, 1]);
        world.submit("a", job(1, 1000));
        for _ in 0..3 {
            world.run_for(apart);
            world.fail((1, 0), Fault::Crash);
        }
        world.round();
        assert_eq!(world.worker_state(1), Some(expected));
        drain(&mut world, "w1", false);
        assert_eq!(world.worker_state(1), Some(Ready));
    }
}

#[test]
fn a_worker_that_is_set_up_wrongly_is_in_quarantine_as_a_whole() {
    let mut world = World::training(&[2, 1]);
    world.fail((0, 1), Fault::Unfit);
    world.run_to_next_gang("a");
    assert_eq!(world.working_on("a"), [(1, 0)]);
    assert!(world.core.workers()[0].reason.contains("out of ink"));
}

#[test]
fn the_last_trainer_is_spared_quarantine() {
    let mut world = World::training(&[1]);
    world.fail((0, 0), Fault::Hang);
    world.run_to_next_gang("a");
    assert_eq!(world.worker_state(0), Some(Ready));
}

#[test]
fn a_job_that_gives_up_frees_the_trainers_that_it_put_in_quarantine() {
    let mut world = World::of(&[1, 1]);
    world.submit("a", Job { workers: Some(1), ..job(1, 10) });
    while !world.status("a").state.has_ended() {
        world.working_on("a").into_iter().for_each(|place| world.fail(place, Fault::Hang));
        world.round();
    }
    assert!(world.logged("quarantine for") && world.status("a").state == State::Failed);
    assert!(quarantined(&world).is_empty());
}

#[test]
fn the_worker_with_the_broken_links_is_dropped() {
    let cases: [(&[[usize; 2]], &[usize]); 3] =
        [(&[[0, 1], [0, 2], [0, 3]], &[0]), (&[[1, 2]], &[2]), (&[[0, 1], [2, 3]], &[1, 3])];
    for (cuts, culprits) in cases {
        let mut world = World::training(&[1, 1, 1, 1]);
        world.cuts.extend(cuts);
        let next = world.run_to_next_gang("a");
        assert_eq!(quarantined(&world), culprits);
        assert_eq!((next.world as usize, next.first_step()), (4 - culprits.len(), 7));
        assert!(world.logged("cannot reach"));
    }
}

#[test]
fn links_are_tried_when_a_gang_breaks_and_nobody_owns_up() {
    let mut world = World::training(&[1, 1]);
    world.cuts.insert([0, 1]);
    world.fail((0, 0), Fault::Group);
    let next = world.run_to_next_gang("a");
    assert_eq!((next.generation, next.world, quarantined(&world)), (2, 1, vec![1]));
}

#[test]
fn a_slow_step_is_not_taken_for_a_broken_link() {
    let mut world = World::training(&[1, 1]);
    world.trainer((0, 0)).frozen_since = Some(f64::INFINITY);
    world.run_for(120.0);
    world.trainer((0, 0)).frozen_since = None;
    assert_eq!((world.finish("a").restarts, world.gangs("a").len()), (0, 1));
}

#[test]
fn a_straggler_is_named_for_as_long_as_it_lags() {
    let mut world = World::training(&[2, 1]);
    for (pace, named) in [(0.55, ""), (0.8, "trainer 1 of w0"), (0.55, "trainer 1 of w0"), (0.45, "")] {
        world.trainer((0, 1)).pace = pace;
        world.run_for(2.0);
        assert_eq!(world.status("a").straggler, named);
    }
    world.trainer((0, 1)).pace = 0.8;
    world.run_for(2.0);
    world.kill_machine(0, 0.0);
    world.join(Cpu, 1);
    world.run_to_next_gang("a");
    assert_eq!(world.status("a").straggler, "");
}

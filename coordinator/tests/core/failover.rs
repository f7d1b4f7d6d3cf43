//! Work goes on without a leader and is adopted; work that is out of date counts for nothing.

use patois_coordinator::core::Event;
use patois_job::Job;
use patois_proto::State;
use patois_proto::trainer::{Fault, Report};

use crate::world::{TASKS, World, checkpoint, job};

#[test]
fn a_new_leader_adopts_a_running_gang() {
    let mut world = World::training(&[2, 1]);
    world.kill_leader(8.0);
    world.run_for(10.0);
    assert!(world.logged("adopted generation 1 of size 3"));
    assert_eq!((world.status("a").state, world.status("a").step), (State::Running, 27));
    assert_eq!((world.finish("a").restarts, world.gangs("a").len(), world.steps_made), (0, 1, 100));
}

#[test]
fn no_gang_is_stopped_while_workers_come_back_one_by_one() {
    let mut world = World::of(&[1, 1, 1]);
    world.submit("a", Job { workers: Some(2), ..job(1, 100) });
    world.run_to_step("a", 1);
    world.submit("b", job(2, 100));
    world.run_to_step("b", 1);
    world.kill_leader(1.0);
    for (rank, (machine, _)) in world.working_on("a").into_iter().enumerate() {
        world.machines[machine].away_until = world.now + 4.0 * (rank + 1) as f64;
    }
    world.run_for(20.0);
    assert_eq!([world.gangs("a").len(), world.gangs("b").len()], [1, 1]);
}

#[test]
fn a_new_leader_adopts_running_tasks() {
    let mut world = World::of(&[2]);
    world.submit("a", job(1, 10));
    world.round();
    world.kill_leader(0.0);
    world.finish("a");
    assert_eq!(world.history.iter().filter(|given| given.stage == "prepare").count(), TASKS as usize);
}

#[test]
fn a_gang_that_ended_without_a_leader_makes_no_step_again() {
    let mut world = World::training(&[1, 1]);
    world.kill_leader(100.0);
    world.finish("a");
    assert_eq!(world.steps_made, 100);
}

#[test]
fn state_outlives_a_gang_that_broke_without_a_leader() {
    let mut world = World::training(&[1, 1]);
    world.kill_leader(5.0);
    world.kill_machine(0, 0.0);
    assert_eq!(world.run_to_next_gang("a").donated.unwrap().step, 7);
}

#[test]
fn a_new_leader_waits_for_the_members_before_it_starts_from_a_checkpoint() {
    let mut world = World::of(&[1, 1]);
    world.submit("a", Job { workers: Some(1), ..job(1, 100) });
    world.run_to_step("a", 7);
    world.kill_leader(0.0);
    world.kill_machine(world.working_on("a")[0].0, 0.0);
    world.run_for(9.0);
    world.assert_waits("a", State::Running, "waits for workers to reconnect");
    assert_eq!(world.run_to_next_gang("a").first_step(), 5);
}

#[test]
fn an_adopted_gang_gives_up_a_member_that_does_not_come_back() {
    let mut world = World::training(&[1, 1]);
    world.peers_hang = true;
    world.kill_leader(1.0);
    world.kill_machine(0, 0.0);
    assert_eq!(world.run_to_next_gang("a").first_step(), 7);
    assert!(world.logged("rank 0 did not come back"));
}

#[test]
fn nobody_keeps_waiting_for_a_member_that_left_on_a_forgotten_order() {
    for is_then_lost in [false, true] {
        let mut world = World::training(&[1, 1]);
        world.peers_hang = true;
        world.replace((1, 0), Report::Stopped);
        world.round();
        if is_then_lost {
            world.kill_machine(1, 0.0);
        }
        assert_eq!(world.run_to_next_gang("a").first_step(), 7);
    }
}

#[test]
fn a_session_that_ends_and_comes_back_costs_no_step_and_no_trainer() {
    for (trainers, unnoticed) in [(&[2][..], 0.0), (&[2], 5.0), (&[1, 1], 0.0), (&[1, 1], 5.0)] {
        let mut world = World::training(trainers);
        world.disconnect(0, unnoticed);
        assert_eq!((world.finish("a").workers, world.steps_made), (2, 100));
        assert!(!world.logged("out of date"));
    }
}

#[test]
fn a_worker_that_was_cut_off_commits_nothing_and_donates_nothing() {
    // It is still training when it comes back, or idle with more steps than its successor has.
    for is_idle in [false, true] {
        let mut world = World::of(&[1, 1]);
        world.submit("a", Job { workers: Some(1), ..job(1, 100) });
        world.run_to_step("a", 7);
        let stale = world.working_on("a")[0];
        world.cut_off(stale.0, 8.0);
        world.run_for(7.0);
        if is_idle {
            world.fail(stale, Fault::Group);
        }
        world.run_for(1.0);
        assert_eq!(world.logged("out of date"), !is_idle);
        let committed = world.disk.records["train1"].checkpoints.last().unwrap().checkpoint.clone();
        assert_eq!(committed.generation, 2);
        world.kill_machine(1 - stale.0, 0.0);
        let next = world.run_to_next_gang("a");
        assert_eq!((&next.resume[0], next.donated), (&committed, None));
    }
}

#[test]
fn a_checkpoint_of_an_earlier_assignment_or_generation_is_refused() {
    let mut world = World::training(&[1]);
    let old = world.run((0, 0)).map(|run| (run.ticket, checkpoint(&run.stage, 50, 1, false))).unwrap();
    world.fail((0, 0), Fault::Group);
    world.run_to_next_gang("a");
    for ticket in [old.0, world.run((0, 0)).unwrap().ticket] {
        world.say((0, 0), ticket, Report::Saved(old.1.clone()));
    }
    world.round();
    assert!(world.logged("refused the checkpoint") && !world.disk.committed_steps("train1").contains(&50));
}

#[test]
fn a_leader_may_die_between_any_two_effects() {
    for effects in 0..80 {
        let mut world = World::of(&[1, 1]);
        world.submit("a", job(1, 12));
        world.fuse = Some(effects);
        world.run_until(|world| world.disk.jobs["a"].status.state.has_ended());
        assert_eq!((world.disk.jobs["a"].status.state, world.steps_made), (State::Done, 12));
    }
}

#[test]
fn a_pause_and_a_drain_outlive_the_leader() {
    let mut world = World::training(&[1, 1]);
    world.send(Event::Pause { id: "a".into() });
    world.send(Event::Drain { node: "w0".into(), drained: true });
    world.kill_leader(1.0);
    world.run_for(20.0);
    world.assert_waits("a", State::Paused, "patois resume a");
    world.send(Event::Resume { id: "a".into() });
    assert_eq!((world.finish("a").workers, world.steps_made), (1, 100));
}

#[test]
fn a_job_is_not_paused_while_its_gang_may_be_at_work_unknown_to_a_new_leader() {
    let mut world = World::training(&[1, 1]);
    world.kill_leader(2.0);
    (0..2).for_each(|machine| world.cut_off(machine, 6.0));
    world.run_until(World::has_leader);
    world.send(Event::Pause { id: "a".into() });
    world.assert_waits("a", State::Running, "saving its state");
    world.run_until(|world| world.status("a").state == State::Paused);
    assert!(world.logged("adopted generation 1") && world.working_on("a").is_empty());
}

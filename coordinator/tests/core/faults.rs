//! What follows from each kind of failure.

use patois_coordinator::core::RESTART_BUDGET;
use patois_job::Job;
use patois_proto::State;
use patois_proto::trainer::{Fault, Role};

use crate::world::{TASKS, World, job};

/// Rank 0, or the first task, fails as soon as there is one.
fn fail_next(world: &mut World, fault: Fault) {
    world.run_until(|world| !world.working_on("a").is_empty());
    world.fail(world.working_on("a")[0], fault);
    world.round();
}

#[test]
fn the_restart_budget_ends_a_crash_loop_and_a_checkpoint_renews_it() {
    let mut world = World::training(&[1]);
    (0..RESTART_BUDGET).for_each(|_| fail_next(&mut world, Fault::Crash));
    world.run_to_step("a", 11);
    (0..=RESTART_BUDGET).for_each(|_| fail_next(&mut world, Fault::Crash));
    let status = world.status("a");
    assert_eq!((status.state, status.restarts), (State::Failed, 2 * RESTART_BUDGET));
    assert!(status.reason.contains("gave up after 5 restarts") && status.reason.contains("out of ink"));
}

#[test]
fn crashes_that_the_gang_survives_in_memory_use_no_budget() {
    let mut world = World::of(&[4]);
    let mut unsaved = job(1, 1000);
    unsaved.train.checkpoint_steps = None;
    world.submit("a", unsaved);
    for _ in 0..2 * RESTART_BUDGET {
        world.run_for(40.0);
        fail_next(&mut world, Fault::Crash);
    }
    assert_eq!((world.finish("a").restarts, world.steps_made), (2 * RESTART_BUDGET, 1000));
}

#[test]
fn a_task_that_keeps_failing_ends_its_job() {
    let mut world = World::of(&[1]);
    world.submit("a", job(1, 10));
    (0..=RESTART_BUDGET).for_each(|_| fail_next(&mut world, Fault::Storage));
    let status = world.status("a");
    assert!(status.state == State::Failed && status.reason.contains("prepare, task 0 (trainer 0 of w0): out of ink"));
}

#[test]
fn only_the_task_of_a_lost_worker_runs_again() {
    let mut world = World::of(&[1, 1]);
    world.submit("a", job(1, 10));
    world.round();
    world.kill_machine(0, 0.0);
    assert_eq!(world.finish("a").restarts, 1);
    let tasks = Vec::from_iter(world.history.iter().filter(|given| given.stage == "prepare"));
    assert_eq!(tasks.len(), TASKS as usize + 1);
    assert_eq!(tasks.iter().filter(|given| given.role == Role::Task { index: 0 }).count(), 2);
}

#[test]
fn a_hopeless_failure_ends_the_job_at_once_and_submitting_again_resumes() {
    let mut world = World::training(&[1]);
    fail_next(&mut world, Fault::Hopeless);
    let status = world.status("a");
    assert!(status.state == State::Failed && status.restarts == 0 && status.reason.contains("out of ink"));
    world.submit("a", job(1, 100));
    assert_eq!(world.run_to_next_gang("a").first_step(), 5);
}

#[test]
fn out_of_memory_splits_the_passes_until_that_is_hopeless() {
    let mut world = World::training(&[2]);
    for splits in 1..=8 {
        fail_next(&mut world, Fault::Memory);
        let next = world.run_to_next_gang("a");
        assert!(next.splits == splits && next.donated.is_some());
    }
    fail_next(&mut world, Fault::Memory);
    let status = world.run_to_end("a");
    assert!(status.state == State::Failed && status.reason.contains("choose a smaller model"));
}

#[test]
fn a_diverged_stage_rolls_back_once_and_then_fails() {
    let mut world = World::training(&[2]);
    world.run_to_step("a", 12);
    fail_next(&mut world, Fault::Diverged(9));
    let next = world.run_to_next_gang("a");
    assert_eq!((next.rolled_back, next.first_step(), next.donated), (true, 5, None));
    // A new leader learns from the members that they have rolled back.
    world.kill_leader(1.0);
    world.run_for(3.0);
    fail_next(&mut world, Fault::Diverged(9));
    let status = world.run_to_end("a");
    assert!(status.state == State::Failed && status.reason.contains("rolled back once"));
}

#[test]
fn a_full_disk_pauses_the_job_and_its_state_is_kept_from_other_work() {
    let mut world = World::training(&[1]);
    world.disk.is_full = true;
    world.submit("b", Job { priority: 1, ..job(2, 10) });
    world.run_for(20.0);
    world.assert_waits("a", State::Paused, "disk is full");
    // It tries again and again, which uses no budget.
    world.run_for(300.0);
    world.disk.is_full = false;
    world.finish("b");
    assert_eq!((world.finish("a").restarts, world.steps_made), (0, 110));
}

#[test]
fn a_damaged_shard_is_made_again_and_training_loses_no_step() {
    let mut world = World::training(&[2]);
    fail_next(&mut world, Fault::Damaged("/storage/stages/prepare-prepare1/00000.tokens".into()));
    world.finish("a");
    assert!(world.logged("so prepare runs again"));
    assert_eq!(world.history.iter().filter(|given| given.stage == "prepare").count(), 2 * TASKS as usize);
    assert_eq!(world.steps_made, 100);
}

#[test]
fn damage_that_no_stage_can_mend_fails_the_job() {
    let mut world = World::training(&[1]);
    fail_next(&mut world, Fault::Damaged("/storage/uploads/text".into()));
    assert_eq!(world.status("a").state, State::Failed);

    let mut world = World::training(&[1]);
    for _ in 0..RESTART_BUDGET {
        fail_next(&mut world, Fault::Damaged("/storage/stages/prepare-prepare1/00000.tokens".into()));
        world.run_to_next_gang("a");
    }
    fail_next(&mut world, Fault::Damaged("/storage/stages/prepare-prepare1/00000.tokens".into()));
    assert!(world.status("a").reason.contains("gave up"));
}

#[test]
fn rank_0_is_given_the_checkpoint_before_a_damaged_one() {
    let mut world = World::training(&[1]);
    world.run_to_step("a", 12);
    world.disk.damaged.insert(world.disk.whole("train1")[1].folder.clone());
    fail_next(&mut world, Fault::Crash);
    world.finish("a");
    assert_eq!(world.steps_made, 12 + 95);
}

//! Several jobs: who gets which trainers, and why the others wait.

use patois_coordinator::core::Event;
use patois_job::Job;
use patois_proto::State;
use patois_proto::cluster::DeviceKind::{Cpu, Cuda};

use crate::world::{World, job};

fn order_of_gangs(world: &World) -> String {
    let mut jobs = Vec::from_iter(world.history.iter().filter(|given| given.stage == "train").map(|given| &*given.job));
    jobs.dedup();
    jobs.concat()
}

fn sized(size: u32, job: Job) -> Job {
    Job { min_workers: Some(size), workers: Some(size), ..job }
}

#[test]
fn a_job_says_why_it_waits_and_one_that_cannot_fit_blocks_nobody() {
    let mut world = World::of(&[]);
    world.submit("a", sized(3, job(1, 3)));
    world.assert_waits("a", State::Queued, "no worker is connected");
    world.join(Cpu, 2);
    world.join(Cuda, 1);
    world.round();
    world.assert_waits("a", State::Queued, "its trainers are starting");
    world.submit("b", sized(2, job(2, 2)));
    world.finish("b");
    world.assert_waits("a", State::Queued, "needs 3 trainers of one kind, and the cluster has 2");
    world.join(Cpu, 1);
    let status = world.finish("a");
    assert_eq!((status.step, status.workers, status.reason.as_str()), (3, 3, ""));
}

#[test]
fn jobs_are_served_by_priority_and_then_by_arrival() {
    let mut world = World::of(&[]);
    for (id, data, priority) in [("a", 1, 0), ("b", 2, -1), ("c", 3, 5), ("d", 4, 0)] {
        world.submit(id, Job { priority, ..job(data, 10) });
    }
    world.join(Cpu, 1);
    world.run_to_step("c", 1);
    world.assert_waits("b", State::Queued, "3 ahead");
    world.finish("b");
    assert_eq!(order_of_gangs(&world), "cadb");
}

#[test]
fn later_jobs_run_on_what_earlier_ones_leave() {
    let mut world = World::of(&[4]);
    world.submit("a", Job { workers: Some(3), ..job(1, 40) });
    world.submit("b", job(2, 100));
    world.run_to_step("b", 5);
    assert_eq!([world.status("a").workers, world.status("b").workers], [3, 1]);
    assert_eq!((world.finish("b").workers, world.steps_made), (4, 140));
}

#[test]
fn an_urgent_job_makes_a_gang_shrink_and_it_grows_back() {
    let mut world = World::training(&[3]);
    world.submit("b", Job { priority: 1, workers: Some(2), ..job(2, 20) });
    world.run_to_step("b", 10);
    assert_eq!([world.status("a").workers, world.status("b").workers], [1, 2]);
    let status = world.finish("a");
    assert_eq!((status.workers, status.restarts, world.steps_made), (3, 0, 120));
}

#[test]
fn an_urgent_job_that_needs_all_makes_a_gang_save_and_wait() {
    let mut world = World::training(&[1, 1]);
    world.submit("b", Job { priority: 1, ..job(2, 20) });
    world.run_to_step("b", 1);
    world.assert_waits("a", State::Queued, "1 ahead");
    assert_eq!(world.status("b").workers, 2);
    assert_eq!((world.finish("a").restarts, world.steps_made), (0, 120));
    assert_eq!(order_of_gangs(&world), "aba");
}

#[test]
fn a_later_job_of_the_same_priority_disturbs_nobody() {
    let mut world = World::training(&[2]);
    world.submit("b", job(2, 10));
    world.finish("b");
    assert_eq!(world.gangs("a").len(), 1);
}

#[test]
fn a_gang_takes_the_smallest_node_that_holds_it_or_else_the_fewest() {
    for (size, machines) in [(2, vec![2]), (3, vec![1]), (6, vec![1, 2])] {
        let mut world = World::of(&[1, 4, 2, 1]);
        world.submit("a", sized(size, job(1, 10)));
        world.run_to_step("a", 1);
        let mut found = Vec::from_iter(world.working_on("a").into_iter().map(|(machine, _)| machine));
        found.dedup();
        assert_eq!(found, machines);
    }
}

#[test]
fn a_paused_job_saves_gives_way_and_resumes_last_in_the_queue() {
    let mut world = World::training(&[2]);
    world.send(Event::Pause { id: "a".into() });
    // `patois pause` returns at the first moment at which the job has no worker.
    world.run_until(|world| world.status("a").workers == 0);
    world.assert_waits("a", State::Paused, "patois resume a");
    assert_eq!(world.disk.committed_steps("train1").last(), Some(&world.steps_made));
    world.submit("b", job(2, 20));
    world.run_to_step("b", 1);
    world.send(Event::Resume { id: "a".into() });
    world.assert_waits("a", State::Queued, "1 ahead");
    world.finish("a");
    assert_eq!((order_of_gangs(&world).as_str(), world.steps_made), ("aba", 120));
}

#[test]
fn a_paused_job_starts_no_more_tasks() {
    let mut world = World::of(&[1]);
    world.submit("a", job(1, 10));
    world.send(Event::Pause { id: "a".into() });
    world.run_for(10.0);
    assert_eq!((world.history.len(), world.status("a").tasks_done), (1, 1));
}

#[test]
fn a_cancelled_job_frees_its_trainers_and_only_an_ended_one_is_forgotten() {
    let mut world = World::training(&[2]);
    world.submit("b", job(2, 10));
    world.send(Event::Cancel { id: "a".into() });
    world.send(Event::Forget { id: "b".into() });
    assert_eq!(world.status("a").state, State::Cancelled);
    world.send(Event::Forget { id: "a".into() });
    assert_eq!(world.finish("b").workers, 2);
    assert!(world.core.status("a").is_none() && !world.disk.jobs.contains_key("a"));
}

//! Several jobs on one cluster.

use patois_tests::*;

#[test]
fn a_higher_priority_shrinks_or_displaces_other_jobs_and_they_lose_no_step() {
    let cluster = Cluster::start();
    let _coordinator = cluster.coordinator(0);
    let _workers = ["a", "b"].map(|name| cluster.worker(name));
    // Each has a stage of its own, on the same sentences.
    let submit = |dropout, flags| cluster.submit_endless(&format!("{UNSAVED} --set model.dropout={dropout} {flags}"));
    let low = submit("0", "");
    let whole = low.await_steps(2);
    let later = submit("0.1", "");
    assert_ne!(cluster.await_state(&later, "queued", "")["reason"], "");

    let middle = submit("0.2", "--priority 1 --workers 1");
    let beside = middle.await_steps(1);
    let shrunk = low.await_successor(whole, 1);
    assert_eq!(shrunk.origin, Origin::Memory);

    let urgent = submit("0.3", "--priority 2 --min-workers 2");
    urgent.await_steps(2);
    assert_eq!(cluster.status(&urgent)["priority"], 2);
    for job in [&low, &middle] {
        assert_ne!(cluster.await_state(job, "queued", "")["reason"], "");
        assert_eq!(cluster.checkpoints(job).pop().unwrap().0, job.step(), "it was displaced without saving");
    }
    let steps = (low.step(), middle.step());

    cluster.run(&format!("cancel {urgent}")).ok();
    let (resumed, shrunk) = (middle.await_successor(beside, 1), low.await_successor(shrunk, 1));
    assert_eq!((shrunk.step, resumed.step), steps);
    cluster.run(&format!("cancel {middle}")).ok();
    assert_eq!(low.await_successor(shrunk, 2).origin, Origin::Memory);
    assert_eq!(later.generations(), []);

    cluster.run(&format!("cancel {low}")).ok();
    later.await_steps(2);
    cluster.conclude(&later);
    for job in [low, middle, urgent] {
        assert_eq!(cluster.status(&job)["restarts"], 0);
        job.assert_undisturbed();
    }
}

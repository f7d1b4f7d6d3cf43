//! Losing the leader, etcd, or everything; and the return of those that were taken for dead.

use patois_tests::*;

#[test]
fn a_gang_trains_on_through_the_loss_of_its_leader_and_of_etcd() {
    let mut cluster = Cluster::over(EtcdServer::cluster().into());
    let mut first = cluster.coordinator(0);
    let _workers = ["a", "b"].map(|name| cluster.worker(name));
    let mut standby = cluster.coordinator(1);
    let job = cluster.submit_endless("");
    let mut waiter = cluster.spawn(&format!("wait {job}"));
    let (generation, generations) = (job.await_steps(2), job.generations());
    let adopted = format!("adopted generation {}", generation.number);
    assert_eq!(standby.metric("patois_leader"), 0.0);

    // The standby is held, so these steps have no coordinator at all.
    standby.signal(Signal::STOP);
    first.kill();
    job.await_steps(2);
    standby.signal(Signal::CONT);
    job.await_log(&adopted, 1);
    standby.await_checkpoints(2);

    cluster.etcd[0].kill();
    standby.await_checkpoints(2);
    cluster.etcd[1..].iter_mut().for_each(EtcdServer::kill);
    standby.await_metric("patois_leader", 0.0);
    job.await_steps(2);
    let adoptions = job.log().matches(&adopted).count();
    cluster.etcd.iter_mut().for_each(EtcdServer::restart);
    job.await_log(&adopted, adoptions + 1);
    standby.await_checkpoints(2);

    assert_eq!((job.generations(), &cluster.status(&job)["restarts"]), (generations, &0.into()));
    assert!(waiter.is_running(), "`wait` did not ride out the elections");
    cluster.conclude(&job);
}

#[test]
fn an_old_leader_that_comes_back_commits_nothing() {
    let cluster = Cluster::start();
    let mut old = cluster.coordinator(0);
    let _worker = cluster.worker("a");
    let mut new = cluster.coordinator(1);
    let job = cluster.submit_endless("");
    let generation = job.await_steps(1);
    let adopted = format!("adopted generation {}", generation.number);
    old.signal(Signal::STOP);
    job.await_log(&adopted, 1);
    new.await_checkpoints(1);

    // It wakes to reports of checkpoints, a worker that has gone, and this order.
    let order = cluster.sandbox.spawn(&format!("cancel {job} --coordinator {}", cluster.listen[0]));
    old.signal(Signal::CONT);
    order.wait().exits(1, &[]);
    assert_eq!((old.metric("patois_leader"), new.metric("patois_leader")), (0.0, 1.0));

    // A new term shows what etcd holds.
    new.signal(Signal::TERM);
    job.await_log(&adopted, 2);
    assert_eq!(cluster.status(&job)["state"], "running");
    old.await_checkpoints(1);
    assert_eq!((job.await_steps(1), job.generations().len()), (generation, 1));
    cluster.conclude(&job);
}

#[test]
fn a_cut_off_worker_that_comes_back_commits_and_donates_nothing() {
    let cluster = Cluster::start();
    let coordinator = cluster.coordinator(0);
    let mut stale = cluster.worker("stale");
    let job = cluster.submit_endless("");
    coordinator.await_checkpoints(1);
    let old = job.await_steps(1);

    // Only the agent stops. Its trainer runs ahead and writes checkpoints of which nobody hears.
    stale.signal(Signal::STOP);
    coordinator.await_metric("patois_workers", 0.0);
    let committed = 50 * coordinator.metric("patois_checkpoints_total") as u64;
    let heir = cluster.worker("heir");
    wait_for("the heir to take over the metrics", || heir.trainer().is_rank_0().then_some(()));
    let new = job.await_successor(old, 1);
    assert_eq!((new.origin, new.step), (Origin::Checkpoint, committed));
    let rows = metrics(&job.folder);

    stale.signal(Signal::CONT);
    job.await_successor(new, 2);
    cluster.run(&format!("pause {job}")).ok();
    // Rows have their time, so these are the heir's own.
    assert!(metrics(&job.folder).starts_with(&rows), "the stale trainer's steps replaced the heir's");
    let is_stale = |&(step, generation): &(u64, u64)| generation == old.number && step > committed;
    wait_for("its checkpoints to be swept", || (!cluster.checkpoints(&job).iter().any(is_stale)).then_some(()));
    cluster.conclude(&job);
}

#[test]
fn a_cluster_killed_in_the_middle_of_a_checkpoint_resumes_even_without_etcds_data() {
    let mut cluster = Cluster::start();
    let mut coordinator = cluster.coordinator(0);
    let mut worker = cluster.worker("a");
    let job = cluster.submit_endless("");
    coordinator.await_checkpoints(2);
    let (first, trainer) = (job.await_steps(1), worker.trainer());
    let drafts = || cluster.sandbox.glob("root/stages/*/drafts/*/*");
    wait_for("a half-written checkpoint", || {
        drafts().pop()?;
        trainer.freeze();
        let draft = drafts().pop();
        if draft.is_none() {
            trainer.signal(Signal::CONT);
        }
        draft
    });
    let (committed, reached) = (cluster.checkpoints(&job).pop().unwrap().0, job.step());
    coordinator.kill();
    worker.kill();
    cluster.etcd[0].kill();

    cluster.etcd[0].restart();
    (coordinator, worker) = (cluster.coordinator(0), cluster.worker("a"));
    let second = job.await_successor(first, 1);
    assert!(second.origin == Origin::Checkpoint && (committed..=reached).contains(&second.step), "{second:?}");
    assert!(!job.log().contains("passing over"), "a draft was taken for a checkpoint");

    coordinator.await_checkpoints(1);
    let (committed, _) = cluster.checkpoints(&job).pop().unwrap();
    coordinator.kill();
    worker.kill();
    cluster.etcd = vec![EtcdServer::start()];
    let _servers = (cluster.coordinator(0), cluster.worker("a"));
    assert_eq!(cluster.submit_endless("").id, job.id);
    let third = job.await_successor(second, 1);
    assert!(third.origin == Origin::Checkpoint && third.step >= committed, "{third:?}");
    cluster.conclude(&job);
}

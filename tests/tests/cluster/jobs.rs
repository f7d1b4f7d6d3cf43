//! A job's life on a cluster without faults, and what it leaves on storage.

use std::fs;
use std::path::PathBuf;

use patois_tests::*;
use serde_json::{Value, json};

fn submit_short(cluster: &Cluster, arguments: &str) -> Job {
    cluster.submit(&format!("{MONO} {TINY} --steps 20 {arguments}"))
}

/// Waits for the job, downloads it, and checks that it took the steps of `patois train`.
#[track_caller]
fn finish(cluster: &Cluster, job: &Job) {
    cluster.run(&format!("wait {job}")).ok();
    cluster.run(&format!("download {job} run")).exits(0, &["--from dia --to std"]);
    assert!(cluster.run("jobs").ok().stdout.contains("dia,std"));
    assert_each_step_once(&cluster.sandbox.path("run"), 20);
    assert_eq!(batches(&cluster.sandbox.path("run")), batches(&cluster.sandbox.train("calm", MONO)));
}

#[test]
fn a_job_goes_from_submit_to_translate() {
    let cluster = Cluster::start();
    let coordinator = cluster.coordinator(0);
    let job = submit_short(&cluster, "--min-workers 2");
    let status = cluster.status(&job);
    assert_eq!(status["state"], "queued");
    assert!(status["reason"].as_str().unwrap().contains("no worker"), "{status}");
    cluster.run(&format!("download {job} run")).exits(1, &["queued"]);
    cluster.run("status nothing").exits(1, &["no job nothing"]);
    let follower = cluster.spawn(&format!("logs -f {job}"));

    let first = cluster.worker("a");
    wait_for("the gang to wait", || cluster.status(&job)["reason"].as_str()?.contains("needs 2").then_some(()));
    let _second = cluster.worker("b");
    finish(&cluster, &job);
    let status = cluster.status(&job);
    assert_eq!((&status["state"], &status["step"], &status["workers"]), (&"done".into(), &20.into(), &2.into()));
    let rows = metrics(&cluster.sandbox.path("run"));
    assert!(rows.iter().all(|row| row.workers == 2));

    let log = follower.wait().ok().stdout;
    assert!(log.ends_with(" done\n"), "{log}");
    assert_eq!(log, cluster.sandbox.read("run/job.log"));
    assert!(cluster.sandbox.path("run/resolved.json").is_file());
    cluster.run(&format!("download {job} run")).exits(1, &["not empty"]);
    let source = cluster.sandbox.read("test.dia").lines().take(3).collect::<Vec<_>>().join("\n");
    assert_eq!(
        cluster.sandbox.run_with_input("translate run --from dia --to std", source).ok().stdout.lines().count(),
        3
    );

    assert_eq!(coordinator.metric("patois_cluster_steps_total"), rows.len() as f64);
    assert_eq!(first.metric("patois_worker_steps_total"), 0.0, "a worker keeps no series of a job that has ended");
    assert_eq!(coordinator.metric("patois_jobs{state=\"done\"}"), 1.0);
    assert_eq!(coordinator.metric("patois_workers"), 2.0);
    for series in ["patois_cluster_tokens_total{objective=\"back_translate\"", "patois_cluster_checkpoints_total"] {
        assert!(coordinator.metric(series) > 0.0, "{series}");
    }

    assert_eq!(submit_short(&cluster, "--min-workers 2").id, job.id);
    assert_eq!(cluster.run("jobs --json").ok().json(), Value::Array(vec![status]));
    assert_eq!(fs::read_dir(cluster.sandbox.path("root/uploads")).unwrap().count(), 2);
    let same_work = submit_short(&cluster, "--workers 1");
    cluster.run(&format!("wait {same_work}")).ok();
    cluster.run(&format!("download {same_work} reused")).ok();
    assert_eq!(same_work.generations(), []);
    assert_eq!(weight_bytes(&cluster.sandbox.path("reused")), weight_bytes(&cluster.sandbox.path("run")));
}

#[test]
fn text_that_the_root_holds_prepared_is_not_uploaded() {
    let cluster = Cluster::start();
    cluster.sandbox.run(&format!("corpus prepare {MONO} --out root")).ok();
    let _servers = (cluster.coordinator(0), cluster.worker("b"));
    let job = submit_short(&cluster, "--valid std=valid.std,dia=valid.dia");
    finish(&cluster, &job);
    assert!(cluster.sandbox.read("run/job.log").contains("encode: already done"));
    let uploads = || fs::read_dir(cluster.sandbox.path("root/uploads")).unwrap().count();
    assert_eq!(uploads(), 2, "only the validation text is read again");

    let cleaned_otherwise = submit_short(&cluster, "--set data.max_words=100");
    assert_eq!(uploads(), 4);
    cluster.run(&format!("wait {cleaned_otherwise}")).ok();
}

#[test]
fn a_paused_or_cancelled_job_frees_its_trainers_and_carries_on_later() {
    let cluster = Cluster::start();
    let mut coordinator = cluster.coordinator(0);
    let _worker = cluster.worker("a");
    let job = cluster.submit_endless("");
    let first = job.await_steps(1);
    assert_eq!(cluster.status(&job)["state"], "running");
    assert_eq!(cluster.json(&format!("pause {job}"))["state"], "paused");
    let step = job.step();
    assert_eq!(cluster.checkpoints(&job).pop().unwrap().0, step, "`pause` returned before it had saved");
    coordinator.await_metric("patois_trainers{state=\"idle\"}", 1.0);

    coordinator.kill();
    coordinator = cluster.coordinator(0);
    coordinator.await_metric("patois_workers", 1.0);
    let status = cluster.await_state(&job, "paused", "resume");
    assert_eq!((&status["step"], job.step()), (&json!(step), step));
    cluster.run(&format!("resume {job}")).ok();
    let second = job.await_successor(first, 1);
    assert_eq!(second.step, step);

    cluster.run(&format!("cancel {job}")).ok();
    cluster.run(&format!("wait {job}")).exits(1, &["cancelled"]);
    coordinator.await_metric("patois_trainers{state=\"idle\"}", 1.0);
    let (committed, _) = cluster.checkpoints(&job).pop().unwrap();
    assert_eq!(cluster.submit_endless("").id, job.id);
    assert!(job.await_successor(second, 1).step >= committed);
    assert_eq!(cluster.status(&job)["restarts"], 0);
    cluster.conclude(&job);
    for command in ["pause", "resume", "checkpoints"] {
        cluster.run(&format!("{command} nothing")).exits(1, &["nothing"]);
    }
}

#[test]
fn gc_removes_only_what_no_job_needs() {
    let cluster = Cluster::start();
    let _servers = (cluster.coordinator(0), cluster.worker("a"));
    let sandbox = &cluster.sandbox;
    let finished = submit_short(&cluster, "--valid std=valid.std,dia=valid.dia");
    cluster.run(&format!("wait {finished}")).ok();
    let paused = cluster.submit_endless("");
    let before = paused.await_steps(1);
    cluster.run(&format!("pause {paused}")).ok();
    let (step, kept) = (paused.step(), cluster.checkpoints(&paused));
    let listed = |job: &Job| cluster.json(&format!("checkpoints {job}")).as_array().unwrap().clone();
    let folder = |entry: &Value| sandbox.path("root").join(entry["folder"].as_str().unwrap());
    for entry in listed(&finished) {
        let bytes: u64 = fs::read_dir(folder(&entry)).unwrap().map(|f| f.unwrap().metadata().unwrap().len()).sum();
        assert_eq!((&entry["bytes"], &entry["last"]), (&json!(bytes), &json!(entry["step"] == 20)), "{entry}");
    }
    let (last, spare): (Vec<_>, Vec<_>) = listed(&finished).into_iter().partition(|entry| entry["last"] == true);
    assert!(last.len() == 2 && !spare.is_empty(), "{last:?} {spare:?}");

    let everything = sandbox.glob("root/**/*");
    let planned = cluster.json("gc --dry-run");
    assert_eq!(cluster.json("gc --dry-run --older-than 0s")["forgotten"], json!([finished.id]));
    assert_eq!(sandbox.glob("root/**/*"), everything);
    assert_eq!(cluster.json("gc --older-than 7d"), planned);
    let removed = planned["removed"].as_array().unwrap().iter();
    let removed: Vec<PathBuf> = removed.map(|it| sandbox.path("root").join(it["path"].as_str().unwrap())).collect();
    assert!(spare.iter().all(|entry| removed.contains(&folder(entry)) && !folder(entry).exists()), "{planned}");
    assert!(last.iter().all(|entry| folder(entry).exists()));
    assert_eq!(listed(&finished), last);
    assert_eq!(cluster.json("gc"), json!({"removed": [], "forgotten": []}));

    let runs = sandbox.glob("root/runs/**/*");
    assert_eq!(cluster.json("gc --older-than 0s")["forgotten"], json!([finished.id]));
    cluster.run(&format!("status {finished}")).exits(1, &["no job"]);
    assert!(last.iter().all(|entry| !folder(entry).exists()));
    assert_eq!((sandbox.glob("root/runs/**/*"), sandbox.glob("root/uploads/*").len()), (runs, 2));
    assert_eq!(cluster.checkpoints(&paused), kept);
    cluster.run(&format!("resume {paused}")).ok();
    assert_eq!(paused.await_successor(before, 1).step, step);
    cluster.conclude(&paused);
}

#[test]
fn servers_and_clients_refuse_what_they_cannot_do() {
    let sandbox = Sandbox::empty();
    let [unused] = free_addresses();
    sandbox.run(&format!("jobs --coordinator {unused}")).exits(1, &[&unused, "patois coordinator"]);
    let coordinator = format!("coordinator --etcd http://{unused}");
    sandbox.run(&format!("{coordinator} --listen 0.0.0.0:0 --root root")).exits(1, &["loopback", "patois credentials"]);
    assert!(!sandbox.path("root").exists());
    sandbox.run(&format!("worker --coordinator {unused} --devices 999")).exits(1, &["no GPU 999"]);
}

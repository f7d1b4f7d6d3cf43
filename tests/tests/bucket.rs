//! A cluster whose root is in a real S3 server, and whose workers share no folder.

mod s3_server;

use std::fs;
use std::process::Command;

use patois_tests::*;
use s3_server::{ACCESS_KEY, S3Server, SECRET_KEY};

struct Remote {
    cluster: Cluster,
    s3: S3Server,
}

impl Remote {
    /// With its coordinator.
    fn start() -> (Self, Process) {
        let remote = Self { cluster: Cluster::start(), s3: S3Server::start_on("127.0.0.1") };
        let mut coordinator = Process::spawn(remote.coordinator(&remote.s3.root()), b"");
        coordinator.run_until("the lead", |_| remote.cluster.run("jobs").code == Some(0));
        (remote, coordinator)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.cluster.sandbox.command(arguments);
        for (own, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
            command.env_remove(own);
        }
        command.envs(self.s3.env());
        command
    }

    fn coordinator(&self, root: &str) -> Command {
        let (etcd, listen) = (&self.cluster.etcd[0].url, &self.cluster.listen[0]);
        self.command(&format!("coordinator --etcd {etcd} --listen {listen} --root {root}"))
    }

    /// Its cache is `cache-NAME`. Returns when it has joined.
    fn worker_with(&self, name: &str, cache_size: u64, change: impl FnOnce(&mut Command)) -> Process {
        let flags = format!("--name {name} --cache cache-{name} --cache-size {cache_size}");
        let url = format!("http://{}", self.cluster.listen[0]);
        let mut command = self.command(&format!("worker --coordinator {url} --devices cpu:1 {flags}"));
        change(&mut command);
        let worker = Process::spawn(command, b"");
        self.cluster.await_worker(name, "ready");
        worker
    }

    fn worker(&self, name: &str) -> Process {
        self.worker_with(name, 1 << 30, |_| {})
    }

    /// Copies the job's log to where [`Job`] looks for it.
    fn follow<'a>(&self, job: &'a Job) -> &'a Job {
        fs::create_dir_all(&job.folder).unwrap();
        fs::write(job.folder.join("job.log"), self.cluster.run(&format!("logs {job}")).ok().stdout).unwrap();
        job
    }

    /// Waits until a gang of this size has trained past the step, and gives the step that it has reached.
    #[track_caller]
    fn await_step(&self, job: &Job, size: u64, past: u64) -> u64 {
        wait_for(&format!("a gang of {size} to pass step {past}"), || {
            let status = self.cluster.status(job);
            assert_ne!(status["state"], "failed", "{status}");
            status["step"].as_u64().filter(|&step| step > past && status["workers"] == size)
        })
    }

    fn newest_checkpoint(&self, job: &Job) -> u64 {
        self.cluster.checkpoints(job).last().map_or(0, |&(step, _)| step)
    }
}

#[test]
fn a_job_runs_from_the_bucket_through_bounded_caches_and_is_collected() {
    // Little more than the lexicon, which is the largest input.
    const BOUND: u64 = 3_500_000;
    let (remote, _coordinator) = Remote::start();
    let Remote { cluster, s3 } = &remote;
    let sandbox = &cluster.sandbox;
    let _workers = ["a", "b"].map(|name| remote.worker_with(name, BOUND, |_| {}));
    let data = format!("{MONO} --valid std=valid.std,dia=valid.dia");
    let job = cluster.submit(&format!("{data} --steps 20 {TINY} --set min_workers=2"));
    let alone = sandbox.train("alone", &data);
    cluster.run(&format!("wait {job}")).ok();
    assert_eq!(cluster.status(remote.follow(&job))["restarts"], 0);

    cluster.run(&format!("download {job} run")).ok();
    assert_eq!(batches(&sandbox.path("run")), batches(&alone));
    assert!(metrics(&sandbox.path("run")).iter().all(|row| row.workers == 2));
    assert_eq!(sandbox.read("run/job.log"), job.log());
    let translated = sandbox.run_with_input("translate run --from std --to dia", sandbox.read("valid.std")).ok();
    assert_eq!(translated.stdout.lines().count(), sandbox.read("valid.std").lines().count());
    assert!(cluster.run("events").ok().stdout.contains("worker b joined"));

    let stored: usize = s3.files("stages").iter().map(|file| s3.read(file).unwrap().len()).sum();
    assert!(stored as u64 > BOUND, "{stored}");
    for name in ["a", "b"] {
        let copies = sandbox.glob(&format!("cache-{name}/*/copies/*"));
        assert!((1..=BOUND).contains(&copies.iter().map(|copy| copy.metadata().unwrap().len()).sum()));
    }
    wait_for("the desks to be cleared", || sandbox.glob("cache-*/*/desks/*").is_empty().then_some(()));

    let manifests = || s3.files("stages").iter().filter(|file| file.ends_with("/manifest.json")).count();
    assert_eq!((cluster.checkpoints(&job).len(), manifests()), (4, 4));
    cluster.run("gc").ok();
    assert_eq!((cluster.checkpoints(&job).len(), manifests()), (2, 2));
    cluster.run("gc --older-than 0s").ok();
    assert_eq!([s3.files("stages"), s3.files("uploads")].concat(), [""; 0]);
    assert_eq!(s3.read(&format!("runs/{job}/model/weights.safetensors")), Some(weight_bytes(&sandbox.path("run"))));
}

#[test]
fn training_outlasts_an_outage_in_a_checkpoint_and_resumes_from_the_bucket_alone() {
    let (remote, _coordinator) = Remote::start();
    let Remote { cluster, s3 } = &remote;
    let mut first = remote.worker("a");
    let job = cluster.submit_endless("--set train.checkpoint_steps=20");
    wait_for("a checkpoint", || (remote.newest_checkpoint(&job) > 0).then_some(()));

    // The gang neither fails nor waits for a joiner's shards.
    s3.relay.stall(("GET", ".tokens"));
    let mut second = remote.worker("b");
    wait_for("the joiner to step aside", || remote.follow(&job).log().contains("joins later").then_some(()));
    let step = remote.await_step(&job, 1, remote.await_step(&job, 1, 0));
    s3.relay.restore();
    remote.await_step(&job, 2, step);
    assert_eq!(cluster.status(&job)["restarts"], 0);

    s3.relay.fail_at(("PUT", "optimiser.safetensors"));
    wait_for("the outage", || s3.relay.is_down().then_some(()));
    let step = remote.await_step(&job, 2, remote.await_step(&job, 2, 0) + 100);
    let unsent = cluster.sandbox.glob("cache-a/*/desks/*/stages/*/checkpoints/*");
    assert!((1..=3).contains(&unsent.len()), "{unsent:?}");
    let files = s3.files("stages");
    for folder in files.iter().filter_map(|file| file.strip_suffix("/manifest.json")) {
        assert!(files.contains(&format!("{folder}/optimiser.safetensors")), "{files:?}");
    }
    second.kill();
    let step = remote.await_step(&job, 1, step);
    s3.relay.restore();
    wait_for("a checkpoint after the outage", || (remote.newest_checkpoint(&job) > step).then_some(()));

    let reached = remote.await_step(&job, 1, 0);
    first.signal(Signal::TERM);
    first.wait().ok();
    let [.., (older, _), (saved, generation)] = cluster.checkpoints(&job)[..] else { panic!("two are kept") };
    assert!(saved >= reached && remote.follow(&job).log().contains("trying again until it answers"));
    assert!(job.origins()[1..].iter().all(|origin| *origin == Origin::Memory));

    let weights = format!("/{saved}-g{generation}/weights.safetensors");
    s3.write(s3.files("stages").iter().find(|file| file.ends_with(&weights)).unwrap(), b"cut short");
    let _third = remote.worker("c");
    remote.await_step(&job, 1, saved);
    cluster.run(&format!("pause {job}")).ok();
    let log = remote.follow(&job).log();
    assert!(log.contains(&format!("passing over the checkpoint of step {saved}: {}/stages/", s3.root())));
    assert!(log.contains(&format!("resuming after step {older}")));
    fs::write(job.folder.join("metrics.jsonl"), s3.read(&format!("runs/{job}/metrics.jsonl")).unwrap()).unwrap();
    assert!(job.step() > saved);
    job.assert_undisturbed();
}

#[test]
fn wrong_settings_and_damage_are_named_and_no_key_is() {
    let (remote, coordinator) = Remote::start();
    let Remote { cluster, s3 } = &remote;
    let mut wrong = remote.coordinator(&s3.root());
    wrong.env("AWS_SECRET_ACCESS_KEY", format!("{SECRET_KEY}-not"));
    let mut said = Process::spawn(wrong, b"").wait().exits(1, &["403", "AWS_SECRET_ACCESS_KEY"]).stderr;

    // A cluster's last worker is spared quarantine, so the job fails with the cause.
    let mut cramped = remote.worker_with("cramped", 1000, |_| {});
    let job = cluster.submit_endless("");
    cluster.await_state(&job, "failed", "--cache-size is 1000 B");
    cramped.kill();

    let keyless = remote.worker_with("keyless", 1 << 30, |command| {
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    });
    let _worker = remote.worker("a");
    let job = cluster.submit_endless("");
    let reason = cluster.await_worker("keyless", "quarantined")["reason"].to_string();
    assert!(reason.contains("no S3 credentials"), "{reason}");

    // The worker has a whole copy, which must not hide the damage in the bucket.
    remote.await_step(&job, 1, 0);
    cluster.run(&format!("pause {job}")).ok();
    let shard = s3.files("stages").into_iter().find(|file| file.ends_with(".tokens")).unwrap();
    let whole = s3.read(&shard).unwrap();
    s3.write(&shard, &whole[..whole.len() / 2]);
    let step = remote.newest_checkpoint(&job);
    cluster.run(&format!("resume {job}")).ok();
    remote.await_step(&job, 1, step);
    assert!(remote.follow(&job).log().contains(&format!("{}/{shard} is damaged", s3.root())));
    assert!(s3.read(&shard) == Some(whole));

    said.extend([coordinator.stderr(), keyless.stderr(), job.log(), cluster.run("events").ok().stdout]);
    assert!(!said.contains(ACCESS_KEY) && !said.contains(SECRET_KEY), "{said}");
}

#[test]
fn two_workers_make_from_the_bucket_the_statistical_model_that_one_machine_does() {
    let (remote, _coordinator) = Remote::start();
    let (cluster, sandbox) = (&remote.cluster, &remote.cluster.sandbox);
    let _workers = ["a", "b"].map(|name| remote.worker(name));
    let sentence =
        |line: &str| String::from_iter(line.split(' ').map(|word| format!("{word}\tL{}\n", word.len()))) + "\n";
    sandbox.write("tagged", String::from_iter(sandbox.read("train.std").lines().take(100).map(sentence)));
    let data = "--parallel dia=train.dia,std=train.std --valid dia=valid.dia,std=valid.std";
    let arguments = format!("--recipe statistical {data} --set statistical.tagged.std=tagged --steps 1");
    let job = cluster.submit(&arguments);
    sandbox.run(&format!("train {arguments} --out alone")).ok();
    cluster.run(&format!("wait {job}")).ok();
    cluster.run(&format!("download {job} run")).ok();
    assert_eq!(sandbox.read("run/model/manifest.json"), sandbox.read("alone/model/manifest.json"));
    sandbox.run_with_input("translate run --from dia --to std", sandbox.read("test.dia")).ok();
}

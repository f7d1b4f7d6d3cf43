//! Checkpoints and shards that are not what was written, and weights that are not numbers.

use std::fs;
use std::path::{Path, PathBuf};

use patois_tests::*;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn truncate(path: &Path) {
    edit(path, |bytes| bytes.truncate(bytes.len() / 2));
}

fn flip_a_bit(path: &Path) {
    edit(path, |bytes| bytes[1000] ^= 1);
}

fn train(sandbox: &Sandbox) -> Process {
    sandbox.spawn(&format!("train {ENDLESS} --devices cpu:2 --out run"))
}

/// Lets it write two new checkpoints or more.
fn interrupt_later(mut train: Process, job: &Job) {
    job.await_steps(2);
    let step = job.step();
    train.run_until("a checkpoint", |_| job.step() > step + 50);
    train.signal(Signal::INT);
    train.wait().exits(1, &["the same command carries on"]);
}

/// The steps and folders of `run`'s checkpoints, newest first.
fn checkpoints(sandbox: &Sandbox) -> Vec<(u64, PathBuf)> {
    let listed = sandbox.run("checkpoints run --json").ok().json();
    let folder = |entry: &Value| sandbox.path("run").join(entry["folder"].as_str().unwrap());
    let mut found =
        Vec::from_iter(listed.as_array().unwrap().iter().map(|it| (it["step"].as_u64().unwrap(), folder(it))));
    found.sort_by(|a, b| b.cmp(a));
    found
}

#[test]
fn a_damaged_checkpoint_is_named_and_passed_over_but_never_for_a_fresh_start() {
    let sandbox = Sandbox::with_demo_data();
    let job = Job::local(sandbox.path("run"));
    interrupt_later(train(&sandbox), &job);
    let damages: [(_, fn(&Path)); 2] = [("weights.safetensors", truncate), ("optimiser.safetensors", flip_a_bit)];
    for (file, damage) in damages {
        let found = checkpoints(&sandbox);
        let (newest, previous) = (found[0].1.join(file), found[1].0);
        damage(&newest);
        interrupt_later(train(&sandbox), &job);
        assert!(job.log().contains(&format!("resuming after step {previous}\n")));
        assert!(job.await_log(newest.to_str().unwrap(), 1).contains("passing over"));
    }
    job.assert_undisturbed();

    let rows = metrics(&job.folder);
    for (_, folder) in checkpoints(&sandbox) {
        truncate(&folder.join("manifest.json"));
    }
    // A second try must not find the way clear for a fresh start either.
    for _ in 0..2 {
        sandbox.run(&format!("train {ENDLESS} --out run")).exits(1, &["manifest.json", "no checkpoint", "remove"]);
        assert!(metrics(&job.folder) == rows, "the run was started afresh");
    }
}

#[test]
fn a_damaged_shard_is_named_and_rebuilt() {
    let cluster = Cluster::start();
    let _servers = (cluster.coordinator(0), cluster.worker("a"));
    let job = cluster.submit_endless("");
    job.await_steps(1);
    let damages: [fn(&Path); 2] = [truncate, flip_a_bit];
    for (shard, damage) in cluster.sandbox.glob("root/stages/encode-*/*/*.tokens").iter().zip(damages) {
        cluster.run(&format!("pause {job}")).ok();
        let (whole, step) = (fs::read(shard).unwrap(), job.step());
        damage(shard);
        cluster.run(&format!("resume {job}")).ok();
        let name = shard.strip_prefix(cluster.sandbox.path("root")).unwrap();
        assert!(job.await_log(name.to_str().unwrap(), 1).contains("is damaged"));
        let earlier = *job.generations().last().unwrap();
        wait_for("a pass over the text", || (job.step() > earlier.step + 50).then_some(()));
        assert!(job.await_steps(1).step >= step);
        assert!(fs::read(shard).unwrap() == whole, "the shard was not rebuilt as it was");
    }
    job.await_log("runs again", 2);
    cluster.conclude(&job);
}

/// Makes every weight NaN, with the checksum to match.
fn poison(checkpoint: &Path) {
    let weights = checkpoint.join("weights.safetensors");
    edit(&weights, |bytes| {
        let header = u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
        bytes[8 + header..].fill(0xff);
    });
    edit(&checkpoint.join("manifest.json"), |bytes| {
        let mut manifest: Value = serde_json::from_slice(bytes).unwrap();
        let checksum = xxh3_64(&fs::read(&weights).unwrap());
        manifest["checksums"]["weights.safetensors"] = format!("{checksum:016x}").into();
        *bytes = manifest.to_string().into();
    });
}

#[test]
fn steps_that_stay_non_finite_roll_back_once_and_then_fail_the_job() {
    let sandbox = Sandbox::with_demo_data();
    let job = Job::local(sandbox.path("run"));
    interrupt_later(train(&sandbox), &job);
    let found = checkpoints(&sandbox);
    poison(&found[0].1);
    let second = train(&sandbox);
    job.await_log("rolling back", 1);
    job.await_log(&format!("resuming after step {}", found[1].0), 1);
    interrupt_later(second, &job);
    assert!(metrics(&job.folder).iter().all(|row| row.loss.is_finite()));

    checkpoints(&sandbox).iter().for_each(|(_, folder)| poison(folder));
    train(&sandbox).wait().exits(1, &["diverged", "learning_rate"]);
    assert_eq!(job.log().matches("rolling back").count(), 2);
    job.assert_undisturbed();
}

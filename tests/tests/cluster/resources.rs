//! Running out of disk and of memory.

use std::fs::{self, File};
use std::io::{self, ErrorKind};

use patois_tests::*;

/// Mounts a small file system on the sandbox's folder of this name for as long as `test` runs.
fn on_a_small_disk(sandbox: &Sandbox, name: &str, test: impl FnOnce()) {
    struct Mount(String);
    impl Drop for Mount {
        fn drop(&mut self) {
            system(&format!("umount --lazy '{}'", self.0));
        }
    }
    let mount = Mount(sandbox.path(name).display().to_string());
    system(&format!("mkdir '{0}'; mount -t tmpfs -o size=32m small '{0}'", mount.0));
    test();
}

/// Takes all the room, again and again since old checkpoints are removed, until the job has noticed.
fn fill_until(sandbox: &Sandbox, filler: &str, mut noticed: impl FnMut() -> bool) {
    let mut file = File::create(sandbox.path(filler)).unwrap();
    wait_for("the job to notice the full disk", || {
        assert_eq!(io::copy(&mut io::repeat(0), &mut file).unwrap_err().kind(), ErrorKind::StorageFull);
        noticed().then_some(())
    });
}

#[test]
fn a_full_disk_pauses_the_job_until_there_is_room() {
    in_private_namespaces("mount -t tmpfs small /tmp", || {
        let cluster = Cluster::start();
        let sandbox = &cluster.sandbox;
        on_a_small_disk(sandbox, "root", || {
            let coordinator = cluster.coordinator(0);
            let _workers = ["a", "b"].map(|name| cluster.worker(name));
            let job = cluster.submit_endless("");
            coordinator.await_checkpoints(1);
            let before = job.await_steps(2);
            let step = job.step();
            fill_until(sandbox, "root/filler", || cluster.status(&job)["state"] != "running");
            cluster.await_state(&job, "paused", "disk is full");
            fs::remove_file(sandbox.path("root/filler")).unwrap();
            assert!(job.await_successor(before, 2).step >= step);
            coordinator.await_checkpoints(1);
            cluster.conclude(&job);
        });

        on_a_small_disk(sandbox, "disk", || {
            let mut train = sandbox.spawn(&format!("train {ENDLESS} --out disk/run"));
            let job = Job::local(sandbox.path("disk/run"));
            let before = job.await_steps(1);
            fill_until(sandbox, "disk/filler", || !train.is_running() || train.stderr().contains("disk is full"));
            assert!(train.is_running());
            fs::remove_file(sandbox.path("disk/filler")).unwrap();
            job.await_successor(before, 1);
            train.kill();
            job.assert_undisturbed();
        });
    });
}

#[test]
fn a_trainer_that_runs_out_of_memory_goes_on_in_smaller_passes() {
    let sandbox = Sandbox::with_demo_data();
    // Its activations take far more than its weights.
    let arguments = format!(
        "{ENDLESS} --devices cpu:1 --set model.width=64 --set model.layers=16 --set train.tokens=2000 \
         --set train.precision=f32 --set train.weights.back_translate=0"
    );
    let mut roomy = sandbox.spawn(&format!("train {arguments} --out roomy"));
    let calm = Job::local(sandbox.path("roomy"));
    roomy.run_until("its steps", |_| calm.step() >= 5);
    let limit = format!("--data={}", roomy.trainer().data_bytes() * 3 / 4);
    roomy.kill();

    let tight = sandbox.command_under(&["prlimit", &limit], &format!("train {arguments} --out tight"));
    let (mut tight, job) = (Process::spawn(tight, b""), Job::local(sandbox.path("tight")));
    tight.run_until("steps after the fault", |_| job.log().contains("out of memory") && job.step() >= 5);
    tight.kill();
    for (row, calm) in metrics(&job.folder).iter().zip(metrics(&calm.folder)) {
        assert_eq!((row.step, &row.batch, row.tokens), (calm.step, &calm.batch, calm.tokens));
        assert!((row.loss / calm.loss - 1.0).abs() < 0.05, "{row:?} against {calm:?}");
    }
}

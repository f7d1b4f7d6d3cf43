//! The commands for a cluster's workers and storage.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use patois_proto::cluster::{StoredCheckpoint, WorkerState, WorkerStatus};

use crate::args::{ClientArgs, NodeArgs};
use crate::output;

pub async fn workers(client: ClientArgs) -> Result<()> {
    print_workers(&client.connect().await?.workers().await?, client.json)
}

pub async fn drain(NodeArgs { node, client }: NodeArgs, drained: bool) -> Result<()> {
    let workers = client.connect().await?.drain(&node, drained).await?;
    print_workers(&workers, client.json)?;
    let is_held =
        |worker: &&WorkerStatus| !drained && matches!(worker.state, WorkerState::Drained | WorkerState::Draining);
    if let Some(WorkerStatus { host, .. }) = workers.iter().find(is_held) {
        output::note(&format!("Its host is still drained; `patois undrain {host}` lifts that.\n"));
    }
    Ok(())
}

fn print_workers(workers: &[WorkerStatus], json: bool) -> Result<()> {
    let header = ["name", "host", "state", "busy", "jobs", "reason"].map(String::from);
    let row = |WorkerStatus { name, host, state, reason, trainers, busy, jobs }| {
        [name, host, state.to_string(), format!("{busy}/{trainers}"), jobs.join(","), reason]
    };
    output::result(json, &workers, &output::table([header].into_iter().chain(workers.iter().cloned().map(row))))
}

pub async fn checkpoints(of: &Path, client: ClientArgs) -> Result<()> {
    let name = of.to_string_lossy();
    let checkpoints = if of.is_dir() {
        ensure!(
            of.join("stages").is_dir(),
            "{name} has no stages/, so no checkpoints; name the --out of `patois train`"
        );
        patois_coordinator::checkpoints_of_run(of)?
    } else {
        ensure!(name.bytes().all(|byte| byte.is_ascii_hexdigit()), "{name} is neither a run's folder nor a job's id");
        client.connect().await?.checkpoints(&name).await?
    };
    let header = ["stage", "step", "generation", "size", "folder"].map(String::from);
    let row = |StoredCheckpoint { stage, step, generation, last, bytes, folder }| {
        let step = format!("{step}{}", if last { " (last)" } else { "" });
        [stage, step, generation.to_string(), ByteSize(bytes).to_string(), output::quoted(&folder)]
    };
    let rows = [header].into_iter().chain(checkpoints.iter().cloned().map(row));
    output::result(client.json, &checkpoints, &output::table(rows))
}

pub async fn gc(dry_run: bool, older_than: Option<Duration>, client: ClientArgs) -> Result<()> {
    let collected = client.connect().await?.collect_garbage(dry_run, older_than).await?;
    let files =
        collected.removed.iter().map(|removed| [ByteSize(removed.bytes).to_string(), output::quoted(&removed.path)]);
    let jobs = collected.forgotten.iter().map(|id| ["job".into(), id.clone()]);
    output::result(client.json, &collected, &output::table(jobs.chain(files)))?;
    let size = ByteSize(collected.removed.iter().map(|removed| removed.bytes).sum());
    output::note(&format!("{} {size}.\n", if dry_run { "This would free" } else { "Freed" }));
    Ok(())
}

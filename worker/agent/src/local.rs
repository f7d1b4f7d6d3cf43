//! `patois train` and `corpus prepare`: a coordinator and one node in this process, over an embedded store.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use patois_coordinator::core::{JobRecord, Planner};
use patois_coordinator::metrics::ClusterMetrics;
use patois_coordinator::store::{Embedded, Store};
use patois_coordinator::{Driver, Handle, Storage, job_id};
use patois_job::Submission;
use patois_proto::trainer::Device;
use patois_proto::{State, Status};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::node::{Identity, Node};
use crate::{DEFAULT_ADVERTISE, Devices};

/// The embedded store's folder within a run.
const STORE: &str = "state";
const POLL: Duration = Duration::from_millis(100);

pub enum Update<'a> {
    /// About ten times a second.
    Status(&'a Status),
    /// A new line of the job's log, without its time.
    Log(&'a str),
}

/// Runs the job in `out`, or carries on from what is there, and returns its last status: done, failed (see its
/// reason), or paused by a signal, which this function handles.
pub async fn train(submission: Submission, out: &Path, devices: &Devices, show: impl FnMut(Update)) -> Result<Status> {
    let workers = submission.job.workers.or(submission.job.min_workers).unwrap_or(1) as usize;
    let devices = devices.resolve(workers).await?;
    ensure!(
        workers <= devices.len(),
        "the job asks for {workers} workers, but has only {} of them here; lower --workers, or use --devices cpu:{workers}",
        devices.len()
    );
    run(Planner::RECIPES, submission, out, &devices, show).await
}

/// As [`train`], but ends once the text is encoded. One trainer has all the cores.
pub async fn prepare(submission: Submission, out: &Path, show: impl FnMut(Update)) -> Result<Status> {
    run(Planner::PREPARATION, submission, out, &Devices::Cpu(1).resolve(1).await?, show).await
}

async fn run(
    planner: Planner,
    submission: Submission,
    out: &Path,
    devices: &[Device],
    mut show: impl FnMut(Update),
) -> Result<Status> {
    let mut store = Embedded::open(&out.join(STORE))?;
    let storage = Storage::single_run(out)?;
    let id = job_id(&submission)?;
    // An earlier run leaves only its stages, which this one reuses. So even a finished job checks its model again.
    for (key, _) in store.list(JobRecord::PREFIX).await? {
        store.delete(&key).await?;
    }
    let mut log = storage.log_length(Some(&id));
    let (driver, handle) = Driver::open(planner, store, storage, ClusterMetrics::new()?).await?;
    let own = Identity {
        name: Some("this machine".into()),
        advertise: DEFAULT_ADVERTISE.into(),
        probe: String::new(),
        metrics: None,
    };
    let mut node = Node::start(devices, own, None, false)?;

    let run = async {
        let (reports, incoming) = mpsc::unbounded_channel();
        let _ = reports.send(node.join());
        let orders = handle.attach(UnboundedReceiverStream::new(incoming)).await?;
        handle.submit(submission).await?;
        let mut session = Box::pin(node.session(orders, reports));
        let mut left = false;
        loop {
            let status = relay(&handle, &id, &mut log, &mut show).await?;
            if status.state.has_ended() {
                return Ok(status);
            }
            if left {
                let reason = "interrupted; the same command carries on from here".into();
                return Ok(Status { state: State::Paused, reason, ..status });
            }
            show(Update::Status(&status));
            left = tokio::time::timeout(POLL, &mut session).await.is_ok();
        }
    };
    let outcome = tokio::select! {
        biased;
        stopped = driver.run() => stopped.and(Err(anyhow::anyhow!("the coordinator stopped"))),
        outcome = run => outcome,
    };
    node.close().await;
    outcome.inspect(|status| show(Update::Status(status)))
}

/// Shows the log's new lines, and returns a status that is no newer than they are.
async fn relay(handle: &Handle, id: &str, offset: &mut u64, show: &mut impl FnMut(Update)) -> Result<Status> {
    let status = handle.status(id)?;
    loop {
        let page = handle.read_log(Some(id), *offset).await?;
        if page.lines.is_empty() {
            return Ok(status);
        }
        *offset = page.next;
        for line in &page.lines {
            show(Update::Log(line.split_once(' ').map_or(line, |(_time, text)| text)));
        }
    }
}

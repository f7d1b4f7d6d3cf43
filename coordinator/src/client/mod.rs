//! The typed client of a coordinator.

mod connect;
mod files;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use patois_job::Submission;
use patois_proto::cluster::{Collected, StoredCheckpoint, WorkerStatus};
use patois_proto::rpc::{CollectRequest, DrainRequest, JobId, Json, ListJobsRequest, ListWorkersRequest, LogRequest};
use patois_proto::{PAUSING, Status};
use serde::de::DeserializeOwned;

pub use connect::{Coordinators, Rpc, Unreachable, find_leader, is_outage};
pub(crate) use connect::{MESSAGE_LIMIT, PING_INTERVAL, PING_TIMEOUT};

const POLL: Duration = Duration::from_millis(200);
/// Outlasts an election after a leader's death.
const ELECTION: Duration = Duration::from_secs(15);
/// How long `wait` and `logs` bear with a coordinator that has gone away.
const OUTAGE: Duration = Duration::from_secs(300);

type Answer<T> = tonic::Result<tonic::Response<T>>;

pub struct Client {
    coordinators: Coordinators,
    rpc: Rpc,
}

impl Client {
    /// Connects to whichever of the coordinators leads.
    pub async fn connect(coordinators: &Coordinators) -> Result<Self> {
        Ok(Self {
            coordinators: coordinators.clone(),
            rpc: connect::await_leader(coordinators, Duration::ZERO, ELECTION).await?,
        })
    }

    /// Uploads the files that the cluster needs and lacks, and queues the job. Safe to repeat.
    pub async fn submit(&mut self, submission: &Submission) -> Result<Status> {
        Ok(files::submit(&mut self.rpc, submission).await?.into())
    }

    pub async fn status(&mut self, id: &str) -> Result<Status> {
        Ok(self.call(ELECTION, async |rpc| rpc.get_job(job(id)).await).await?.into())
    }

    /// In order of arrival.
    pub async fn jobs(&mut self) -> Result<Vec<Status>> {
        let list = self.call(ELECTION, async |rpc| rpc.list_jobs(ListJobsRequest {}).await).await?;
        Ok(list.jobs.into_iter().map(Status::from).collect())
    }

    /// Hands over each line of a job's log, or of the cluster's events, without its line feed; with `follow`, until
    /// the job ends.
    pub async fn logs(
        &mut self,
        id: Option<&str>,
        follow: bool,
        mut each: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let (mut request, patience) =
            (LogRequest { id: id.map(Into::into), offset: 0 }, if follow { OUTAGE } else { ELECTION });
        loop {
            let page = self.call(patience, async |rpc| rpc.read_log(request.clone()).await).await?;
            page.lines.iter().try_for_each(|line| each(line))?;
            request.offset = page.next;
            if page.lines.is_empty() {
                if page.ended || !follow {
                    return Ok(());
                }
                tokio::time::sleep(POLL).await;
            }
        }
    }

    /// Shows the status a few times a second until the job ends, and returns the last: done, failed or cancelled.
    pub async fn wait(&mut self, id: &str, mut show: impl FnMut(&Status)) -> Result<Status> {
        self.watch(id, |status| {
            show(status);
            status.state.has_ended()
        })
        .await
    }

    async fn watch(&mut self, id: &str, mut is_enough: impl FnMut(&Status) -> bool) -> Result<Status> {
        loop {
            let status = self.call(OUTAGE, async |rpc| rpc.get_job(job(id)).await).await?.into();
            if is_enough(&status) {
                return Ok(status);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// A job that has already ended stays as it is.
    pub async fn cancel(&mut self, id: &str) -> Result<Status> {
        Ok(self.call(ELECTION, async |rpc| rpc.cancel(job(id)).await).await?.into())
    }

    /// Returns once the job has saved its state and holds no trainer.
    pub async fn pause(&mut self, id: &str) -> Result<Status> {
        self.call(ELECTION, async |rpc| rpc.pause(job(id)).await).await?;
        self.watch(id, |status| status.reason != PAUSING).await
    }

    pub async fn resume(&mut self, id: &str) -> Result<Status> {
        Ok(self.call(ELECTION, async |rpc| rpc.resume(job(id)).await).await?.into())
    }

    pub async fn workers(&mut self) -> Result<Vec<WorkerStatus>> {
        self.json(async |rpc| rpc.list_workers(ListWorkersRequest {}).await).await
    }

    /// Gives the workers of that name or host.
    pub async fn drain(&mut self, node: &str, drained: bool) -> Result<Vec<WorkerStatus>> {
        self.json(async |rpc| rpc.drain(DrainRequest { node: node.into(), drained }).await).await
    }

    pub async fn checkpoints(&mut self, id: &str) -> Result<Vec<StoredCheckpoint>> {
        self.json(async |rpc| rpc.list_checkpoints(job(id)).await).await
    }

    pub async fn collect_garbage(&mut self, dry_run: bool, older_than: Option<Duration>) -> Result<Collected> {
        let request = CollectRequest { dry_run, older_than_seconds: older_than.map(|age| age.as_secs()) };
        self.json(async |rpc| rpc.collect_garbage(request).await).await
    }

    /// Copies a finished job's folder into a new or empty one.
    pub async fn download(&mut self, id: &str, run: &Path) -> Result<()> {
        files::download(&mut self.rpc, id, run).await
    }

    async fn json<T: DeserializeOwned>(&mut self, call: impl AsyncFn(&mut Rpc) -> Answer<Json>) -> Result<T> {
        Ok(serde_json::from_str(&self.call(ELECTION, call).await?.json)?)
    }

    /// Every call is safe to repeat, so it follows the lead to another coordinator for as long as `patience`.
    async fn call<T>(&mut self, patience: Duration, call: impl AsyncFn(&mut Rpc) -> Answer<T>) -> Result<T> {
        let start = Instant::now();
        loop {
            match call(&mut self.rpc).await {
                Err(error) if connect::is_outage(&error) && start.elapsed() < patience => {
                    tokio::time::sleep(POLL).await
                }
                answer => return answer.map(tonic::Response::into_inner).map_err(plain),
            }
            self.rpc = connect::await_leader(&self.coordinators, patience, patience).await?;
        }
    }
}

fn job(id: &str) -> JobId {
    JobId { id: id.into() }
}

/// The coordinator's own words, without gRPC's wrapping.
fn plain(error: tonic::Status) -> anyhow::Error {
    if connect::is_outage(&error) {
        anyhow!("lost the coordinator ({}); try again", error.message())
    } else {
        anyhow!("{}", error.message())
    }
}

//! The typed client of a coordinator.

mod connect;
mod files;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use patois_job::Submission;
use patois_proto::Status;
use patois_proto::rpc::{JobId, ListJobsRequest, LogRequest};

pub(crate) use connect::{MESSAGE_LIMIT, PING_INTERVAL, PING_TIMEOUT};
pub use connect::{Rpc, Unreachable, find_leader};

const POLL: Duration = Duration::from_millis(200);
/// Outlasts an election after a leader's death.
const ELECTION: Duration = Duration::from_secs(15);
/// How long `wait` and `logs` bear with a coordinator that has gone away.
const OUTAGE: Duration = Duration::from_secs(300);

pub struct Client {
    urls: Vec<String>,
    rpc: Rpc,
}

impl Client {
    /// Connects to whichever of the coordinators leads. A URL may leave out `http://`.
    pub async fn connect(urls: &[String]) -> Result<Self> {
        Ok(Self { urls: urls.to_vec(), rpc: connect::await_leader(urls, Duration::ZERO, ELECTION).await? })
    }

    /// Uploads the files that the cluster needs and lacks, and queues the job. Safe to repeat.
    pub async fn submit(&mut self, submission: &Submission) -> Result<Status> {
        Ok(files::submit(&mut self.rpc, submission).await?.into())
    }

    pub async fn status(&mut self, id: &str) -> Result<Status> {
        Ok(self.rpc.get_job(JobId { id: id.into() }).await.map_err(plain)?.into_inner().into())
    }

    /// In order of arrival.
    pub async fn jobs(&mut self) -> Result<Vec<Status>> {
        let list = self.rpc.list_jobs(ListJobsRequest {}).await.map_err(plain)?.into_inner();
        Ok(list.jobs.into_iter().map(Status::from).collect())
    }

    /// Hands over each line of the job's log, without its line feed; with `follow`, until the job ends.
    pub async fn logs(&mut self, id: &str, follow: bool, mut each: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut offset = 0;
        loop {
            match self.rpc.read_log(LogRequest { id: id.into(), offset }).await {
                Ok(page) => {
                    let page = page.into_inner();
                    page.lines.iter().try_for_each(|line| each(line))?;
                    offset = page.next;
                    if page.lines.is_empty() {
                        if page.ended || !follow {
                            return Ok(());
                        }
                        tokio::time::sleep(POLL).await;
                    }
                }
                Err(error) => self.reconnect(error).await?,
            }
        }
    }

    /// Shows the status a few times a second until the job ends, and returns the last: done, failed or cancelled.
    pub async fn wait(&mut self, id: &str, mut show: impl FnMut(&Status)) -> Result<Status> {
        loop {
            match self.rpc.get_job(JobId { id: id.into() }).await {
                Ok(status) => {
                    let status = Status::from(status.into_inner());
                    show(&status);
                    if status.state.has_ended() {
                        return Ok(status);
                    }
                }
                Err(error) => self.reconnect(error).await?,
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// A job that has already ended stays as it is.
    pub async fn cancel(&mut self, id: &str) -> Result<Status> {
        Ok(self.rpc.cancel(JobId { id: id.into() }).await.map_err(plain)?.into_inner().into())
    }

    /// Copies a finished job's folder into a new or empty one.
    pub async fn download(&mut self, id: &str, run: &Path) -> Result<()> {
        files::download(&mut self.rpc, id, run).await
    }

    async fn reconnect(&mut self, error: tonic::Status) -> Result<()> {
        if !connect::is_outage(&error) {
            return Err(plain(error));
        }
        self.rpc = connect::await_leader(&self.urls, OUTAGE, OUTAGE).await?;
        Ok(())
    }
}

/// The coordinator's own words, without gRPC's wrapping.
fn plain(error: tonic::Status) -> anyhow::Error {
    if connect::is_outage(&error) {
        anyhow!("lost the coordinator ({}); try again", error.message())
    } else {
        anyhow!("{}", error.message())
    }
}

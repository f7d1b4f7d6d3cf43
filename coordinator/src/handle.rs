//! The leader's interface within its process. The gRPC service and `patois train` both go through it.

use std::sync::atomic::{AtomicU64, Ordering};

use patois_job::Submission;
use patois_proto::rpc::from_worker::Message;
use patois_proto::rpc::{FromWorker, LogPage, ToWorker, TrainerReport};
use patois_proto::trainer::Report;
use patois_proto::{State, Status};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Result;

use crate::Storage;
use crate::core::{Core, Event, Slot, WorkerId};
use crate::store::VALUE_LIMIT;
use crate::versioned::blocking;

/// Leaves the other half of a record for the job's status.
const SUBMISSION_LIMIT: usize = VALUE_LIMIT / 2;
/// In characters.
const CAUSE_LIMIT: usize = 10_000;

/// Requests are served in order, so a read sees the durable outcome of the events sent before it.
pub enum Request {
    Event(Event),
    Read(Box<dyn FnOnce(&Core) + Send>),
    Session(WorkerId, mpsc::UnboundedSender<ToWorker>),
}

#[derive(Clone)]
pub struct Handle {
    requests: mpsc::UnboundedSender<Request>,
    storage: Storage,
}

/// A hash of the submission, which makes submitting safe to repeat.
pub fn job_id(submission: &Submission) -> serde_json::Result<String> {
    Ok(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(submission)?)))
}

pub fn not_leading() -> tonic::Status {
    tonic::Status::unavailable("it is not the leader")
}

pub fn invalid(error: impl ToString) -> tonic::Status {
    tonic::Status::invalid_argument(error.to_string())
}

pub fn internal(error: impl Into<anyhow::Error>) -> tonic::Status {
    tonic::Status::internal(format!("{:#}", error.into()))
}

impl Handle {
    pub(crate) fn new(requests: mpsc::UnboundedSender<Request>, storage: Storage) -> Self {
        Self { requests, storage }
    }

    fn send(&self, request: Request) -> Result<()> {
        self.requests.send(request).map_err(|_| not_leading())
    }

    async fn read<T: Send + 'static>(&self, read: impl FnOnce(&Core) -> T + Send + 'static) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.send(Request::Read(Box::new(|core| drop(reply.send(read(core))))))?;
        answer.await.map_err(|_| not_leading())
    }

    pub async fn submit(&self, submission: Submission) -> Result<Status> {
        let size = serde_json::to_vec(&submission).map_err(invalid)?.len();
        if size > SUBMISSION_LIMIT {
            return Err(invalid(format!(
                "the job takes {size} bytes, over {SUBMISSION_LIMIT}; join some of its files"
            )));
        }
        let id = job_id(&submission).map_err(invalid)?;
        self.send(Request::Event(Event::Submit { id: id.clone(), submission: Box::new(submission) }))?;
        self.status(&id).await
    }

    pub async fn status(&self, id: &str) -> Result<Status> {
        let wanted = id.to_owned();
        let status = self.read(move |core| core.status(&wanted)).await?;
        status.ok_or_else(|| tonic::Status::not_found(format!("there is no job {id}; `patois jobs` lists them")))
    }

    pub async fn jobs(&self) -> Result<Vec<Status>> {
        self.read(|core| core.statuses().collect()).await
    }

    pub async fn cancel(&self, id: &str) -> Result<Status> {
        self.send(Request::Event(Event::Cancel { id: id.into() }))?;
        self.status(id).await
    }

    pub async fn read_log(&self, id: &str, offset: u64) -> Result<LogPage> {
        let Status { id, state, .. } = self.status(id).await?;
        let storage = self.storage.clone();
        let (lines, next) = blocking(move || storage.read_log(&id, offset)).await.map_err(internal)?;
        Ok(LogPage { lines, next, ended: state.has_ended() })
    }

    pub(crate) async fn finished_run(&self, id: &str) -> Result<std::path::PathBuf> {
        match self.status(id).await?.state {
            State::Done => Ok(self.storage.run(id)),
            state => Err(tonic::Status::failed_precondition(format!(
                "job {id} has no model, as its state is {state}; see `patois status {id}`"
            ))),
        }
    }

    /// Opens a worker's session, which lasts until its messages end, and returns its orders.
    pub async fn attach(
        &self,
        mut messages: impl Stream<Item = FromWorker> + Unpin + Send + 'static,
    ) -> Result<UnboundedReceiverStream<ToWorker>> {
        static SESSIONS: AtomicU64 = AtomicU64::new(0);
        let Some(Message::Join(join)) = messages.next().await.and_then(|first| first.message) else {
            return Err(invalid("a worker's session must open with Join"));
        };
        let worker = SESSIONS.fetch_add(1, Ordering::Relaxed);
        let (orders, receiver) = mpsc::unbounded_channel();
        self.send(Request::Session(worker, orders))?;
        self.send(Request::Event(Event::Joined { worker, devices: join.devices().collect(), name: join.name }))?;
        let handle = self.clone();
        tokio::spawn(async move {
            while let Some(FromWorker { message }) = messages.next().await {
                let event = match message {
                    Some(Message::Report(report)) => report_event(worker, report),
                    Some(Message::Leave(_)) => Event::Leaving { worker },
                    _ => break,
                };
                handle.send(Request::Event(event))?;
            }
            handle.send(Request::Event(Event::Lost { worker }))
        });
        Ok(UnboundedReceiverStream::new(receiver))
    }
}

fn report_event(worker: WorkerId, TrainerReport { slot, ticket, report_json }: TrainerReport) -> Event {
    let report = match serde_json::from_str(&report_json) {
        Ok(Report::Failed { cause, retry }) => {
            Report::Failed { cause: cause.chars().take(CAUSE_LIMIT).collect(), retry }
        }
        Ok(report) => report,
        Err(error) => Report::Failed { cause: format!("a worker's report is unreadable: {error}"), retry: false },
    };
    Event::Report { slot: Slot { worker, index: slot }, ticket, report }
}

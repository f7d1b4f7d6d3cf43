//! The leader's interface within its process. The gRPC service and `patois train` both go through it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use patois_job::{Length, Submission};
use patois_proto::cluster::{Collected, StoredCheckpoint, WorkerStatus};
use patois_proto::rpc::from_worker::Message;
use patois_proto::rpc::{CollectRequest, FromWorker, LogPage, Probed, ToWorker, TrainerReport};
use patois_proto::trainer::{Fault, Report};
use patois_proto::{State, Status};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Result;

use crate::Storage;
use crate::core::{Core, Event, Planner, Slot, WorkerId};
use crate::history::{Histories, History};
use crate::store::VALUE_LIMIT;
use crate::versioned::blocking;

/// Leaves the other half of a record for the job's status.
const SUBMISSION_LIMIT: usize = VALUE_LIMIT / 2;
/// In characters.
const CAUSE_LIMIT: usize = 10_000;

type Requests = mpsc::UnboundedSender<(Instant, Request)>;

/// Served in order.
pub enum Request {
    Event(Event),
    Barrier(oneshot::Sender<()>),
    Collect(CollectRequest, oneshot::Sender<anyhow::Result<Collected>>),
    Session(WorkerId, mpsc::UnboundedSender<ToWorker>),
}

#[derive(Clone)]
pub struct Handle {
    requests: Requests,
    core: Arc<Mutex<Core>>,
    planner: Planner,
    storage: Storage,
    histories: Histories,
}

/// A hash of the submission, which makes submitting safe to repeat.
pub fn job_id(submission: &Submission) -> serde_json::Result<String> {
    Ok(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(submission)?)))
}

pub fn not_leading() -> tonic::Status {
    tonic::Status::unavailable("it is not the leader")
}

fn no_job(id: &str) -> tonic::Status {
    tonic::Status::not_found(format!("there is no job {id}; `patois jobs` lists them"))
}

pub fn invalid(error: impl ToString) -> tonic::Status {
    tonic::Status::invalid_argument(error.to_string())
}

pub fn internal(error: impl Into<anyhow::Error>) -> tonic::Status {
    tonic::Status::internal(format!("{:#}", error.into()))
}

impl Handle {
    pub(crate) fn new(
        requests: Requests,
        core: Arc<Mutex<Core>>,
        planner: Planner,
        storage: Storage,
        histories: Histories,
    ) -> Self {
        Self { requests, core, planner, storage, histories }
    }

    fn send(&self, request: Request) -> Result<()> {
        self.requests.send((Instant::now(), request)).map_err(|_| not_leading())
    }

    /// Returns when the effects of all earlier events are durable.
    async fn settle(&self) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        self.send(Request::Barrier(reply))?;
        answer.await.map_err(|_| not_leading())
    }

    fn core(&self) -> Result<MutexGuard<'_, Core>> {
        self.core.lock().ok().filter(|_| !self.requests.is_closed()).ok_or_else(not_leading)
    }

    /// Gives the job's status once the event has taken effect.
    pub async fn change(&self, id: &str, event: Event) -> Result<Status> {
        self.send(Request::Event(event))?;
        self.settle().await?;
        self.status(id)
    }

    pub async fn submit(&self, mut submission: Submission) -> Result<Status> {
        submission.earlier.clear();
        let size = serde_json::to_vec(&submission).map_err(invalid)?.len();
        if size > SUBMISSION_LIMIT {
            return Err(invalid(format!(
                "the job takes {size} bytes, over {SUBMISSION_LIMIT}; join some of its files"
            )));
        }
        let id = job_id(&submission).map_err(invalid)?;
        submission.earlier = self.earlier(&id, &submission).await?;
        self.change(&id, Event::Submit { id: id.clone(), submission: Box::new(submission) }).await
    }

    /// The lengths from which the job carries on. A known job keeps those that it has.
    async fn earlier(&self, id: &str, new: &Submission) -> Result<Vec<Length>> {
        if let Ok(known) = self.submission(id) {
            return Ok(known.earlier);
        }
        // This only narrows the search: their stages on storage show whether they did the same work.
        let is_alike = |Submission { job, digests, .. }: &&Submission| {
            (digests, job.seed, &job.model, &job.train) == (&new.digests, new.job.seed, &new.job.model, &new.job.train)
        };
        let finished: Vec<_> = {
            let core = self.core()?;
            let done = core.records().filter(|record| record.status.state == State::Done);
            done.map(|record| &record.submission).filter(is_alike).map(Submission::lengths).collect()
        };
        let (storage, planner, id, new) = (self.storage.clone(), self.planner, id.to_owned(), new.clone());
        blocking(move || storage.earlier(planner, &id, &new, finished)).await.map_err(internal)
    }

    pub fn status(&self, id: &str) -> Result<Status> {
        self.core()?.status(id).ok_or_else(|| no_job(id))
    }

    pub fn jobs(&self) -> Result<Vec<Status>> {
        Ok(self.core()?.statuses().collect())
    }

    pub fn workers(&self) -> Result<Vec<WorkerStatus>> {
        Ok(self.core()?.workers())
    }

    /// Gives the workers of that name or host.
    pub async fn drain(&self, node: &str, drained: bool) -> Result<Vec<WorkerStatus>> {
        let named = || {
            Ok(Vec::from_iter(self.workers()?.into_iter().filter(|worker| worker.name == node || worker.host == node)))
        };
        if named().is_ok_and(|workers| workers.is_empty()) {
            return Err(tonic::Status::not_found(format!(
                "there is no worker or host {node}; `patois workers` lists them"
            )));
        }
        self.send(Request::Event(Event::Drain { node: node.into(), drained }))?;
        self.settle().await?;
        named()
    }

    /// The name and the address of each worker that serves metrics.
    pub(crate) fn metrics_addresses(&self) -> Result<Vec<(String, String)>> {
        Ok(self.core()?.metrics_addresses().map(|(name, address)| (name.into(), address.into())).collect())
    }

    fn submission(&self, id: &str) -> Result<Submission> {
        self.core()?
            .records()
            .find(|job| job.status.id == id)
            .map(|job| job.submission.clone())
            .ok_or_else(|| no_job(id))
    }

    pub(crate) async fn history(&self, id: &str) -> Result<History> {
        let stages = (self.planner.outline)(&self.submission(id)?.job).into_iter().map(String::from).collect();
        let (recent, storage, id) = (self.histories.of(id), self.storage.clone(), id.to_owned());
        Ok(History { stages, ..blocking(move || recent.after_stored(&storage, &id)).await.map_err(internal)? })
    }

    pub async fn checkpoints(&self, id: &str) -> Result<Vec<StoredCheckpoint>> {
        let (submission, storage, planner) = (self.submission(id)?, self.storage.clone(), self.planner);
        let list = move || {
            let (finished, next) = storage.trail(planner, &submission)?;
            let stages = finished.into_iter().map(|finished| finished.stage).chain(next);
            stages.map(|stage| storage.checkpoints(&stage.folder())).collect::<anyhow::Result<Vec<_>>>()
        };
        Ok(blocking(list).await.map_err(internal)?.concat())
    }

    pub async fn collect(&self, request: CollectRequest) -> Result<Collected> {
        let (reply, answer) = oneshot::channel();
        self.send(Request::Collect(request, reply))?;
        answer.await.map_err(|_| not_leading())?.map_err(internal)
    }

    /// A job's log, or the cluster's events.
    pub async fn read_log(&self, id: Option<&str>, offset: u64) -> Result<LogPage> {
        let ended = id.map(|id| self.status(id)).transpose()?.is_some_and(|status| status.state.has_ended());
        self.settle().await?;
        let (storage, id) = (self.storage.clone(), id.map(String::from));
        let (lines, next) = blocking(move || storage.read_log(id.as_deref(), offset)).await.map_err(internal)?;
        Ok(LogPage { lines, next, ended })
    }

    pub(crate) fn ensure_done(&self, id: &str) -> Result<()> {
        match self.status(id)?.state {
            State::Done => Ok(()),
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
        let node = serde_json::from_str(&join.node_json).map_err(invalid)?;
        let worker = SESSIONS.fetch_add(1, Ordering::Relaxed);
        let (orders, receiver) = mpsc::unbounded_channel();
        self.send(Request::Session(worker, orders))?;
        self.send(Request::Event(Event::Joined { worker, node }))?;
        let handle = self.clone();
        tokio::spawn(async move {
            while let Some(FromWorker { message }) = messages.next().await {
                let event = match message {
                    Some(Message::Report(report)) => report_event(worker, report),
                    Some(Message::Leave(_)) => Event::Leaving { worker },
                    Some(Message::Probed(Probed { round, unreachable })) => {
                        Event::Probed { worker, round, unreachable }
                    }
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
        Ok(Report::Failed { cause, fault }) => {
            Report::Failed { cause: cause.chars().take(CAUSE_LIMIT).collect(), fault }
        }
        Ok(report) => report,
        Err(error) => {
            Report::Failed { cause: format!("a worker's report is unreadable: {error}"), fault: Fault::Hopeless }
        }
    };
    Event::Report { slot: Slot { worker, index: slot }, ticket, report }
}

//! The gRPC service: each call goes to the current term's [`Handle`].

use patois_job::Submission;
use patois_proto::VERSION;
use patois_proto::rpc::coordinator_server::Coordinator;
use patois_proto::rpc::*;
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Result, Streaming};

use crate::core::Event;
use crate::handle::{internal, invalid, not_leading};
use crate::versioned::blocking;
use crate::{Handle, Storage, transfer};

pub struct Service {
    leader: watch::Receiver<Option<Handle>>,
    storage: Storage,
    max_upload: u64,
}

impl Service {
    pub fn new(leader: watch::Receiver<Option<Handle>>, storage: Storage, max_upload: u64) -> Self {
        Self { leader, storage, max_upload }
    }

    fn handle(&self) -> Result<Handle> {
        self.leader.borrow().clone().ok_or_else(not_leading)
    }

    async fn change(&self, request: Request<JobId>, event: fn(String) -> Event) -> Result<Response<JobStatus>> {
        let JobId { id } = request.into_inner();
        Ok(Response::new(self.handle()?.change(&id, event(id.clone())).await?.into()))
    }
}

fn json(value: impl serde::Serialize) -> Result<Response<Json>> {
    Ok(Response::new(Json { json: serde_json::to_string(&value).map_err(internal)? }))
}

#[tonic::async_trait]
impl Coordinator for Service {
    type DownloadStream = BoxStream<DownloadPart>;
    type WorkStream = BoxStream<ToWorker>;

    async fn greet(&self, request: Request<Greeting>) -> Result<Response<Greeting>> {
        let theirs = request.into_inner().version;
        if theirs != VERSION {
            let message = format!("it runs Patois {VERSION}, and this is Patois {theirs}; use one version everywhere");
            return Err(tonic::Status::failed_precondition(message));
        }
        self.handle()?;
        Ok(Response::new(Greeting { version: VERSION.into() }))
    }

    async fn locate(&self, request: Request<FileName>) -> Result<Response<Location>> {
        self.handle()?;
        let storage = self.storage.clone();
        blocking(move || transfer::locate(&storage, request.get_ref())).await.map(Response::new)
    }

    async fn upload(&self, request: Request<Streaming<UploadPart>>) -> Result<Response<Location>> {
        self.handle()?;
        transfer::receive(&self.storage, request.into_inner(), self.max_upload).await.map(Response::new)
    }

    async fn submit(&self, request: Request<SubmitRequest>) -> Result<Response<JobStatus>> {
        let submission: Submission = serde_json::from_str(&request.get_ref().submission_json).map_err(invalid)?;
        // Languages' names become parts of paths, and a client need not be ours.
        submission.job.validate().map_err(invalid)?;
        let storage = self.storage.clone();
        let submission = blocking(move || transfer::check_uploaded(&storage, &submission).map(|()| submission)).await?;
        Ok(Response::new(self.handle()?.submit(submission).await?.into()))
    }

    async fn get_job(&self, request: Request<JobId>) -> Result<Response<JobStatus>> {
        Ok(Response::new(self.handle()?.status(&request.get_ref().id)?.into()))
    }

    async fn list_jobs(&self, _: Request<ListJobsRequest>) -> Result<Response<JobList>> {
        Ok(Response::new(JobList { jobs: self.handle()?.jobs()?.into_iter().map(Into::into).collect() }))
    }

    async fn read_log(&self, request: Request<LogRequest>) -> Result<Response<LogPage>> {
        let LogRequest { id, offset } = request.into_inner();
        Ok(Response::new(self.handle()?.read_log(id.as_deref(), offset).await?))
    }

    async fn cancel(&self, request: Request<JobId>) -> Result<Response<JobStatus>> {
        self.change(request, |id| Event::Cancel { id }).await
    }

    async fn pause(&self, request: Request<JobId>) -> Result<Response<JobStatus>> {
        self.change(request, |id| Event::Pause { id }).await
    }

    async fn resume(&self, request: Request<JobId>) -> Result<Response<JobStatus>> {
        self.change(request, |id| Event::Resume { id }).await
    }

    async fn list_workers(&self, _: Request<ListWorkersRequest>) -> Result<Response<Json>> {
        json(self.handle()?.workers()?)
    }

    async fn drain(&self, request: Request<DrainRequest>) -> Result<Response<Json>> {
        let DrainRequest { node, drained } = request.into_inner();
        json(self.handle()?.drain(&node, drained).await?)
    }

    async fn list_checkpoints(&self, request: Request<JobId>) -> Result<Response<Json>> {
        json(self.handle()?.checkpoints(&request.get_ref().id).await?)
    }

    async fn collect_garbage(&self, request: Request<CollectRequest>) -> Result<Response<Json>> {
        json(self.handle()?.collect(request.into_inner()).await?)
    }

    async fn download(&self, request: Request<JobId>) -> Result<Response<Self::DownloadStream>> {
        let JobId { id } = request.into_inner();
        self.handle()?.ensure_done(&id)?;
        Ok(Response::new(Box::pin(transfer::send(self.storage.clone(), id))))
    }

    async fn work(&self, request: Request<Streaming<FromWorker>>) -> Result<Response<Self::WorkStream>> {
        let orders = self.handle()?.attach(request.into_inner().map_while(Result::ok)).await?;
        Ok(Response::new(Box::pin(orders.map(Ok))))
    }
}

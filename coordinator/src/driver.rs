//! Feeds the core its events, and carries out its effects in order.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use anyhow::Result;
use patois_proto::rpc::to_worker::Order;
use patois_proto::rpc::{self, ToWorker};
use patois_proto::trainer::{Assignment, Report};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::core::{Core, Effect, Event, JobRecord, Planner, Slot, StageRecord, WorkerId};
use crate::handle::Request;
use crate::metrics::ClusterMetrics;
use crate::store::Store;
use crate::versioned::{blocking, decode, encode};
use crate::{Handle, Storage};

pub struct Driver<S> {
    core: Core,
    store: S,
    storage: Storage,
    metrics: ClusterMetrics,
    requests: UnboundedReceiver<Request>,
    sessions: HashMap<WorkerId, UnboundedSender<ToWorker>>,
    /// Answers to effects, which go ahead of requests.
    events: VecDeque<Event>,
    origin: Instant,
}

impl<S: Store> Driver<S> {
    /// Reads the jobs from the store. The handle's calls are answered while [`Driver::run`] runs.
    pub async fn open(
        planner: Planner,
        mut store: S,
        storage: Storage,
        metrics: ClusterMetrics,
    ) -> Result<(Self, Handle)> {
        let stored = store.list(JobRecord::PREFIX).await?;
        let records = stored.iter().map(|(key, value)| decode(value, &format!("the record {key}")));
        let core = Core::new(planner, records.collect::<Result<_>>()?);
        let (sender, requests) = unbounded_channel();
        let handle = Handle::new(sender, storage.clone());
        let (sessions, events, origin) = (HashMap::new(), VecDeque::new(), Instant::now());
        Ok((Self { core, store, storage, metrics, requests, sessions, events, origin }, handle))
    }

    /// Runs until the store fails or every handle is gone. If it found unfinished jobs, it starts no work for the
    /// length of `rejoin`.
    pub async fn run(mut self, rejoin: Duration) -> Result<()> {
        let unfinished = self.core.states().any(|state| !state.has_ended());
        let mut settle = std::pin::pin!(tokio::time::sleep(if unfinished { rejoin } else { Duration::ZERO }));
        let mut settled = false;
        loop {
            self.metrics.survey(&self.core);
            let request = tokio::select! {
                biased;
                () = &mut settle, if !settled => {
                    settled = true;
                    Some(Request::Event(Event::Settled))
                }
                request = self.requests.recv() => request,
            };
            match request {
                None => return Ok(()),
                Some(Request::Event(event)) => self.apply(event).await?,
                Some(Request::Read(read)) => read(&self.core),
                Some(Request::Session(worker, orders)) => drop(self.sessions.insert(worker, orders)),
            }
        }
    }

    async fn apply(&mut self, event: Event) -> Result<()> {
        if let Event::Lost { worker } = &event {
            self.sessions.remove(worker);
        }
        self.events.push_back(event);
        while let Some(event) = self.events.pop_front() {
            for effect in self.core.handle(self.origin.elapsed().as_secs_f64(), event) {
                self.carry_out(effect).await?;
            }
        }
        Ok(())
    }

    async fn carry_out(&mut self, effect: Effect) -> Result<()> {
        match effect {
            Effect::SaveJob(record) => {
                let run = [record.status.id.as_str()];
                self.metrics.training.rest(&run);
                self.metrics.checkpoints.with_label_values(&run);
                self.metrics.restarts.with_label_values(&run);
                self.store.put(&JobRecord::key(&record.status.id), encode(&record)?).await?;
            }
            Effect::Survey { job, stage } => {
                let key = StageRecord::key(&stage);
                let stored = self.store.get(&key).await?;
                let survey = move |storage: &Storage| {
                    let record = stored.map(|value| decode(&value, &format!("the record {key}"))).transpose()?;
                    storage.survey(&stage, record)
                };
                if let Some(survey) = self.must(&job, survey).await {
                    self.events.push_back(Event::Surveyed { job, survey: Box::new(survey) });
                }
            }
            Effect::Claim { job, stage, record } => {
                self.store.put(&StageRecord::key(&stage), encode(&record)?).await?;
                self.must(&job, move |storage| storage.claim(&stage, record.generation)).await;
            }
            Effect::Commit { job, stage, record } => {
                self.store.put(&StageRecord::key(&stage), encode(&record)?).await?;
                self.metrics.checkpoints.with_label_values(&[&job]).inc();
                self.attempt(move |storage| storage.sweep(&stage, &record)).await;
            }
            Effect::KeepTask { job, stage, index, task } => {
                self.must(&job, move |storage| storage.keep_task(&stage, index, &task)).await;
            }
            Effect::Finish { job, finished } => {
                self.metrics.training.rest(&[&job]);
                self.must(&job, move |storage| storage.finish(&finished)).await;
            }
            // Its generation may not have reached storage, so it must not be announced.
            Effect::Run { job, slot, ticket, .. } if self.is_broken(&job) => {
                self.events.push_back(Event::Report { slot, ticket, report: Report::Stopped });
            }
            Effect::Run { job, slot, ticket, stage, role, checkpoint_steps } => {
                let (root, run) = (self.storage.root().into(), self.storage.run(&job));
                let assignment_json = serde_json::to_string(&Assignment { root, run, stage, role, checkpoint_steps })?;
                self.send(slot, ticket, Order::Run(rpc::Run { job, assignment_json }));
            }
            Effect::Stop { slot, ticket } => self.send(slot, ticket, Order::Stop(rpc::Stop {})),
            Effect::Kill { slot, ticket } => self.send(slot, ticket, Order::Kill(rpc::Kill {})),
            Effect::Release { worker } => drop(self.sessions.remove(&worker)),
            Effect::Log { job, line } => self.attempt(move |storage| storage.append_log(&job, &line)).await,
            Effect::Progressed { job, before, now } => self.metrics.training.observe(&[&job], &before, &now),
            Effect::Restarted { job } => {
                self.metrics.training.rest(&[&job]);
                self.metrics.restarts.with_label_values(&[&job]).inc();
            }
        }
        Ok(())
    }

    /// Work on storage whose failure fails the job.
    async fn must<T: Send + 'static>(
        &mut self,
        job: &str,
        work: impl FnOnce(&Storage) -> Result<T> + Send + 'static,
    ) -> Option<T> {
        let storage = self.storage.clone();
        let outcome = blocking(move || work(&storage)).await;
        outcome
            .map_err(|error| self.events.push_back(Event::Broken { job: job.into(), cause: format!("{error:#}") }))
            .ok()
    }

    /// Work on storage that no job should die of.
    async fn attempt(&mut self, work: impl FnOnce(&Storage) -> Result<()> + Send + 'static) {
        let storage = self.storage.clone();
        if let Err(error) = blocking(move || work(&storage)).await {
            eprintln!("warning: {error:#}");
        }
    }

    fn is_broken(&self, id: &str) -> bool {
        self.events.iter().any(|event| matches!(event, Event::Broken { job, .. } if job == id))
    }

    /// If the session has closed, its `Lost` is on the way.
    fn send(&self, slot: Slot, ticket: u64, order: Order) {
        if let Some(session) = self.sessions.get(&slot.worker) {
            let _ = session.send(ToWorker { slot: slot.index, ticket, order: Some(order) });
        }
    }
}

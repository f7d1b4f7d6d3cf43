//! Feeds the core its events, and carries out its effects in order.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Result, bail};
use patois_job::{Finished, Mode};
use patois_proto::cluster::Collected;
use patois_proto::rpc::to_worker::Order as Wire;
use patois_proto::rpc::{self, ToWorker};
use patois_proto::trainer::{Assignment, Fault, Report};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::core::{Core, DRAINED_KEY, Effect, Event, JobRecord, Order, Planner, StageRecord, Stored, Survey, WorkerId};
use crate::garbage::Garbage;
use crate::handle::Request;
use crate::history::{Histories, validations_of};
use crate::metrics::ClusterMetrics;
use crate::scribe::Scribe;
use crate::store::Store;
use crate::versioned::{blocking, decode, encode};
use crate::{Handle, Storage};

const TICK: Duration = Duration::from_millis(250);

pub struct Driver<S> {
    planner: Planner,
    /// Shared, so that `status` waits for no store or disk.
    core: Arc<Mutex<Core>>,
    store: S,
    storage: Storage,
    scribe: Scribe,
    metrics: ClusterMetrics,
    histories: Histories,
    requests: UnboundedReceiver<(Instant, Request)>,
    sessions: HashMap<WorkerId, UnboundedSender<ToWorker>>,
    /// Answers to effects, which go ahead of requests.
    events: VecDeque<Event>,
    /// One moment, also in Unix seconds. The core's clock counts on from it, and never jumps.
    origin: (Instant, f64),
    now: f64,
}

impl<S: Store> Driver<S> {
    /// Reads the jobs from the store. The handle's calls are answered while [`Driver::run`] runs.
    pub async fn open(
        planner: Planner,
        mut store: S,
        storage: Storage,
        metrics: ClusterMetrics,
    ) -> Result<(Self, Handle)> {
        let jobs = store.list(JobRecord::PREFIX).await?;
        let jobs: Vec<JobRecord> =
            jobs.iter().map(|(key, value)| decode(value, &format!("the record {key}"))).collect::<Result<_>>()?;
        let root = storage.assignment_paths("").0;
        if let Some(file) = jobs.iter().flat_map(|job| job.submission.job.files()).find(|file| !file.starts_with(&root))
        {
            let (theirs, ours) = (file.ancestors().nth(2).unwrap_or(&file).display(), root.display());
            bail!(
                "this etcd's jobs are stored in {theirs}, and --root is {ours}; give every coordinator the same root"
            );
        }
        let drained = read(&mut store, DRAINED_KEY).await?.transpose()?.unwrap_or_default();
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64();
        let core = Arc::new(Mutex::new(Core::new(planner, Stored { jobs, drained }, now)));
        let (sender, requests) = unbounded_channel();
        let ticks = sender.downgrade();
        let tick = move || ticks.upgrade()?.send((Instant::now(), Request::Event(Event::Tick))).ok();
        tick();
        tokio::spawn(async move {
            while tick().is_some() {
                tokio::time::sleep(TICK).await;
            }
        });
        let histories = Histories::default();
        let handle = Handle::new(sender, core.clone(), planner, storage.clone(), histories.clone());
        let (scribe, origin) = (Scribe::new(storage.clone()), (Instant::now(), now));
        let (sessions, events) = Default::default();
        let driver =
            Self { planner, core, store, storage, scribe, metrics, histories, requests, sessions, events, origin, now };
        Ok((driver, handle))
    }

    /// Runs until the store fails or every handle is gone.
    pub async fn run(mut self) -> Result<()> {
        // An event's time is that of its arrival, so that a backlog makes no worker seem late.
        while let Some((arrived, request)) = self.requests.recv().await {
            self.now = self.now.max(self.origin.1 + arrived.duration_since(self.origin.0).as_secs_f64());
            match request {
                Request::Event(Event::Tick) => {
                    self.events.extend(self.scribe.retry().await);
                    self.apply(Event::Tick).await?;
                    self.metrics.observer().survey(self.now, &self.core());
                }
                Request::Event(event) => self.apply(event).await?,
                Request::Barrier(reply) => {
                    self.metrics.observer().survey(self.now, &self.core());
                    let _ = reply.send(());
                }
                Request::Session(worker, orders) => drop(self.sessions.insert(worker, orders)),
                Request::Collect(request, reply) => drop(reply.send(self.collect(request).await?)),
            }
        }
        Ok(())
    }

    fn core(&self) -> MutexGuard<'_, Core> {
        self.core.lock().expect("a panic in the core ends the process")
    }

    async fn apply(&mut self, event: Event) -> Result<()> {
        if let Event::Lost { worker } = &event {
            self.sessions.remove(worker);
        }
        self.events.push_back(event);
        while let Some(event) = self.events.pop_front() {
            let may_wait = event.is_from_worker() && !self.requests.is_empty();
            let effects =
                if may_wait { self.core().note(self.now, event) } else { self.core().handle(self.now, event) };
            for effect in effects {
                self.observe(&effect).await;
                self.carry_out(effect).await?;
            }
        }
        Ok(())
    }

    /// Keeps the metrics and the jobs' histories.
    async fn observe(&mut self, effect: &Effect) {
        if let Effect::Finish { job, finished } = effect {
            self.take_scores(job, finished);
        }
        self.metrics.observer().hear(self.now, effect);
        let Some(job) = self.histories.hear(self.now, effect) else { return };
        let (id, history) = (job.to_owned(), self.histories.of(job));
        self.write(None, move |storage| storage.keep_history(&id, &history.after_stored(storage, &id)?)).await;
        if matches!(effect, Effect::SaveJob(record) if record.status.state.has_ended()) {
            self.histories.forget(job);
        }
    }

    fn take_scores(&self, job: &str, finished: &Finished) {
        let validations = validations_of(finished);
        self.metrics.observer().run(job).validated(&validations);
        self.histories.validated(job, &validations);
    }

    async fn carry_out(&mut self, effect: Effect) -> Result<()> {
        match effect {
            Effect::SaveJob(record) => self.store.put(&JobRecord::key(&record.status.id), encode(&record)?).await?,
            Effect::DeleteJob { job } => self.store.delete(&JobRecord::key(&job)).await?,
            Effect::SaveDrained(names) => self.store.put(DRAINED_KEY, encode(&names)?).await?,
            Effect::Survey { job, stage } => {
                let stored = match stage.mode {
                    Mode::Gang { .. } => read(&mut self.store, &StageRecord::key(&stage)).await?,
                    _ => None,
                };
                let storage = self.storage.clone();
                let survey = blocking(move || storage.survey(&stage, stored.transpose()?)).await;
                if let Ok(Survey { finished: Some(finished), .. }) = &survey {
                    self.take_scores(&job, finished);
                }
                let survey = Box::new(survey.map_err(|error| format!("{error:#}")));
                self.events.push_back(Event::Surveyed { job, survey });
            }
            Effect::Claim { job, stage, record } => {
                self.store.put(&StageRecord::key(&stage), encode(&record)?).await?;
                self.write(Some(job), move |storage| storage.claim(&stage, record.generation)).await;
            }
            Effect::Commit { stage, record, .. } => {
                self.store.put(&StageRecord::key(&stage), encode(&record)?).await?;
                self.events.extend(self.scribe.remove(None, move |storage| storage.sweep(&stage, &record)).await);
            }
            Effect::KeepTask { job, stage, index, task } => {
                self.write(Some(job), move |storage| storage.keep_task(&stage, index, &task)).await;
            }
            Effect::Finish { job, finished } => {
                self.write(Some(job), move |storage| storage.finish(&finished)).await;
            }
            Effect::Discard { job, stage } => {
                self.events.extend(self.scribe.remove(Some(job), move |storage| storage.discard(&stage)).await);
            }
            Effect::AwaitRoom { job } => self.scribe.await_room(job).await,
            // Its generation may not have reached storage, so it must not be announced.
            Effect::Run { job, slot, ticket, .. } if self.is_broken(&job) => {
                self.events.push_back(Event::Report { slot, ticket, report: Report::Stopped });
            }
            Effect::Run { job, slot, ticket, .. } if self.scribe.is_behind() && !self.storage.has_run(&job) => {
                let cause = format!("cannot create {}", self.storage.assignment_paths(&job).1.display());
                let report = Report::Failed { cause, fault: Fault::DiskFull };
                self.events.push_back(Event::Report { slot, ticket, report });
            }
            Effect::Run { job, slot, ticket, stage, role, checkpoint_steps } => {
                let (root, run) = self.storage.assignment_paths(&job);
                let assignment_json = serde_json::to_string(&Assignment { root, run, stage, role, checkpoint_steps })?;
                self.send(slot.worker, slot.index, ticket, Wire::Run(rpc::Run { job, assignment_json }));
            }
            Effect::Order { slot, ticket, order } => {
                let order = match order {
                    Order::Stop => Wire::Stop(rpc::Stop {}),
                    Order::Abandon => Wire::Abandon(rpc::Abandon {}),
                    Order::Kill => Wire::Kill(rpc::Kill {}),
                };
                self.send(slot.worker, slot.index, ticket, order);
            }
            Effect::Probe { worker, round, addresses } => {
                self.send(worker, 0, 0, Wire::Probe(rpc::Probe { round, addresses }))
            }
            Effect::Release { worker } => drop(self.sessions.remove(&worker)),
            Effect::Log { job, line } => self.log(Some(job), line).await,
            Effect::Announce { line } => {
                tracing::info!("{line}");
                self.log(None, line).await;
            }
            Effect::Progressed { .. } | Effect::Sampled { .. } | Effect::Restarted { .. } => {}
        }
        Ok(())
    }

    async fn write(&mut self, job: Option<String>, write: impl Fn(&Storage) -> Result<()> + Send + Sync + 'static) {
        self.events.extend(self.scribe.write(job, write).await);
    }

    async fn log(&mut self, job: Option<String>, line: String) {
        let time = SystemTime::now();
        self.write(None, move |storage| storage.append_log(job.as_deref(), time, &line)).await;
    }

    /// No stage starts meanwhile, so nothing comes into use between the look and the removal. The outer error is the
    /// store's.
    async fn collect(&mut self, request: rpc::CollectRequest) -> Result<Result<Collected>> {
        let (records, storage) = (Vec::from_iter(self.core().records().cloned()), self.storage.clone());
        let (planner, ended_before) = (self.planner, request.older_than_seconds.map(|age| self.now - age as f64));
        let garbage = match blocking(move || Garbage::find(&storage, planner, &records, ended_before)).await {
            Ok(garbage) if !request.dry_run => garbage,
            found => return Ok(found.map(|garbage| garbage.collected)),
        };
        for id in &garbage.collected.forgotten {
            self.apply(Event::Forget { id: id.clone() }).await?;
        }
        for key in &garbage.dropped {
            self.store.delete(key).await?;
        }
        for key in &garbage.thinned {
            if let Some(Ok(mut record)) = read::<StageRecord>(&mut self.store, key).await? {
                record.checkpoints.retain(|entry| entry.checkpoint.last);
                self.store.put(key, encode(&record)?).await?;
            }
        }
        Ok(blocking(move || garbage.remove()).await)
    }

    fn is_broken(&self, id: &str) -> bool {
        self.events.iter().any(|event| matches!(event, Event::Broken { job, .. } if job == id))
    }

    /// If the session has closed, its `Lost` is on the way.
    fn send(&self, worker: WorkerId, slot: u32, ticket: u64, order: Wire) {
        if let Some(session) = self.sessions.get(&worker) {
            let _ = session.send(ToWorker { slot, ticket, order: Some(order) });
        }
    }
}

/// The outer error is the store's, and the inner one the record's.
async fn read<T: serde::de::DeserializeOwned>(store: &mut impl Store, key: &str) -> Result<Option<Result<T>>> {
    Ok(store.get(key).await?.map(|value| decode(&value, &format!("the record {key}"))))
}

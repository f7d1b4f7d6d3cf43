//! Prometheus metrics. A job's id is the label `run`, since the scraper owns `job`.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use patois_proto::State;
use patois_proto::trainer::Progress;
use prometheus::core::Collector;
use prometheus::{GaugeVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

use crate::core::Core;

/// Serves `/metrics` in the background.
pub async fn expose(address: SocketAddr, registry: Registry) -> Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another address with --http"))?;
    eprintln!("metrics at http://{}/metrics", listener.local_addr()?);
    let page = move || {
        let text = TextEncoder::new().encode_to_string(&registry.gather()).unwrap_or_default();
        std::future::ready(([(CONTENT_TYPE, TEXT_FORMAT)], text))
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/metrics", get(page))).into_future());
    Ok(())
}

pub fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

/// A gang's figures, as the coordinator and each of its trainers' nodes see them.
#[derive(Clone)]
pub struct TrainingMetrics {
    steps: IntCounterVec,
    tokens: IntCounterVec,
    loss: GaugeVec,
    speed: GaugeVec,
}

impl TrainingMetrics {
    pub fn new(registry: &Registry, prefix: &str, labels: &[&str]) -> Result<Self> {
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace(prefix);
        let by_objective = [labels, &["objective"]].concat();
        Ok(Self {
            steps: add(registry, IntCounterVec::new(opts("steps_total", "Training steps taken."), labels))?,
            tokens: add(registry, IntCounterVec::new(opts("tokens_total", "Tokens trained on."), &by_objective))?,
            loss: add(registry, GaugeVec::new(opts("loss", "The latest training loss."), labels))?,
            speed: add(registry, GaugeVec::new(opts("tokens_per_second", "The gang's latest speed."), labels))?,
        })
    }

    /// Counts what happened between two reports of one assignment.
    pub fn observe(&self, labels: &[&str], before: &Progress, now: &Progress) {
        self.steps.with_label_values(labels).inc_by(now.step.saturating_sub(before.step));
        for (objective, tokens) in &now.tokens {
            let name = serde_json::json!(objective);
            let counter = self.tokens.with_label_values(&[labels, &[name.as_str().unwrap_or_default()]].concat());
            counter.inc_by(tokens.saturating_sub(before.tokens.get(objective).copied().unwrap_or(0)));
        }
        self.loss.with_label_values(labels).set(now.loss);
        self.speed.with_label_values(labels).set(now.tokens_per_second);
    }

    /// The gang has gone, so its last speed no longer holds.
    pub fn rest(&self, labels: &[&str]) {
        let _ = self.speed.remove_label_values(labels);
    }
}

#[derive(Clone)]
pub struct ClusterMetrics {
    pub(crate) registry: Registry,
    pub(crate) leader: IntGauge,
    pub(crate) training: TrainingMetrics,
    pub(crate) checkpoints: IntCounterVec,
    pub(crate) restarts: IntCounterVec,
    jobs: IntGaugeVec,
    workers: IntGauge,
    trainers: IntGaugeVec,
}

impl ClusterMetrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new();
        let by_run = |name: &str, help: &str| add(&registry, IntCounterVec::new(Opts::new(name, help), &["run"]));
        let by_state = |name: &str, help: &str| add(&registry, IntGaugeVec::new(Opts::new(name, help), &["state"]));
        Ok(Self {
            leader: add(&registry, IntGauge::new("patois_leader", "1 if this coordinator leads."))?,
            training: TrainingMetrics::new(&registry, "patois", &["run"])?,
            checkpoints: by_run("patois_checkpoints_total", "Checkpoints committed.")?,
            restarts: by_run("patois_restarts_total", "Gangs and tasks started again after a fault.")?,
            jobs: by_state("patois_jobs", "Jobs by state.")?,
            workers: add(&registry, IntGauge::new("patois_workers", "Connected workers."))?,
            trainers: by_state("patois_trainers", "Trainers, busy or idle.")?,
            registry,
        })
    }

    pub(crate) fn survey(&self, core: &Core) {
        for state in State::ALL {
            let jobs = core.states().filter(|other| *other == state).count();
            self.jobs.with_label_values(&[state.to_string()]).set(jobs as i64);
        }
        let (busy, idle) = core.trainers();
        self.workers.set(core.worker_count() as i64);
        self.trainers.with_label_values(&["busy"]).set(busy as i64);
        self.trainers.with_label_values(&["idle"]).set(idle as i64);
    }

    /// A standby knows nothing of the cluster.
    pub(crate) fn step_down(&self) {
        self.leader.set(0);
        self.workers.set(0);
        self.jobs.reset();
        self.trainers.reset();
        self.training.speed.reset();
    }
}

//! Prometheus metrics. A job's id is the label `run`, since the scraper owns `job`.

mod counts;
mod ledger;
mod observer;
mod run;
mod sheet;
mod worker;

use std::sync::MutexGuard;

use anyhow::Result;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus::core::Collector;
use prometheus::{IntGauge, Registry, TEXT_FORMAT, TextEncoder};

use observer::Observer;
use sheet::Live;
pub use worker::TrainingMetrics;

/// Serves `/metrics`.
pub fn routes(registry: Registry) -> axum::Router {
    let page = move || {
        let text = TextEncoder::new().encode_to_string(&registry.gather()).unwrap_or_default();
        std::future::ready(([(CONTENT_TYPE, TEXT_FORMAT)], text))
    };
    axum::Router::new().route("/metrics", get(page))
}

pub fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

#[derive(Clone)]
pub struct ClusterMetrics {
    pub(crate) registry: Registry,
    pub(crate) leader: IntGauge,
    observer: Live<Observer>,
}

impl ClusterMetrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new();
        Ok(Self {
            leader: add(&registry, IntGauge::new("patois_leader", "1 if this coordinator leads."))?,
            observer: add(&registry, Ok(Live::default()))?,
            registry,
        })
    }

    pub(crate) fn observer(&self) -> MutexGuard<'_, Observer> {
        self.observer.lock()
    }

    /// A standby knows nothing of the cluster.
    pub(crate) fn step_down(&self) {
        self.leader.set(0);
        self.observer().step_down();
    }
}

#[cfg(test)]
mod tests;

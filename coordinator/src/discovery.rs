//! Tells Prometheus where the workers serve their metrics, in the format of its `http_sd_configs`.

use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::Handle;

/// A standby lists nobody. After an error, Prometheus would keep the list that it gave while it led.
pub fn routes(leader: watch::Receiver<Option<Handle>>) -> Router {
    let list = move || {
        let workers = leader.borrow().as_ref().and_then(|handle| handle.metrics_addresses().ok()).unwrap_or_default();
        let group = |(name, address)| json!({ "targets": [address], "labels": { "worker": name } });
        std::future::ready(Json(Value::from_iter(workers.into_iter().map(group))))
    };
    Router::new().route("/discovery", get(list))
}

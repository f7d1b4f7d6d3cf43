//! `patois coordinator`: stands for election, and drives the cluster for as long as it leads.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::middleware::from_fn_with_state;
use patois_proto::rpc::coordinator_server::{CoordinatorServer, SERVICE_NAME};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tracing::{info, warn};

use crate::access::{Gate, guard_calls, guard_pages};
use crate::client::{MESSAGE_LIMIT, PING_INTERVAL, PING_TIMEOUT};
use crate::core::Planner;
use crate::credentials::Keys;
use crate::metrics::{self, ClusterMetrics};
use crate::service::Service;
use crate::store::{Candidate, EtcdAccess, StoreError};
use crate::versioned::blocking;
use crate::{Driver, Handle, Signals, Storage, discovery, http, page};

/// For the logs to reach storage.
const LAST_LINES: Duration = Duration::from_secs(2);
const READINESS: Duration = Duration::from_secs(2);

type Leader = watch::Receiver<Option<Handle>>;

pub struct Options {
    pub etcd: EtcdAccess,
    /// For gRPC.
    pub listen: SocketAddr,
    /// For the status page, metrics and probes.
    pub http: Option<SocketAddr>,
    /// A folder that every worker sees at the same path, or `s3://bucket/prefix`.
    pub root: PathBuf,
    /// Without them, both addresses must be loopback.
    pub keys: Option<Keys>,
    /// In bytes, for each file.
    pub max_upload: u64,
}

/// Runs until Ctrl-C, SIGTERM or SIGUSR1.
pub async fn serve(Options { etcd, listen, http, root, keys, max_upload }: Options) -> Result<()> {
    for (flag, address) in [("--listen", Some(listen)), ("--http", http)] {
        let Some(address) = address else { continue };
        ensure!(
            keys.is_some() || address.ip().is_loopback(),
            "{flag} {address} is not a loopback address, so it needs TLS and tokens. Make them with \
             `patois credentials DIR`, and give --credentials DIR/coordinator.json"
        );
    }
    let (mut signals, gate) = (Signals::new()?, keys.map(Arc::new));
    let storage = blocking(move || Storage::cluster(&root)).await?;
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("cannot listen on {listen}; choose another address with --listen"))?;
    let (metrics, address) = (ClusterMetrics::new()?, listener.local_addr()?);
    let ((leader, current), (reached, is_ready)) = (watch::channel(None), watch::channel(false));
    if let Some(address) = http {
        http::serve(http::listen(address)?, pages(&metrics, &current, is_ready, &gate), gate.as_deref()).await?;
    }
    let candidate = Candidate::connect(&etcd, &address.to_string()).await?;

    let mut server =
        Server::builder().http2_keepalive_interval(Some(PING_INTERVAL)).http2_keepalive_timeout(Some(PING_TIMEOUT));
    if let Some(keys) = &gate {
        let tls =
            ServerTlsConfig::new().identity(Identity::from_pem(&keys.certificate, &keys.key)).timeout(PING_TIMEOUT);
        server = server.tls_config(tls).context("the certificate or key in the credentials is damaged")?;
    }
    let (health, calls) = calls(Service::new(current, storage.clone(), max_upload), &gate)?;
    let server = server.add_routes(calls).serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)));
    info!(
        "listening on http{}://{address}, with storage in {}",
        if gate.is_some() { "s" } else { "" },
        storage.location()
    );
    let watch_etcd = async {
        loop {
            reached.send_replace(candidate.ping(READINESS).await.is_ok());
            tokio::time::sleep(READINESS).await;
        }
    };
    let outcome = tokio::select! {
        outcome = server => outcome.context("the gRPC server stopped"),
        outcome = stand(&candidate, &storage, &metrics, &leader, &health) => outcome,
        () = watch_etcd => Ok(()),
        () = signals.next() => Ok(()),
    };
    candidate.resign().await;
    let _ = tokio::time::timeout(LAST_LINES, blocking(move || storage.flush())).await;
    outcome
}

/// The probes tell nothing of jobs, and need no token.
fn pages(metrics: &ClusterMetrics, leader: &Leader, is_ready: watch::Receiver<bool>, gate: &Gate) -> axum::Router {
    let pages = metrics::routes(metrics.registry.clone())
        .merge(discovery::routes(leader.clone()))
        .merge(page::routes(leader.clone()));
    let leader = leader.clone();
    pages
        .layer(from_fn_with_state(gate.clone(), guard_pages))
        .route("/readyz", http::probe(move || *is_ready.borrow(), "etcd does not answer"))
        .route("/leaderz", http::probe(move || leader.borrow().is_some(), "it is not the leader"))
}

/// Nor do health and reflection.
fn calls(service: Service, gate: &Gate) -> Result<(HealthReporter, Routes)> {
    let own = Routes::new(CoordinatorServer::new(service).max_decoding_message_size(MESSAGE_LIMIT));
    let guarded = Routes::from(own.into_axum_router().route_layer(from_fn_with_state(gate.clone(), guard_calls)));
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(patois_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok((
        reporter,
        guarded.add_service(health).add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?),
    ))
}

/// Every term starts from what etcd holds, so a write that may or may not have happened needs no other care.
async fn stand(
    candidate: &Candidate,
    storage: &Storage,
    metrics: &ClusterMetrics,
    leader: &watch::Sender<Option<Handle>>,
    health: &HealthReporter,
) -> Result<()> {
    health.set_service_status(SERVICE_NAME, ServingStatus::NotServing).await;
    loop {
        let term = async {
            let (store, lost) = candidate.campaign().await?;
            let lead = async {
                let (driver, handle) = Driver::open(Planner::RECIPES, store, storage.clone(), metrics.clone()).await?;
                info!("leading the cluster");
                leader.send_replace(Some(handle));
                metrics.leader.set(1);
                health.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
                driver.run().await
            };
            tokio::select! {
                outcome = lead => outcome,
                error = lost => Err(error.into()),
            }
        };
        let outcome = term.await;
        leader.send_replace(None);
        metrics.step_down();
        health.set_service_status(SERVICE_NAME, ServingStatus::NotServing).await;
        match outcome {
            Err(error) if error.is::<StoreError>() => warn!("not leading: {error}; standing for election again"),
            outcome => return outcome,
        }
        candidate.resign().await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

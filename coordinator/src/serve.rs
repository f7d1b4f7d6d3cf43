//! `patois coordinator`: stands for election, and drives the cluster for as long as it leads.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use patois_proto::rpc::coordinator_server::CoordinatorServer;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use crate::client::{MESSAGE_LIMIT, PING_INTERVAL, PING_TIMEOUT};
use crate::core::Planner;
use crate::metrics::{self, ClusterMetrics};
use crate::service::Service;
use crate::store::{Candidate, StoreError};
use crate::{Driver, Handle, Signals, Storage};

#[derive(Clone, Debug)]
pub struct Options {
    /// URLs of etcd's members.
    pub etcd: Vec<String>,
    /// For gRPC; loopback only.
    pub listen: SocketAddr,
    /// For `/metrics`.
    pub http: Option<SocketAddr>,
    /// The storage folder, which every worker must see at the same path.
    pub root: PathBuf,
}

/// Runs until Ctrl-C, SIGTERM or SIGUSR1, and logs to standard error.
pub async fn serve(options: Options) -> Result<()> {
    let Options { etcd, listen, http, root } = options;
    ensure!(
        listen.ip().is_loopback(),
        "--listen {listen} is not a loopback address. The coordinator has no TLS or authentication, so anyone who \
         reached it could run jobs and download models. Listen on 127.0.0.1, and reach it from other machines through \
         a tunnel: ssh -N -L {port}:127.0.0.1:{port} HOST",
        port = listen.port()
    );
    let mut signals = Signals::new()?;
    let storage = Storage::cluster(&root)?;
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("cannot listen on {listen}; choose another address with --listen"))?;
    let metrics = ClusterMetrics::new()?;
    if let Some(address) = http {
        metrics::expose(address, metrics.registry.clone()).await?;
    }
    let candidate = Candidate::connect(&etcd, &listener.local_addr()?.to_string()).await?;
    eprintln!("listening on http://{}, with storage in {}", listener.local_addr()?, storage.root().display());

    let (leader, current) = watch::channel(None);
    let service = CoordinatorServer::new(Service::new(current, storage.clone()));
    let server = Server::builder()
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .add_service(service.max_decoding_message_size(MESSAGE_LIMIT))
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)));
    let outcome = tokio::select! {
        outcome = server => outcome.context("the gRPC server stopped"),
        outcome = stand(&candidate, &storage, &metrics, &leader) => outcome,
        () = signals.next() => Ok(()),
    };
    candidate.resign().await;
    outcome
}

/// Every term starts from what etcd holds, so a write that may or may not have happened needs no other care.
async fn stand(
    candidate: &Candidate,
    storage: &Storage,
    metrics: &ClusterMetrics,
    leader: &watch::Sender<Option<Handle>>,
) -> Result<()> {
    loop {
        let term = async {
            let (store, lost) = candidate.campaign().await?;
            let lead = async {
                let (driver, handle) = Driver::open(Planner::RECIPES, store, storage.clone(), metrics.clone()).await?;
                eprintln!("leading the cluster");
                leader.send_replace(Some(handle));
                metrics.leader.set(1);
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
        match outcome {
            Err(error) if error.is::<StoreError>() => eprintln!("not leading: {error}; standing for election again"),
            outcome => return outcome,
        }
        candidate.resign().await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

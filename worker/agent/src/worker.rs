//! `patois worker`: a node that serves whichever coordinator leads.

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::{Result, bail};
use patois_coordinator::client::{Rpc, Unreachable, find_leader, is_outage};
use patois_coordinator::{Coordinators, http, metrics};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tracing::{info, warn};

use crate::node::{Identity, Node};
use crate::{Devices, cache, probe};

pub const DEFAULT_ADVERTISE: &str = "127.0.0.1";
const RETRY: Duration = Duration::from_millis(300);

pub struct Options {
    /// They need not be up yet.
    pub coordinators: Coordinators,
    pub devices: Devices,
    /// For `/metrics` and probes.
    pub http: Option<SocketAddr>,
    /// The address on which this node's trainers listen for the others in their gang.
    pub advertise: String,
    pub name: Option<String>,
    pub cache: cache::Settings,
}

/// Runs until Ctrl-C, SIGTERM or SIGUSR1. A gang that runs here saves a checkpoint first.
pub async fn work(Options { coordinators, devices, http, advertise, name, cache }: Options) -> Result<()> {
    let devices = devices.resolve(1).await?;
    let (probe, listener) = (probe::listen(&advertise).await?, http.map(http::listen).transpose()?);
    let mut metrics = listener.as_ref().map(TcpListener::local_addr).transpose()?;
    if let Some(address) = metrics.as_mut().filter(|address| address.ip().is_unspecified()) {
        address.set_ip(probe.parse::<SocketAddr>()?.ip());
    }
    let own = Identity { name, advertise, probe, metrics: metrics.as_ref().map(SocketAddr::to_string) };
    let mut node = Node::start(&devices, own, Some(cache), true)?;
    let serve = async {
        if let Some(listener) = listener {
            let connected = node.connected();
            let ready = http::probe(move || connected.get() > 0, "it has no coordinator");
            http::serve(listener, metrics::routes(node.registry()).route("/readyz", ready), None).await?;
        }
        serve(&mut node, &coordinators).await
    };
    let outcome = serve.await;
    node.close().await;
    outcome
}

async fn serve(node: &mut Node, coordinators: &Coordinators) -> Result<()> {
    while let Some(leader) = node.alone(await_leader(coordinators)).await {
        let (reports, outgoing) = mpsc::unbounded_channel();
        let _ = reports.send(node.join());
        let opened = leader?.work(UnboundedReceiverStream::new(outgoing)).await;
        if let Some(refusal) = opened.as_ref().err().filter(|error| !is_outage(error)) {
            bail!("the coordinator refuses: {}", refusal.message());
        }
        if let Ok(orders) = opened {
            info!("joined the cluster as {node}");
            node.session(orders.into_inner().map_while(Result::ok), reports).await;
            if !node.is_leaving() {
                warn!("lost the coordinator; the work in hand goes on");
            }
        }
        node.alone(sleep(RETRY)).await;
    }
    Ok(())
}

async fn await_leader(coordinators: &Coordinators) -> Result<Rpc> {
    let mut complained = false;
    loop {
        match find_leader(coordinators).await {
            Ok(leader) => return Ok(leader),
            Err(error @ Unreachable::Refused(_)) => return Err(error.into()),
            Err(error) if !std::mem::replace(&mut complained, true) => warn!("{error}; trying again"),
            Err(_) => {}
        }
        sleep(RETRY).await;
    }
}

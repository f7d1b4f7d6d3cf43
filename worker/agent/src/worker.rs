//! `patois worker`: a node that serves whichever coordinator leads.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use patois_coordinator::client::{Rpc, Unreachable, find_leader};
use patois_coordinator::metrics;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::node::Node;
use crate::{Devices, probe};

pub const DEFAULT_ADVERTISE: &str = "127.0.0.1";
const RETRY: Duration = Duration::from_millis(300);

#[derive(Clone, Debug)]
pub struct Options {
    /// URLs of the coordinators; they need not be up yet.
    pub coordinators: Vec<String>,
    pub devices: Devices,
    /// For `/metrics`.
    pub http: Option<SocketAddr>,
    /// The address on which this node's trainers listen for the others in their gang.
    pub advertise: String,
    pub name: Option<String>,
}

/// Runs until Ctrl-C, SIGTERM or SIGUSR1, and logs to standard error. A gang that runs here saves a checkpoint first.
pub async fn work(Options { coordinators, devices, http, advertise, name }: Options) -> Result<()> {
    let devices = devices.resolve(1).await?;
    let mut node = Node::start(&devices, name, &advertise, probe::listen(&advertise).await?, true)?;
    let serve = async {
        if let Some(address) = http {
            metrics::expose(address, node.registry()).await?;
        }
        serve(&mut node, &coordinators).await
    };
    let outcome = serve.await;
    node.close().await;
    outcome
}

async fn serve(node: &mut Node, coordinators: &[String]) -> Result<()> {
    while let Some(leader) = node.alone(await_leader(coordinators)).await {
        let (reports, outgoing) = mpsc::unbounded_channel();
        let _ = reports.send(node.join());
        if let Ok(orders) = leader?.work(UnboundedReceiverStream::new(outgoing)).await {
            eprintln!("joined the cluster as {node}");
            node.session(orders.into_inner().map_while(Result::ok), reports).await;
            if !node.is_leaving() {
                eprintln!("lost the coordinator; the work in hand goes on");
            }
        }
        node.alone(sleep(RETRY)).await;
    }
    Ok(())
}

async fn await_leader(coordinators: &[String]) -> Result<Rpc> {
    let mut complained = false;
    loop {
        match find_leader(coordinators).await {
            Ok(leader) => return Ok(leader),
            Err(error @ Unreachable::Refused(_)) => return Err(error.into()),
            Err(error) if !std::mem::replace(&mut complained, true) => eprintln!("{error}; trying again"),
            Err(_) => {}
        }
        sleep(RETRY).await;
    }
}

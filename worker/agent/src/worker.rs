//! `patois worker`: a node that serves whichever coordinator leads.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use patois_coordinator::client::{Unreachable, find_leader};
use patois_coordinator::{Signals, metrics};
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::Devices;
use crate::node::{Ending, Node};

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
}

/// Runs until Ctrl-C or SIGTERM, and logs to standard error. A gang that runs here saves a checkpoint first.
pub async fn work(options: Options) -> Result<()> {
    let devices = options.devices.resolve(1).await?;
    let mut signals = Signals::new()?;
    let mut node = Node::start(&devices, &options.advertise, true)?;
    let serve = async {
        if let Some(address) = options.http {
            metrics::expose(address, node.registry()).await?;
        }
        serve(&mut node, &options.coordinators, &mut signals).await
    };
    let outcome = serve.await;
    node.close().await;
    outcome
}

async fn serve(node: &mut Node, coordinators: &[String], signals: &mut Signals) -> Result<()> {
    let mut complained = false;
    loop {
        let (reports, outgoing) = mpsc::unbounded_channel();
        let _ = reports.send(node.join());
        let open = async {
            let orders = find_leader(coordinators).await?.work(UnboundedReceiverStream::new(outgoing)).await;
            orders.map_err(|error| Unreachable::Down(error.message().into()))
        };
        let opened = tokio::select! {
            opened = open => opened,
            () = signals.next() => return Ok(()),
        };
        match opened {
            Ok(orders) => {
                eprintln!("joined the cluster as {node}");
                complained = false;
                match node.session(orders.into_inner().map_while(Result::ok), reports, signals).await {
                    Ending::Left => return Ok(()),
                    Ending::Lost => eprintln!("lost the coordinator, and dropped its assignments"),
                }
            }
            Err(error @ Unreachable::Refused(_)) => return Err(error.into()),
            Err(error) if !std::mem::replace(&mut complained, true) => eprintln!("{error}; trying again"),
            Err(_) => {}
        }
        tokio::time::sleep(RETRY).await;
    }
}

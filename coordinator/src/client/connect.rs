//! Finding the coordinator that leads.

use std::error::Error;
use std::fmt;
use std::time::{Duration, Instant};

use futures_util::stream::{FuturesUnordered, StreamExt};
use patois_proto::VERSION;
use patois_proto::rpc::Greeting;
use patois_proto::rpc::coordinator_client::CoordinatorClient;
use tokio::time::timeout;
use tonic::Code;
use tonic::transport::{Channel, Endpoint};

/// Both ends ping, and drop a connection whose other end is silent for the time-out.
pub const PING_INTERVAL: Duration = Duration::from_secs(2);
pub const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// An assignment may list hundreds of shards.
pub const MESSAGE_LIMIT: usize = 64 << 20;
const CONNECT: Duration = Duration::from_secs(3);

pub type Rpc = CoordinatorClient<Channel>;

/// From the least to the most telling.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unreachable {
    Down(String),
    /// One answers, but has not been elected.
    Standby(String),
    /// Trying again would not help.
    Refused(String),
}

impl fmt::Display for Unreachable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Down(text) | Self::Standby(text) | Self::Refused(text)) = self;
        formatter.write_str(text)
    }
}

impl Error for Unreachable {}

/// Tries each URL once, side by side, so that a silent machine delays nobody.
pub async fn find_leader(urls: &[String]) -> Result<Rpc, Unreachable> {
    let in_time =
        async |url: &String| timeout(CONNECT, greet(url)).await.unwrap_or_else(|_| Err(down(url, "timed out")));
    let (mut greetings, mut failures) = (FuturesUnordered::from_iter(urls.iter().map(in_time)), Vec::new());
    while let Some(greeted) = greetings.next().await {
        match greeted {
            Ok(rpc) => return Ok(rpc),
            Err(failure) => failures.push(failure),
        }
    }
    let all = urls.join(", ");
    Err(match failures.into_iter().max() {
        Some(Unreachable::Standby(_)) if urls.len() > 1 => {
            Unreachable::Standby(format!("none of the coordinators at {all} leads; check that etcd is up"))
        }
        Some(Unreachable::Down(why)) if urls.len() > 1 => Unreachable::Down(format!("tried {all}; {why}")),
        failure => failure.unwrap_or_else(|| Unreachable::Refused("give --coordinator URL".into())),
    })
}

/// Keeps trying for so long while no coordinator answers, and for so long while one answers but none leads.
pub async fn await_leader(urls: &[String], outage: Duration, election: Duration) -> Result<Rpc, Unreachable> {
    let start = Instant::now();
    loop {
        match find_leader(urls).await {
            Err(Unreachable::Down(_)) if start.elapsed() < outage => {}
            Err(Unreachable::Standby(_)) if start.elapsed() < election => {}
            outcome => return outcome,
        }
        tokio::time::sleep(super::POLL).await;
    }
}

/// A status that the transport made has a source; the coordinator's own have none.
pub fn is_outage(status: &tonic::Status) -> bool {
    matches!(status.code(), Code::Unavailable | Code::Cancelled | Code::Unknown) || status.source().is_some()
}

fn down(url: &str, why: impl fmt::Display) -> Unreachable {
    Unreachable::Down(format!(
        "no coordinator answers at {url} ({why}); start `patois coordinator`, or correct --coordinator"
    ))
}

async fn greet(url: &str) -> Result<Rpc, Unreachable> {
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    let endpoint = Endpoint::from_shared(url.clone()).ok().filter(|_| url.starts_with("http://"));
    let endpoint = endpoint.ok_or_else(|| {
        Unreachable::Refused(format!("{url} is not a coordinator's URL; write it like {}", crate::DEFAULT_URL))
    })?;
    let connected = endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_TIMEOUT).connect().await;
    let channel = connected.map_err(|error| down(&url, anyhow::Error::new(error).root_cause()))?;
    let mut rpc = CoordinatorClient::new(channel).max_decoding_message_size(MESSAGE_LIMIT);
    match rpc.greet(Greeting { version: VERSION.into() }).await {
        Ok(_) => Ok(rpc),
        Err(status) if status.code() == Code::Unavailable && status.source().is_none() => Err(Unreachable::Standby(
            format!("the coordinator at {url} does not lead; name the leader too, or check that etcd is up"),
        )),
        Err(status) if status.code() == Code::FailedPrecondition => {
            Err(Unreachable::Refused(format!("the coordinator at {url} refuses: {}", status.message())))
        }
        Err(status) => Err(down(&url, status.message())),
    }
}

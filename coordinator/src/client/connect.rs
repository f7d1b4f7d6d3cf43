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
use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

use crate::credentials::{Pass, SERVER_NAME};

/// Both ends ping, and drop a connection whose other end is silent for the time-out.
pub const PING_INTERVAL: Duration = Duration::from_secs(2);
pub const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// An assignment may list hundreds of shards.
pub const MESSAGE_LIMIT: usize = 64 << 20;
const CONNECT: Duration = Duration::from_secs(3);

pub type Rpc = CoordinatorClient<InterceptedService<Channel, Bearer>>;

/// Where a cluster's coordinators are, and what to show them.
#[derive(Clone)]
pub struct Coordinators {
    /// A URL may leave out its scheme.
    pub urls: Vec<String>,
    pub pass: Option<Pass>,
}

/// Adds the token to every call.
#[derive(Clone)]
pub struct Bearer(Option<MetadataValue<Ascii>>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: tonic::Request<()>) -> tonic::Result<tonic::Request<()>> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}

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
pub async fn find_leader(Coordinators { urls, pass }: &Coordinators) -> Result<Rpc, Unreachable> {
    if urls.iter().any(|url| url.contains('@')) {
        return Err(Unreachable::Refused("--coordinator takes no password; use --credentials FILE".into()));
    }
    let in_time = async |url: &String| {
        timeout(CONNECT, greet(url, pass.as_ref())).await.unwrap_or_else(|_| Err(down(url, "timed out")))
    };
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
pub async fn await_leader(
    coordinators: &Coordinators,
    outage: Duration,
    election: Duration,
) -> Result<Rpc, Unreachable> {
    let start = Instant::now();
    loop {
        match find_leader(coordinators).await {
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

/// With a pass the connection is TLS whatever the URL says, so a token never travels in the clear.
fn endpoint(url: &str, pass: Option<&Pass>) -> Result<(Endpoint, Bearer), Unreachable> {
    let refused = |why: &str| Unreachable::Refused(format!("cannot use the coordinator {url}: {why}"));
    let (scheme, address) = url.split_once("://").unwrap_or(("http", url));
    let endpoint = Endpoint::from_shared(format!("http{}://{address}", if pass.is_some() { "s" } else { "" })).ok();
    let endpoint = endpoint.filter(|_| matches!(scheme, "http" | "https"));
    let endpoint = endpoint.ok_or_else(|| refused(&format!("write its URL like {}", crate::DEFAULT_URL)))?;
    let Some(Pass { authority, token }) = pass else {
        return if scheme == "https" {
            Err(refused("it needs --credentials FILE"))
        } else {
            Ok((endpoint, Bearer(None)))
        };
    };
    let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)).domain_name(SERVER_NAME);
    let damaged = || refused("the credentials are damaged");
    let mut header = MetadataValue::try_from(format!("Bearer {token}")).map_err(|_| damaged())?;
    header.set_sensitive(true);
    Ok((endpoint.tls_config(tls).map_err(|_| damaged())?, Bearer(Some(header))))
}

async fn greet(url: &str, pass: Option<&Pass>) -> Result<Rpc, Unreachable> {
    let (endpoint, bearer) = endpoint(url, pass)?;
    let connected = endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_TIMEOUT).connect().await;
    let channel = connected.map_err(|error| match anyhow::Error::new(error).root_cause().to_string() {
        why if why.contains("certificate") => Unreachable::Refused(format!(
            "{url} is not a coordinator of the cluster that these credentials are for ({why})"
        )),
        why if why.contains("corrupt message") => Unreachable::Refused(format!(
            "{url} does not use TLS; leave out --credentials, or give the coordinator its own"
        )),
        why => down(url, why),
    })?;
    let mut rpc = CoordinatorClient::with_interceptor(channel, bearer).max_decoding_message_size(MESSAGE_LIMIT);
    match rpc.greet(Greeting { version: VERSION.into() }).await {
        Ok(_) => Ok(rpc),
        Err(status) if status.code() == Code::Unavailable && status.source().is_none() => Err(Unreachable::Standby(
            format!("the coordinator at {url} does not lead; name the leader too, or check that etcd is up"),
        )),
        Err(status) if matches!(status.code(), Code::FailedPrecondition | Code::Unauthenticated) => {
            Err(Unreachable::Refused(format!("the coordinator at {url} refuses: {}", status.message())))
        }
        Err(_) if pass.is_none() => Err(Unreachable::Down(format!(
            "{url} broke the connection off; if that coordinator uses TLS, give --credentials FILE"
        ))),
        Err(status) if status.message().contains("HTTP status") => {
            Err(down(url, "it serves pages; is this its --http port, and not --listen?"))
        }
        Err(status) => Err(down(url, status.message())),
    }
}

//! Whether workers can reach each other on the addresses that their trainers use.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// A link counts as down only if no attempt succeeds for this long.
const PATIENCE: Duration = Duration::from_secs(8);
const ATTEMPT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(200);

/// Accepts connections in the background and closes them unread. Gives its address.
pub async fn listen(host: &str) -> Result<String> {
    let listener = TcpListener::bind((host, 0))
        .await
        .with_context(|| format!("cannot listen on {host}; give --advertise an address of this machine"))?;
    let address = listener.local_addr()?.to_string();
    tokio::spawn(async move {
        loop {
            if listener.accept().await.is_err() {
                sleep(PAUSE).await;
            }
        }
    });
    Ok(address)
}

pub async fn unreachable(addresses: Vec<String>) -> Vec<String> {
    let try_one = async |address: String| {
        let reach = async {
            while !matches!(timeout(ATTEMPT, TcpStream::connect(&address)).await, Ok(Ok(_))) {
                sleep(PAUSE).await;
            }
        };
        timeout(PATIENCE, reach).await.is_err().then_some(address)
    };
    JoinSet::from_iter(addresses.into_iter().map(try_one)).join_all().await.into_iter().flatten().collect()
}

//! Requests that outlast the death, freezing or restart of one of etcd's members.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use etcd_client::{Client, ConnectOptions, Error, Txn, TxnResponse};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::store::StoreError;

/// The next member is asked after this long without an answer, or after this long a pause if there was an error.
const SILENCE: Duration = Duration::from_millis(400);
const PAUSE: Duration = Duration::from_millis(100);
const CONNECT: Duration = Duration::from_secs(3);
/// Ends a connection whose other end has vanished. etcd refuses pings that are under 5 s apart.
const PING: Duration = Duration::from_secs(6);

/// A client for each member: one that balanced over them would keep choosing a frozen one.
#[derive(Clone)]
pub struct Members {
    clients: Arc<[Client]>,
    last_to_answer: Arc<AtomicUsize>,
}

impl Members {
    /// Checks the URLs, and sends nothing yet.
    pub async fn new(urls: &[String]) -> Result<Self, StoreError> {
        if urls.is_empty() {
            return Err(StoreError("no URL is given".into()));
        }
        let options = ConnectOptions::new()
            .with_connect_timeout(CONNECT)
            .with_keep_alive(PING, CONNECT)
            .with_keep_alive_while_idle(false)
            .with_require_leader(true);
        let mut clients = Vec::new();
        for url in urls {
            clients.push(Client::connect([url], Some(options.clone())).await.map_err(failure)?);
        }
        Ok(Self { clients: clients.into(), last_to_answer: Arc::default() })
    }

    /// The first success of `request`, which is sent to one member after another, so it must be safe to repeat.
    /// Earlier attempts stay open meanwhile, since etcd may only be slow.
    pub async fn ask<T, F>(&self, deadline: Instant, request: impl Fn(Client) -> F) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let (mut member, mut due) = (self.last_to_answer.load(Ordering::Relaxed), Instant::now());
        let mut attempts = JoinSet::new();
        let mut reason = StoreError("etcd did not answer in time".into());
        while Instant::now() < deadline {
            if Instant::now() >= due {
                let attempt = request(self.clients[member].clone());
                attempts.spawn(async move { (member, attempt.await) });
                (member, due) = ((member + 1) % self.clients.len(), Instant::now() + SILENCE);
            }
            tokio::select! {
                Some(Ok((member, answer))) = attempts.join_next() => match answer {
                    Ok(answer) => {
                        self.last_to_answer.store(member, Ordering::Relaxed);
                        return Ok(answer);
                    }
                    Err(error) => (reason, due) = (failure(error), due.min(Instant::now() + PAUSE)),
                },
                () = sleep_until(due.min(deadline)) => {}
            }
        }
        Err(reason)
    }

    pub async fn transact(&self, deadline: Instant, transaction: Txn) -> Result<TxnResponse, StoreError> {
        let request = |mut client: Client| {
            let transaction = transaction.clone();
            async move { client.txn(transaction).await }
        };
        self.ask(deadline, request).await
    }
}

fn failure(error: Error) -> StoreError {
    match error {
        Error::GRpcStatus(status) => StoreError(format!("etcd: {}", status.message())),
        error => StoreError(format!("etcd: {error}")),
    }
}

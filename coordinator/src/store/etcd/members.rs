//! Requests that outlast the death, freezing or restart of one of etcd's members.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use etcd_client::{Certificate, Client, ConnectOptions, Error, Identity, TlsOptions, Txn, TxnResponse};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep_until};

use crate::store::StoreError;

/// The next member is asked after this long without an answer, or after this long a pause if there was an error.
const SILENCE: Duration = Duration::from_millis(400);
const PAUSE: Duration = Duration::from_millis(100);
const CONNECT: Duration = Duration::from_secs(3);
/// Ends a connection whose other end has vanished. etcd refuses pings that are under 5 s apart.
const PING: Duration = Duration::from_secs(6);

/// Where etcd is, and what to show it. Keys and certificates are in PEM.
#[derive(Clone, Default)]
pub struct EtcdAccess {
    pub urls: Vec<String>,
    pub authority: Option<Vec<u8>>,
    /// A certificate and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
    /// A user and a password.
    pub login: Option<(String, String)>,
}

/// A client for each member: one that balanced over them would keep choosing a frozen one.
#[derive(Clone)]
pub struct Members {
    /// Each is made when it is first needed, since logging in takes a member that answers.
    clients: Arc<[(String, OnceCell<Client>)]>,
    options: Arc<ConnectOptions>,
    last_to_answer: Arc<AtomicUsize>,
}

impl Members {
    /// Checks the URLs, and sends nothing yet.
    pub async fn new(EtcdAccess { urls, authority, identity, login }: EtcdAccess) -> Result<Self, StoreError> {
        if urls.is_empty() {
            return Err(StoreError("no URL is given".into()));
        }
        let mut options = ConnectOptions::new()
            .with_connect_timeout(CONNECT)
            .with_keep_alive(PING, CONNECT)
            .with_keep_alive_while_idle(false)
            .with_require_leader(true);
        if let Some(authority) = authority {
            let mut tls = TlsOptions::new().ca_certificate(Certificate::from_pem(authority));
            if let Some((certificate, key)) = identity {
                tls = tls.identity(Identity::from_pem(certificate, key));
            }
            options = options.with_tls(tls);
        } else if urls.iter().any(|url| url.starts_with("https://")) {
            return Err(StoreError("an https URL needs --etcd-ca".into()));
        }
        for url in &urls {
            Client::connect([url], Some(options.clone())).await.map_err(failure)?;
        }
        if let Some((user, password)) = login {
            options = options.with_user(user, password).with_auto_token_refresh(true);
        }
        let clients = urls.into_iter().map(|url| (url, OnceCell::new())).collect();
        Ok(Self { clients, options: options.into(), last_to_answer: Arc::default() })
    }

    async fn client(&self, member: usize) -> Result<Client, Error> {
        let (url, client) = &self.clients[member];
        client.get_or_try_init(|| Client::connect([url.clone()], Some((*self.options).clone()))).await.cloned()
    }

    /// The first success of `request`, which is sent to one member after another, so it must be safe to repeat.
    /// Earlier attempts stay open meanwhile, since etcd may only be slow.
    pub async fn ask<T, F>(&self, deadline: Instant, request: impl Fn(Client) -> F + Sync) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let (mut member, mut due) = (self.last_to_answer.load(Ordering::Relaxed), Instant::now());
        let mut attempts = FuturesUnordered::new();
        let mut reason = StoreError("etcd did not answer in time".into());
        while Instant::now() < deadline {
            if Instant::now() >= due {
                let request = &request;
                attempts.push(async move { (member, async { request(self.client(member).await?).await }.await) });
                (member, due) = ((member + 1) % self.clients.len(), Instant::now() + SILENCE);
            }
            tokio::select! {
                Some((member, answer)) = attempts.next() => match answer {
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

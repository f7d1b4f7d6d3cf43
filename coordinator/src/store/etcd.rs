//! The cluster's store. Only winning the election gives one, and each write checks that the win still stands.

use std::pin::Pin;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use etcd_client::{Client, Compare, CompareOp, ConnectOptions, GetOptions, KvClient, LeaderKey, Txn, TxnOp};
use tokio::time::{Instant, sleep, timeout};

use super::{Store, StoreError, check_size};

const STATE: &str = "/patois/state/";
const ELECTION: &str = "/patois/leader";
/// A dead leader is replaced after this long.
const LEASE: Duration = Duration::from_secs(5);
const RENEWAL: Duration = Duration::from_secs(1);
const REQUEST: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(200);

/// Renews the lease while it is polled, and ends with the reason when the lease is lost.
pub type Lease = Pin<Box<dyn Future<Output = StoreError> + Send>>;

pub struct Candidate {
    client: Client,
    name: String,
    /// 0 for none.
    lease: AtomicI64,
}

pub struct Etcd {
    kv: KvClient,
    leader: LeaderKey,
}

async fn call<T>(request: impl Future<Output = Result<T, etcd_client::Error>>) -> Result<T, StoreError> {
    let answer = timeout(REQUEST, request).await;
    answer.map_err(|_| StoreError(format!("etcd did not answer in {} s", REQUEST.as_secs())))?.map_err(failure)
}

fn failure(error: etcd_client::Error) -> StoreError {
    match error {
        etcd_client::Error::GRpcStatus(status) => StoreError(format!("etcd: {}", status.message())),
        error => StoreError(format!("etcd: {error}")),
    }
}

impl Candidate {
    /// Gives an etcd that is starting a few seconds. `name` is what the leader's key will hold.
    pub async fn connect(urls: &[String], name: &str) -> Result<Self, StoreError> {
        let advise = |error| {
            StoreError(format!("cannot use etcd at {} ({error}); start it, or correct --etcd", urls.join(", ")))
        };
        let options = ConnectOptions::new().with_connect_timeout(REQUEST);
        let mut client = call(Client::connect(urls, Some(options))).await.map_err(advise)?;
        let start = Instant::now();
        while let Err(error) = call(client.get(ELECTION, None)).await {
            if start.elapsed() > 2 * REQUEST {
                return Err(advise(error));
            }
            sleep(RETRY).await;
        }
        Ok(Self { client, name: name.into(), lease: AtomicI64::new(0) })
    }

    /// Waits until this candidate leads.
    pub async fn campaign(&self) -> Result<(Etcd, Lease), StoreError> {
        let mut client = self.client.clone();
        let id = call(client.lease_grant(LEASE.as_secs() as i64, None)).await?.id();
        self.lease.store(id, Ordering::Relaxed);
        let mut lease: Lease = Box::pin(renew(client.clone(), id));
        let mut won = tokio::select! {
            won = client.campaign(ELECTION, self.name.as_str(), id) => won.map_err(failure)?,
            error = &mut lease => return Err(error),
        };
        let leader = won.take_leader().ok_or_else(|| StoreError("etcd named no leader".into()))?;
        Ok((Etcd { kv: client.kv_client().max_decoding_message_size(usize::MAX), leader }, lease))
    }

    /// Lets a standby take over at once. If etcd cannot be told, the lease runs out by itself.
    pub async fn resign(&self) {
        let id = self.lease.swap(0, Ordering::Relaxed);
        if id != 0 {
            let _ = call(self.client.clone().lease_revoke(id)).await;
        }
    }
}

/// Each renewal opens a new stream, because the client checks only a stream's first reply for expiry.
async fn renew(mut client: Client, id: i64) -> StoreError {
    let mut renewed = Instant::now();
    loop {
        let asked = Instant::now();
        match call(client.lease_keep_alive(id)).await {
            Ok(_) => renewed = asked,
            Err(error) if renewed.elapsed() >= LEASE => return StoreError(format!("the lease ran out ({error})")),
            Err(_) => {}
        }
        sleep(RENEWAL).await;
    }
}

impl Etcd {
    async fn fenced(&mut self, write: TxnOp) -> Result<(), StoreError> {
        let leading = Compare::create_revision(self.leader.key(), CompareOp::Equal, self.leader.rev());
        let answer = call(self.kv.txn(Txn::new().when([leading]).and_then([write]))).await?;
        answer.succeeded().then_some(()).ok_or_else(|| StoreError("this coordinator is no longer the leader".into()))
    }
}

impl Store for Etcd {
    async fn get(&mut self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let found = call(self.kv.get(format!("{STATE}{key}"), None)).await?;
        Ok(found.kvs().first().map(|entry| entry.value().to_vec()))
    }

    async fn list(&mut self, kind: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let found = call(self.kv.get(format!("{STATE}{kind}"), Some(GetOptions::new().with_prefix()))).await?;
        let key = |key: &[u8]| String::from_utf8_lossy(&key[STATE.len()..]).into_owned();
        Ok(found.kvs().iter().map(|entry| (key(entry.key()), entry.value().to_vec())).collect())
    }

    async fn put(&mut self, key: &str, value: Vec<u8>) -> Result<(), StoreError> {
        check_size(key, &value)?;
        self.fenced(TxnOp::put(format!("{STATE}{key}"), value, None)).await
    }

    async fn delete(&mut self, key: &str) -> Result<(), StoreError> {
        self.fenced(TxnOp::delete(format!("{STATE}{key}"), None)).await
    }
}

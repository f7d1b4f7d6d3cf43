//! etcd's recipe for elections: each candidate has a key on a lease, and the oldest key leads.
//!
//! Candidates poll, so no watch has to survive a restart or compaction. etcd's own `Campaign` call cannot be
//! repeated on another member, because it deletes the key when an attempt is given up.

use std::pin::Pin;
use std::sync::Mutex;
use std::time::Duration;

use etcd_client::{Compare, CompareOp, Error, GetOptions, PutOptions, ResponseHeader, Txn, TxnOp};
use tokio::time::{Instant, sleep_until};

use super::members::{EtcdAccess, Members};
use super::{Etcd, LEASE};
use crate::store::StoreError;

const ELECTION: &str = "/patois/leader/";
const RENEWAL: Duration = Duration::from_millis(250);
const START: Duration = Duration::from_secs(10);
const RESIGNATION: Duration = Duration::from_secs(2);

/// Renews the lease while it is polled, and ends with the reason when the lease is lost.
pub type Lease = Pin<Box<dyn Future<Output = StoreError> + Send>>;

pub struct Candidate {
    members: Members,
    name: String,
    /// The key of the last campaign, until it is known to be gone.
    key: Mutex<Option<String>>,
}

impl Candidate {
    /// Gives an etcd that is starting a few seconds. `name` is what the leader's key will hold.
    pub async fn connect(access: &EtcdAccess, name: &str) -> Result<Self, StoreError> {
        let urls = &access.urls;
        if urls.iter().any(|url| url.contains('@')) {
            return Err(StoreError("--etcd takes no password; use --etcd-user and PATOIS_ETCD_PASSWORD".into()));
        }
        let advise = |error| {
            StoreError(format!(
                "cannot use etcd at {} ({error}); start it, or correct --etcd and the flags that go with it",
                urls.join(", ")
            ))
        };
        let members = Members::new(access.clone()).await.map_err(advise)?;
        let candidate = Self { members, name: name.into(), key: Mutex::default() };
        candidate.ping(START).await.map_err(advise)?;
        Ok(candidate)
    }

    pub async fn ping(&self, patience: Duration) -> Result<(), StoreError> {
        let read = |mut client: etcd_client::Client| async move { client.get(ELECTION, None).await };
        self.members.ask(Instant::now() + patience, read).await.map(drop)
    }

    /// Waits until this candidate leads. Fails if etcd is away for as long as a lease lasts; then campaign again.
    pub async fn campaign(&self) -> Result<(Etcd, Lease), StoreError> {
        // An etcd that comes back renews every lease, so the last key would stand in this one's way.
        self.withdraw(LEASE).await?;
        let grant = Grant::new(&self.members, Instant::now() + LEASE).await?;
        let key = format!("{ELECTION}{:x}", grant.id);
        *self.key.lock().expect("no holder panics") = Some(key.clone());
        let mut standing = Standing { members: self.members.clone(), key, name: self.name.clone(), grant };
        standing.put_key(standing.grant.id, Compare::create_revision(&*standing.key, CompareOp::Equal, 0)).await?;
        let created = loop {
            match standing.leads().await? {
                Some(created) => break created,
                None => standing.renew().await?,
            }
        };
        let store = Etcd::open(self.members.clone(), &standing.key, created, standing.grant.end()).await?;
        Ok((store, Box::pin(standing.hold())))
    }

    /// Lets a standby take over at once. If etcd cannot be told, the lease runs out by itself.
    pub async fn resign(&self) {
        let _ = self.withdraw(RESIGNATION).await;
    }

    async fn withdraw(&self, patience: Duration) -> Result<(), StoreError> {
        let Some(key) = self.key.lock().expect("no holder panics").clone() else { return Ok(()) };
        self.members.transact(Instant::now() + patience, Txn::new().and_then([TxnOp::delete(key, None)])).await?;
        *self.key.lock().expect("no holder panics") = None;
        Ok(())
    }
}

/// A lease of etcd's.
struct Grant {
    id: i64,
    /// That of etcd's own leader when it was granted.
    raft_term: u64,
    /// When the last request that granted or renewed it was sent.
    renewed: Instant,
}

impl Grant {
    async fn new(members: &Members, deadline: Instant) -> Result<Self, StoreError> {
        let grant = members.ask(deadline, |mut client| async move {
            let renewed = Instant::now();
            let lease = client.lease_grant(LEASE.as_secs() as i64, None).await?;
            Ok(Self { id: lease.id(), raft_term: lease.header().map_or(0, ResponseHeader::raft_term), renewed })
        });
        grant.await
    }

    fn end(&self) -> Instant {
        self.renewed + LEASE
    }
}

/// A place in the election. No request outlasts its lease, so a process that was frozen learns of the loss at once.
struct Standing {
    members: Members,
    key: String,
    name: String,
    grant: Grant,
}

impl Standing {
    async fn put_key(&self, lease: i64, condition: Compare) -> Result<(), StoreError> {
        let put = TxnOp::put(&*self.key, &*self.name, Some(PutOptions::new().with_lease(lease)));
        self.members.transact(self.grant.end(), Txn::new().when([condition]).and_then([put])).await.map_err(lost)?;
        Ok(())
    }

    /// The revision that created the key, if it is the oldest.
    async fn leads(&mut self) -> Result<Option<i64>, StoreError> {
        let list = |mut client: etcd_client::Client| async move {
            client.get(ELECTION, Some(GetOptions::new().with_prefix())).await
        };
        let found = self.members.ask(self.grant.end(), list).await.map_err(lost)?;
        let own = found.kvs().iter().find(|entry| entry.key() == self.key.as_bytes());
        let created = own.ok_or_else(|| lost("its key is gone"))?.create_revision();
        if found.header().is_some_and(|header| header.raft_term() > self.grant.raft_term) {
            self.change_lease().await?;
        }
        Ok(found.kvs().iter().all(|other| other.create_revision() >= created).then_some(created))
    }

    /// A leader of etcd that was frozen and replaced revokes, as it wakes, the leases that it knew: it saw none of
    /// them renewed. So the key moves to a new lease whenever etcd has had an election.
    async fn change_lease(&mut self) -> Result<(), StoreError> {
        let grant = Grant::new(&self.members, self.grant.end()).await.map_err(lost)?;
        self.put_key(grant.id, Compare::lease(&*self.key, CompareOp::Equal, self.grant.id)).await?;
        self.grant = grant;
        Ok(())
    }

    /// Each renewal opens a new stream, because the client checks only a stream's first reply for expiry.
    async fn renew(&mut self) -> Result<(), StoreError> {
        sleep_until(self.grant.renewed + RENEWAL).await;
        let id = self.grant.id;
        let renewal = self.members.ask(self.grant.end(), |mut client| async move {
            let sent = Instant::now();
            match client.lease_keep_alive(id).await {
                Ok(_) => Ok(Some(sent)),
                Err(Error::LeaseKeepAliveError(_)) => Ok(None),
                Err(error) => Err(error),
            }
        });
        self.grant.renewed = renewal.await.map_err(lost)?.ok_or_else(|| lost("etcd no longer has it"))?;
        Ok(())
    }

    async fn hold(mut self) -> StoreError {
        loop {
            if let Err(error) = async {
                self.renew().await?;
                self.leads().await
            }
            .await
            {
                return error;
            }
        }
    }
}

fn lost(reason: impl std::fmt::Display) -> StoreError {
    StoreError(format!("the lease ran out ({reason})"))
}

//! The cluster's store. Only winning the election gives one, and each write checks that the win still stands.

mod election;
mod members;

use std::time::Duration;

use etcd_client::{Compare, CompareOp, Error, GetOptions, GetResponse, ResponseHeader, Txn, TxnOp, TxnOpResponse};
use tokio::time::Instant;
use tonic::Code;

use super::{Store, StoreError, check_size};
pub use election::Candidate;
pub use members::EtcdAccess;
use members::Members;

const STATE: &str = "/patois/state/";
/// Holds the number of the last write. One that etcd takes up late, after a later one, is refused by it.
const SEQUENCE: &str = "/patois/sequence";
/// A dead leader is replaced after this long, and a request is given up.
const LEASE: Duration = Duration::from_secs(5);
const PAGE: i64 = 500;
/// etcd keeps every old value until it is told not to. It is, after this many bytes, or 1,024 writes at most.
const HISTORY_BYTES: usize = 4 << 20;
const LEAST_WRITE_BYTES: usize = 4 << 10;

pub struct Etcd {
    members: Members,
    leading: Compare,
    /// The revision that created the leader's key, which is higher for each leader.
    term: i64,
    writes: u64,
    history_bytes: usize,
}

impl Etcd {
    async fn open(members: Members, key: &str, term: i64, deadline: Instant) -> Result<Self, StoreError> {
        let missing = Compare::version(SEQUENCE, CompareOp::Equal, 0);
        members.transact(deadline, Txn::new().when([missing]).and_then([TxnOp::put(SEQUENCE, "0", None)])).await?;
        let leading = Compare::create_revision(key, CompareOp::Equal, term);
        // The first write compacts, or short terms would never do so.
        Ok(Self { members, leading, term, writes: 0, history_bytes: HISTORY_BYTES })
    }

    async fn read(&self, key: &[u8], options: GetOptions) -> Result<GetResponse, StoreError> {
        let found = self.members.ask(Instant::now() + LEASE, |client| {
            let (key, options) = (key.to_vec(), options.clone());
            async move { client.kv_client().max_decoding_message_size(usize::MAX).get(key, Some(options)).await }
        });
        found.await
    }

    async fn write(&mut self, write: TxnOp, bytes: usize) -> Result<(), StoreError> {
        self.writes += 1;
        // etcd compares values as bytes.
        let number = format!("{:020}.{:020}", self.term, self.writes);
        let fenced = Txn::new()
            .when([self.leading.clone(), Compare::value(SEQUENCE, CompareOp::Less, &*number)])
            .and_then([write, TxnOp::put(SEQUENCE, &*number, None)])
            .or_else([TxnOp::get(SEQUENCE, None)]);
        let answer = self.members.transact(Instant::now() + LEASE, fenced).await?;
        let done_by_an_earlier_attempt = || match &answer.op_responses()[..] {
            [TxnOpResponse::Get(last)] => last.kvs().iter().any(|last| last.value() == number.as_bytes()),
            _ => false,
        };
        if !answer.succeeded() && !done_by_an_earlier_attempt() {
            return Err(StoreError("this coordinator is no longer the leader".into()));
        }
        self.history_bytes += bytes.max(LEAST_WRITE_BYTES);
        if self.history_bytes >= HISTORY_BYTES {
            self.history_bytes = 0;
            tokio::spawn(compact(self.members.clone(), answer.header().map_or(0, ResponseHeader::revision)));
        }
        Ok(())
    }
}

/// If this fails, the next one makes up for it.
async fn compact(members: Members, revision: i64) {
    let compaction = members.ask(Instant::now() + LEASE, |mut client| async move {
        match client.compact(revision, None).await {
            // It is compacted that far already.
            Err(Error::GRpcStatus(status)) if status.code() == Code::OutOfRange => Ok(()),
            answer => answer.map(drop),
        }
    });
    let _ = compaction.await;
}

impl Store for Etcd {
    async fn get(&mut self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let found = self.read(format!("{STATE}{key}").as_bytes(), GetOptions::new()).await?;
        Ok(found.kvs().first().map(|entry| entry.value().to_vec()))
    }

    /// The pages agree with each other, because no one else writes.
    async fn list(&mut self, kind: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let mut from = format!("{STATE}{kind}").into_bytes();
        // No UTF-8 text holds this byte.
        let page = GetOptions::new().with_range([&from[..], &[0xff]].concat()).with_limit(PAGE);
        let mut entries = Vec::new();
        loop {
            let mut found = self.read(&from, page.clone()).await?;
            for (key, value) in found.take_kvs().into_iter().map(|entry| entry.into_key_value()) {
                entries.push((String::from_utf8_lossy(&key[STATE.len()..]).into_owned(), value));
                from = key;
            }
            if !found.more() {
                return Ok(entries);
            }
            from.push(0);
        }
    }

    async fn put(&mut self, key: &str, value: Vec<u8>) -> Result<(), StoreError> {
        check_size(key, &value)?;
        let bytes = value.len();
        self.write(TxnOp::put(format!("{STATE}{key}"), value, None), bytes).await
    }

    async fn delete(&mut self, key: &str) -> Result<(), StoreError> {
        self.write(TxnOp::delete(format!("{STATE}{key}"), None), 0).await
    }
}

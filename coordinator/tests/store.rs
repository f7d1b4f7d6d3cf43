//! One suite for both stores, and each one's way of keeping to one writer.

mod etcd_server;

use std::time::Duration;

use etcd_server::EtcdServer;
use patois_coordinator::store::{Candidate, Embedded, Store, VALUE_LIMIT};

/// `reopen` gives up the store and takes it anew, as a coordinator that restarts does.
async fn conforms<S: Store>(mut store: S, reopen: impl AsyncFnOnce(S) -> S) {
    assert_eq!(store.get("jobs/a").await.unwrap(), None);
    assert_eq!(store.list("jobs/").await.unwrap(), []);
    store.delete("jobs/a").await.unwrap();
    for (key, value) in [("jobs/c", "3"), ("jobs/a", "0"), ("jobs/a", "1"), ("jobs/ab", ""), ("jobs2/a", "x")] {
        store.put(key, value.into()).await.unwrap();
    }
    store.put("jobs/b", vec![2]).await.unwrap();
    store.delete("jobs/b").await.unwrap();
    // Together they pass gRPC's default limit for a reply.
    let largest = Vec::from_iter((0..VALUE_LIMIT).map(|index| index as u8));
    for index in 0..5 {
        store.put(&format!("large/{index}"), largest.clone()).await.unwrap();
    }
    let error = store.put("jobs/a", vec![0; VALUE_LIMIT + 1]).await.unwrap_err();
    assert!(error.to_string().contains("jobs/a"), "{error}");

    let mut store = reopen(store).await;
    let jobs = [("jobs/a", "1"), ("jobs/ab", ""), ("jobs/c", "3")].map(|(key, value)| (key.into(), value.into()));
    assert_eq!(store.list("jobs/").await.unwrap(), jobs);
    assert_eq!(store.get("jobs/a").await.unwrap(), Some("1".into()));
    assert_eq!(store.get("jobs/b").await.unwrap(), None);
    assert_eq!(store.list("large/").await.unwrap().iter().filter(|(_, value)| *value == largest).count(), 5);
}

async fn candidate(etcd: &EtcdServer, name: &str) -> Candidate {
    Candidate::connect(std::slice::from_ref(&etcd.url), name).await.unwrap()
}

#[tokio::test]
async fn the_embedded_store_conforms_and_has_one_owner() {
    let folder = tempfile::tempdir().unwrap();
    let reopen = async |store| {
        assert!(Embedded::open(folder.path()).is_err_and(|error| error.to_string().contains("another")));
        drop(store);
        // A process that another test is starting holds a copy of the lock until it calls exec.
        loop {
            match Embedded::open(folder.path()) {
                Ok(store) => return store,
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    let suite = conforms(Embedded::open(folder.path()).unwrap(), reopen);
    tokio::time::timeout(Duration::from_secs(300), suite).await.unwrap();
}

#[tokio::test]
async fn etcd_conforms() {
    let etcd = EtcdServer::start();
    let candidate = candidate(&etcd, "only").await;
    let elect = async || {
        let (store, lease) = candidate.campaign().await.unwrap();
        tokio::spawn(lease);
        store
    };
    let reopen = async |_| {
        candidate.resign().await;
        elect().await
    };
    conforms(elect().await, reopen).await;
}

#[tokio::test]
async fn a_leader_whose_lease_ran_out_is_replaced_and_can_write_nothing() {
    let etcd = EtcdServer::start();
    let (first, second) = (candidate(&etcd, "first").await, candidate(&etcd, "second").await);
    // Nothing polls this lease, as if its process were frozen.
    let (mut old, frozen) = first.campaign().await.unwrap();
    old.put("jobs/a", "old".into()).await.unwrap();
    let (mut new, lease) = second.campaign().await.unwrap();
    tokio::spawn(lease);
    for refused in [old.put("jobs/a", "late".into()).await, old.delete("jobs/a").await] {
        assert!(refused.unwrap_err().to_string().contains("no longer the leader"));
    }
    assert!(frozen.await.to_string().contains("lease ran out"));
    assert_eq!(new.get("jobs/a").await.unwrap(), Some("old".into()));
    new.put("jobs/a", "new".into()).await.unwrap();
}

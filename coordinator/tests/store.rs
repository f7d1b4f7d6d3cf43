//! One suite for both stores, each one's way of keeping to one writer, and etcd's faults.

mod etcd_server;
#[path = "etcd_server/relay.rs"]
mod relay;

use std::time::Duration;

use etcd_client::{Client, GetOptions, Txn, TxnOp};
use etcd_server::EtcdServer;
use patois_coordinator::store::{Candidate, Embedded, Etcd, EtcdAccess, Store, StoreError, VALUE_LIMIT};
use relay::Relay;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

const LEASE: Duration = Duration::from_secs(5);
/// Only keeps a failing test from hanging.
const PATIENCE: Duration = Duration::from_secs(120);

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

fn at<'a>(urls: impl IntoIterator<Item = &'a String>) -> EtcdAccess {
    EtcdAccess { urls: urls.into_iter().cloned().collect(), ..EtcdAccess::default() }
}

async fn candidate(members: &[EtcdServer], name: &str) -> Candidate {
    Candidate::connect(&at(members.iter().map(|member| &member.url)), name).await.unwrap()
}

/// The task ends when the lease is lost.
async fn lead(candidate: &Candidate) -> (Etcd, JoinHandle<StoreError>) {
    let (store, lease) = timeout(PATIENCE, candidate.campaign()).await.unwrap().unwrap();
    (store, tokio::spawn(lease))
}

/// Campaigns once, behind the leader. The task ends when it has won or failed.
async fn stand_by(members: &[EtcdServer]) -> JoinHandle<Etcd> {
    let standby = candidate(members, "standby").await;
    let campaign = tokio::spawn(async move { lead(&standby).await.0 });
    let mut client = client(&members[0]).await;
    let keys = Some(GetOptions::new().with_prefix());
    until(async || client.get("/patois/leader/", keys.clone()).await.is_ok_and(|found| found.count() == 2)).await;
    campaign
}

async fn client(member: &EtcdServer) -> Client {
    Client::connect([&member.url], None).await.unwrap()
}

async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(PATIENCE, wait).await.expect("it never came about");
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
                Err(_) => sleep(Duration::from_millis(10)).await,
            }
        }
    };
    let suite = conforms(Embedded::open(folder.path()).unwrap(), reopen);
    timeout(PATIENCE, suite).await.unwrap();
}

#[tokio::test]
async fn etcd_conforms() {
    let etcd = [EtcdServer::start()];
    let candidate = candidate(&etcd, "only").await;
    let reopen = async |_| {
        candidate.resign().await;
        lead(&candidate).await.0
    };
    conforms(lead(&candidate).await.0, reopen).await;
}

#[tokio::test]
async fn an_etcd_that_is_down_is_named_with_the_cure() {
    let mut etcd = EtcdServer::start();
    etcd.kill();
    for url in [etcd.url.clone(), "not a URL".into()] {
        let error = Candidate::connect(&at([&url]), "only").await.err().unwrap().to_string();
        assert!(error.contains(&url) && error.contains("start it, or correct --etcd"), "{error}");
    }
}

#[tokio::test]
async fn a_leader_whose_lease_ran_out_is_replaced_and_can_write_nothing() {
    let etcd = [EtcdServer::start()];
    let (first, second) = (candidate(&etcd, "first").await, candidate(&etcd, "second").await);
    // Nothing polls this lease, as if its process were frozen.
    let (mut old, frozen) = first.campaign().await.unwrap();
    old.put("jobs/a", "old".into()).await.unwrap();
    let (mut new, _) = lead(&second).await;
    let woken = timeout(Duration::ZERO, frozen).await.expect("it waits for etcd to tell it");
    assert!(woken.to_string().contains("lease ran out"), "{woken}");
    for refused in [old.put("jobs/a", "late".into()).await, old.delete("jobs/a").await] {
        assert!(refused.unwrap_err().to_string().contains("no longer the leader"));
    }
    assert_eq!(new.get("jobs/a").await.unwrap(), Some("old".into()));
    new.put("jobs/a", "new".into()).await.unwrap();
}

async fn etcds_own_leader(members: &[EtcdServer]) -> usize {
    let mut leader = None;
    until(async || {
        for (index, member) in members.iter().enumerate() {
            let status = client(member).await.status().await;
            if status.is_ok_and(|status| status.header().unwrap().member_id() == status.leader()) {
                leader = Some(index);
            }
        }
        leader.is_some()
    })
    .await;
    leader.unwrap()
}

async fn work_for(time: Duration, store: &mut Etcd) {
    let end = std::time::Instant::now() + time;
    for number in (0u32..).take_while(|&number| number == 0 || std::time::Instant::now() < end) {
        let value = number.to_le_bytes().to_vec();
        store.put("jobs/a", value.clone()).await.unwrap();
        assert_eq!(store.list("jobs/").await.unwrap(), [("jobs/a".into(), value)]);
        sleep(Duration::from_millis(50)).await;
    }
}

/// The fault outlasts the lease, and strikes the member that both candidates were talking to.
async fn leader_and_standby_outlast(strikes_etcds_leader: bool, fault: fn(&mut EtcdServer), cure: fn(&mut EtcdServer)) {
    let mut members = EtcdServer::cluster();
    let victim = (etcds_own_leader(&members).await + usize::from(!strikes_etcds_leader)) % 3;
    members.swap(0, victim);
    let leader = candidate(&members, "leader").await;
    let (mut store, lease) = lead(&leader).await;
    let standby = stand_by(&members).await;

    fault(&mut members[0]);
    work_for(LEASE + Duration::from_secs(1), &mut store).await;
    cure(&mut members[0]);
    work_for(Duration::from_secs(2), &mut store).await;
    assert!(!lease.is_finished() && !standby.is_finished());

    leader.resign().await;
    work_for(Duration::ZERO, &mut standby.await.unwrap()).await;
    assert!(timeout(PATIENCE, lease).await.unwrap().unwrap().to_string().contains("lease ran out"));
}

#[tokio::test]
async fn no_one_is_deposed_when_etcds_leader_dies() {
    leader_and_standby_outlast(true, EtcdServer::kill, EtcdServer::restart).await;
}

#[tokio::test]
async fn no_one_is_deposed_when_etcds_leader_freezes_and_wakes() {
    leader_and_standby_outlast(true, |member| member.freeze(), |member| member.thaw()).await;
}

#[tokio::test]
async fn no_one_is_deposed_when_another_member_freezes_and_restarts() {
    leader_and_standby_outlast(false, |member| member.freeze(), EtcdServer::restart).await;
}

#[tokio::test]
async fn a_campaign_outlasts_compaction_and_a_restart_of_all_of_etcd() {
    let mut etcd = [EtcdServer::start()];
    let leader = candidate(&etcd, "leader").await;
    let (mut store, lease) = lead(&leader).await;
    let standby = stand_by(&etcd).await;
    let mut client = client(&etcd[0]).await;
    let written = client.put("other", "", None).await.unwrap();
    client.compact(written.header().unwrap().revision(), None).await.unwrap();
    etcd[0].restart();
    work_for(Duration::from_secs(1), &mut store).await;
    assert!(!lease.is_finished() && !standby.is_finished());
    leader.resign().await;
    work_for(Duration::ZERO, &mut standby.await.unwrap()).await;
}

#[tokio::test]
async fn a_candidate_does_not_wait_for_its_own_stale_lease_when_etcd_is_back() {
    let mut etcd = [EtcdServer::start()];
    let candidate = candidate(&etcd, "only").await;
    let (mut old, lease) = lead(&candidate).await;
    let mut client = client(&etcd[0]).await;
    let stale = client.get("/patois/leader/", Some(GetOptions::new().with_prefix())).await.unwrap().kvs()[0].lease();
    etcd[0].kill();
    let (lost, written) = tokio::join!(lease, old.put("jobs/a", "unheard".into()));
    assert!(lost.unwrap().to_string().contains("lease ran out") && written.is_err());
    candidate.resign().await;

    etcd[0].restart();
    // Keeps the stale lease for ever, so that only its owner can clear the way.
    tokio::spawn(async move {
        loop {
            let _ = client.lease_keep_alive(stale).await;
            sleep(Duration::from_millis(200)).await;
        }
    });
    let (mut new, _) = lead(&candidate).await;
    assert!(old.put("jobs/a", "late".into()).await.is_err());
    assert_eq!(new.get("jobs/a").await.unwrap(), None);
}

#[tokio::test]
async fn a_write_that_lands_late_undoes_no_later_one() {
    let etcd = EtcdServer::start();
    let relay = Relay::to(&etcd.url, b"overtaken").await;
    let candidate = Candidate::connect(&at([&relay.url]), "only").await.unwrap();
    let (mut store, _) = lead(&candidate).await;
    store.put("jobs/a", "overtaken".into()).await.unwrap();
    store.put("jobs/a", "later".into()).await.unwrap();
    timeout(PATIENCE, relay.deliver()).await.unwrap();
    assert_eq!(store.get("jobs/a").await.unwrap(), Some("later".into()));
}

#[tokio::test]
async fn a_write_whose_first_answer_was_lost_succeeds() {
    let etcd = EtcdServer::start();
    let relay = Relay::to(&etcd.url, b"unanswered").await;
    let candidate = Candidate::connect(&at([&relay.url]), "only").await.unwrap();
    let (mut store, _) = lead(&candidate).await;
    let both = async { tokio::join!(relay.deliver(), store.put("jobs/a", "unanswered".into())) };
    timeout(PATIENCE, both).await.unwrap().1.unwrap();
    assert_eq!(store.get("jobs/a").await.unwrap(), Some("unanswered".into()));
}

#[tokio::test]
async fn the_leader_compacts_at_its_first_write_and_then_by_size_and_by_count() {
    let etcd = [EtcdServer::start()];
    let (mut store, _) = lead(&candidate(&etcd, "only").await).await;
    let mut client = client(&etcd[0]).await;
    for (writes, bytes) in [(1, 1), (4, VALUE_LIMIT), (1024, 1)] {
        let before = client.get("any", None).await.unwrap().header().unwrap().revision();
        for _ in 0..writes {
            store.put("jobs/a", vec![7; bytes]).await.unwrap();
        }
        let past = Some(GetOptions::new().with_revision(before));
        until(async || client.get("any", past.clone()).await.is_err_and(|e| e.to_string().contains("compacted"))).await;
    }
}

#[tokio::test]
async fn tens_of_thousands_of_records_are_listed_in_order() {
    let etcd = [EtcdServer::start()];
    let (mut store, _) = lead(&candidate(&etcd, "only").await).await;
    let records = Vec::from_iter((0..20_000u32).map(|number| (format!("jobs/{number:05}"), vec![number as u8; 20])));
    let mut client = client(&etcd[0]).await;
    for some in records.chunks(128) {
        let puts = some.iter().map(|(key, value)| TxnOp::put(format!("/patois/state/{key}"), value.clone(), None));
        client.txn(Txn::new().and_then(Vec::from_iter(puts))).await.unwrap();
    }
    store.put("jobs0", "of another kind".into()).await.unwrap();
    assert!(store.list("jobs/").await.unwrap() == records);
}

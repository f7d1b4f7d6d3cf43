//! The coordinator's own writes to storage. On a full disk, or while a bucket is out of reach, they wait in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use patois_bucket::Outage;
use patois_proto::trainer::Fault;
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};
use tokio::time::timeout;
use tracing::{info, warn};

use crate::Storage;
use crate::core::Event;
use crate::versioned::blocking;

/// A job tries the disk again once it has so much more room,
const MORE_ROOM: u64 = 1 << 20;
/// or after so long, since a quota does not show in the free space.
const TRY_AGAIN: Duration = Duration::from_secs(30);
/// The coordinator waits so long for a bucket, and then goes on while the write does.
const PATIENCE: Duration = Duration::from_secs(2);
/// Between attempts in an outage.
const PAUSE: Duration = Duration::from_secs(1);

/// With the job that fails if it does.
type Write = (Option<String>, Arc<dyn Fn(&Storage) -> Result<()> + Send + Sync>);

pub struct Scribe {
    storage: Storage,
    unwritten: VecDeque<Write>,
    /// Goes ahead of those.
    in_hand: Option<(Write, JoinHandle<Result<()>>)>,
    /// When a write last met the outage that goes on.
    outage: Option<Instant>,
    flushing_logs: JoinSet<Result<()>>,
    logs_are_behind: bool,
    /// Jobs that found the disk full: when, and how much was free after they had cleared up.
    awaiting: Vec<(String, Instant, u64)>,
}

impl Scribe {
    pub fn new(storage: Storage) -> Self {
        let (unwritten, in_hand, outage, flushing_logs, logs_are_behind, awaiting) = Default::default();
        Self { storage, unwritten, in_hand, outage, flushing_logs, logs_are_behind, awaiting }
    }

    pub fn is_behind(&self) -> bool {
        !self.unwritten.is_empty() || self.in_hand.is_some()
    }

    pub async fn write(
        &mut self,
        job: Option<String>,
        write: impl Fn(&Storage) -> Result<()> + Send + Sync + 'static,
    ) -> Vec<Event> {
        self.unwritten.push_back((job, Arc::new(write)));
        self.flush().await
    }

    /// Needs no room, so it does not wait behind writes that do.
    pub async fn remove(
        &mut self,
        job: Option<String>,
        remove: impl Fn(&Storage) -> Result<()> + Send + Sync + 'static,
    ) -> Vec<Event> {
        let place = if self.storage.is_bucket() { self.unwritten.len() } else { 0 };
        self.unwritten.insert(place, (job, Arc::new(remove)));
        self.flush().await
    }

    async fn flush(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some((write, outcome)) = self.attempt().await {
            let waits = match (outcome, &write.0) {
                (Ok(()), _) => {
                    self.outage.take().inspect(|_| info!("storage answers again"));
                    false
                }
                (Err(error), _) if error.is::<Outage>() => {
                    if self.outage.replace(Instant::now()).is_none() {
                        warn!("{error:#}; the coordinator's writes wait");
                    }
                    true
                }
                (Err(error), _) if Fault::of_storage(error.as_ref()) == Some(Fault::DiskFull) => true,
                (Err(error), job) => {
                    match job.clone() {
                        Some(job) => events.push(Event::Broken { job, cause: format!("{error:#}") }),
                        None => warn!("{error:#}"),
                    }
                    false
                }
            };
            if waits {
                self.unwritten.push_front(write);
                break;
            }
        }
        events
    }

    /// The next write and how it ended; `None` if there is none, or none that ends now.
    async fn attempt(&mut self) -> Option<(Write, Result<()>)> {
        let is_fresh = self.in_hand.is_none() && self.outage.is_none();
        if self.in_hand.is_none() && self.outage.is_none_or(|last| last.elapsed() > PAUSE) {
            let (job, write) = self.unwritten.pop_front()?;
            let storage = self.storage.clone();
            self.in_hand = Some(((job, write.clone()), spawn_blocking(move || write(&storage))));
        }
        let (_, running) = self.in_hand.as_mut().filter(|(_, running)| is_fresh || running.is_finished())?;
        let ended = if self.storage.is_bucket() { timeout(PATIENCE, running).await.ok()? } else { running.await };
        Some((self.in_hand.take()?.0, ended.unwrap_or_else(|error| Err(error.into()))))
    }

    /// Nothing waits for it.
    fn flush_logs(&mut self) {
        if let Some(Ok(outcome)) = self.flushing_logs.try_join_next()
            && !std::mem::replace(&mut self.logs_are_behind, outcome.is_err())
            && let Err(error) = outcome
        {
            warn!("{error:#}; the logs are kept in memory meanwhile");
        }
        if self.flushing_logs.is_empty() {
            let storage = self.storage.clone();
            self.flushing_logs.spawn_blocking(move || storage.flush());
        }
    }

    pub async fn await_room(&mut self, job: String) {
        self.awaiting.push((job, Instant::now(), self.free().await));
    }

    pub async fn retry(&mut self) -> Vec<Event> {
        let mut events = self.flush().await;
        self.flush_logs();
        if !self.awaiting.is_empty() {
            let free = self.free().await;
            let may_try =
                |(_, since, then): &mut (_, Instant, u64)| free > *then + MORE_ROOM || since.elapsed() > TRY_AGAIN;
            events.extend(self.awaiting.extract_if(.., may_try).map(|(job, ..)| Event::Room { job }));
        }
        events
    }

    /// 0 for a bucket, where the disk that is full is a worker's.
    async fn free(&self) -> u64 {
        let root = self.storage.root().to_owned();
        blocking(move || rustix::fs::statvfs(root).map_or(0, |disk| disk.f_bavail * disk.f_frsize)).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    #[tokio::test]
    async fn writes_wait_out_an_outage_in_order_and_only_a_refusal_fails_their_job() {
        static DOWN: AtomicBool = AtomicBool::new(true);
        static WRITTEN: Mutex<Vec<u32>> = Mutex::new(Vec::new());
        let write = |number| {
            move |_: &Storage| {
                anyhow::ensure!(!DOWN.load(SeqCst), Outage("down".into()));
                anyhow::ensure!(number != 2, "refused");
                WRITTEN.lock().unwrap().push(number);
                Ok(())
            }
        };
        let mut scribe = Scribe::new(crate::storage::tests::in_memory());
        for number in 1..=3 {
            assert!(scribe.write(Some(number.to_string()), write(number)).await.is_empty());
        }
        assert!(scribe.remove(None, write(4)).await.is_empty());
        DOWN.store(false, SeqCst);
        let mut events = Vec::new();
        while scribe.is_behind() {
            events.extend(scribe.retry().await);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        assert_eq!(*WRITTEN.lock().unwrap(), [1, 3, 4]);
        assert!(matches!(&events[..], [Event::Broken { job, .. }] if job == "2"));
    }
}

//! The coordinator's own writes to storage. On a full disk they wait in order, as jobs do.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use patois_proto::trainer::Fault;

use crate::Storage;
use crate::core::Event;
use crate::versioned::blocking;

/// A job tries the disk again once it has so much more room,
const MORE_ROOM: u64 = 1 << 20;
/// or after so long, since a quota does not show in the free space.
const TRY_AGAIN: Duration = Duration::from_secs(30);

type Write = Arc<dyn Fn(&Storage) -> Result<()> + Send + Sync>;

pub struct Scribe {
    storage: Storage,
    /// Each with the job that fails if it does.
    unwritten: VecDeque<(Option<String>, Write)>,
    /// Jobs that found the disk full: when, and how much was free after they had cleared up.
    awaiting: Vec<(String, Instant, u64)>,
}

impl Scribe {
    pub fn new(storage: Storage) -> Self {
        Self { storage, unwritten: VecDeque::new(), awaiting: Vec::new() }
    }

    pub fn is_behind(&self) -> bool {
        !self.unwritten.is_empty()
    }

    pub async fn write(
        &mut self,
        job: Option<String>,
        write: impl Fn(&Storage) -> Result<()> + Send + Sync + 'static,
    ) -> Vec<Event> {
        self.unwritten.push_back((job, Arc::new(write)));
        self.flush().await
    }

    /// Needs no room, so it waits for nothing.
    pub async fn remove(
        &mut self,
        job: Option<String>,
        remove: impl Fn(&Storage) -> Result<()> + Send + Sync + 'static,
    ) -> Vec<Event> {
        self.unwritten.push_front((job, Arc::new(remove)));
        self.flush().await
    }

    async fn flush(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some((job, write)) = self.unwritten.front().cloned() {
            let storage = self.storage.clone();
            match (blocking(move || write(&storage)).await, job) {
                (Ok(()), _) => {}
                (Err(error), _) if Fault::of_storage(error.as_ref()) == Some(Fault::DiskFull) => break,
                (Err(error), Some(job)) => events.push(Event::Broken { job, cause: format!("{error:#}") }),
                (Err(error), None) => eprintln!("warning: {error:#}"),
            }
            self.unwritten.pop_front();
        }
        events
    }

    pub async fn await_room(&mut self, job: String) {
        self.awaiting.push((job, Instant::now(), self.free().await));
    }

    pub async fn retry(&mut self) -> Vec<Event> {
        let mut events = self.flush().await;
        if !self.awaiting.is_empty() {
            let free = self.free().await;
            let may_try =
                |(_, since, then): &mut (_, Instant, u64)| free > *then + MORE_ROOM || since.elapsed() > TRY_AGAIN;
            events.extend(self.awaiting.extract_if(.., may_try).map(|(job, ..)| Event::Room { job }));
        }
        events
    }

    async fn free(&self) -> u64 {
        let root = self.storage.root().to_owned();
        blocking(move || rustix::fs::statvfs(root).map_or(0, |disk| disk.f_bavail * disk.f_frsize)).await
    }
}

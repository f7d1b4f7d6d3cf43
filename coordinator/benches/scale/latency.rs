//! Times the calls of clients.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use patois_coordinator::{Client, State};

const STATUS_EVERY: Duration = Duration::from_millis(10);
const STATUSES_FOR_EACH_LIST: u32 = 50;

#[derive(Default)]
pub struct Latencies(Vec<Duration>);

impl Latencies {
    pub async fn time<T>(&mut self, call: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let answer = call.await;
        self.0.push(start.elapsed());
        answer
    }

    /// Adds the calls that would have been made during the last one, so that a stall weighs as long as it lasted.
    fn add_missed(&mut self, every: Duration) {
        while let Some(left) = self.0.last().and_then(|last| last.checked_sub(every)) {
            self.0.push(left);
        }
    }
}

impl fmt::Display for Latencies {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        let mut sorted = self.0.clone();
        sorted.sort();
        let at = |percent: usize| sorted.get((sorted.len() * percent).div_ceil(100).saturating_sub(1)).copied();
        let [median, high, most] = [50, 99, 100].map(|percent| at(percent).unwrap_or_default().as_secs_f64() * 1e3);
        write!(to, "median {median:.1} ms, 99th percentile {high:.1} ms, most {most:.1} ms ({} calls)", sorted.len())
    }
}

/// On a thread of its own, so that it does not queue behind the simulated workers.
pub struct Poller {
    is_over: Arc<AtomicBool>,
    thread: JoinHandle<Result<[Latencies; 2]>>,
}

impl Poller {
    pub fn start(urls: Vec<String>) -> Self {
        let is_over = Arc::new(AtomicBool::new(false));
        let shared = is_over.clone();
        Self { is_over, thread: std::thread::spawn(move || poll(&urls, &shared)) }
    }

    /// Those of `status` and of `jobs`.
    pub fn finish(self) -> Result<[Latencies; 2]> {
        self.is_over.store(true, Relaxed);
        self.thread.join().expect("the poller does not panic")
    }
}

#[tokio::main(flavor = "current_thread")]
async fn poll(urls: &[String], is_over: &AtomicBool) -> Result<[Latencies; 2]> {
    let (mut client, [mut status, mut jobs]) =
        (Client::connect(&crate::open(urls)).await?, <[Latencies; 2]>::default());
    while !is_over.load(Relaxed) {
        let listed = jobs.time(client.jobs()).await?;
        let running = listed.iter().filter(|job| job.state == State::Running);
        for job in running.cycle().take(STATUSES_FOR_EACH_LIST as usize) {
            status.time(client.status(&job.id)).await?;
            status.add_missed(STATUS_EVERY);
            tokio::time::sleep(STATUS_EVERY).await;
        }
    }
    Ok([status, jobs])
}

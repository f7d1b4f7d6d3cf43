//! One coordinator under the load of a large cluster. After `make build` and `source scripts/env.sh`:
//!
//!     cargo bench -p patois-coordinator --bench scale -- [SECONDS] [WORKERS] [QUEUED]
//!
//! The leader, its standby and etcd are real processes. The workers are simulated here, each on its own connection.

#[path = "../../tests/etcd_server/mod.rs"]
mod etcd_server;
mod jobs;
mod latency;
mod process;
mod worker;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use patois_coordinator::{Client, State};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::task::JoinHandle;
use tokio::time::{MissedTickBehavior, sleep};

use etcd_server::{EtcdServer, free_addresses};
use jobs::{GANG, Jobs};
use latency::{Latencies, Poller};
use process::Coordinator;
use worker::Fleet;

const SAMPLE_SECONDS: usize = 30;
const PATIENCE: Duration = Duration::from_secs(300);

struct Bench {
    client: Client,
    fleet: Arc<Fleet>,
    workers: Vec<JoinHandle<()>>,
    jobs: Jobs,
    queued: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut sizes = [300, 1000, 1000];
    for (size, given) in sizes.iter_mut().zip(std::env::args().skip(1).filter(|word| word != "--bench")) {
        *size = given.parse().ok().filter(|size| *size > 0).context("give [SECONDS] [WORKERS] [QUEUED] as numbers")?;
    }
    let [seconds, workers, queued] = sizes;
    let (folder, etcd, urls) = (tempfile::tempdir()?, EtcdServer::start(), Vec::from(free_addresses::<2>()));
    let root = folder.path().join("root");
    let leader = Coordinator::start(&etcd.url, &urls[0], &root)?;
    let client = wait_for("a leader", async || Ok(Client::connect(&open(&urls)).await.ok())).await?;
    let standby = Coordinator::start(&etcd.url, &urls[1], &root)?;

    let (fleet, jobs) = (Arc::new(Fleet::new(urls.clone())), Jobs::new(folder.path())?);
    let mut bench = Bench { client, fleet, workers: Vec::new(), jobs, queued };
    bench.fill(workers).await?;
    bench.churn(seconds, &leader, &etcd.url).await?;
    bench.fail_over(leader, &standby).await
}

async fn wait_for<T>(what: &str, mut poll: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = poll().await? {
            return Ok(value);
        }
        ensure!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(Duration::from_millis(100)).await;
    }
}

impl Bench {
    async fn count(&mut self, state: State) -> Result<usize> {
        Ok(self.client.jobs().await?.iter().filter(|job| job.state == state).count())
    }

    async fn await_workers(&mut self) -> Result<()> {
        let all_here = async || Ok((self.client.workers().await?.len() == self.workers.len()).then_some(()));
        wait_for("the workers", all_here).await
    }

    async fn fill(&mut self, workers: usize) -> Result<()> {
        let (start, count) = (Instant::now(), workers.div_ceil(GANG) + self.queued);
        for _ in 0..count {
            self.jobs.submit(&mut self.client).await?;
        }
        println!("{count} jobs submitted one after another in {:.1?}", start.elapsed());
        let start = Instant::now();
        self.workers.extend((0..workers).map(|_| self.fleet.start_worker()));
        self.await_workers().await?;
        println!("{workers} workers, started at once, joined in {:.1?}", start.elapsed());
        let all_train = async || {
            let training = self.client.jobs().await?.into_iter().filter(|job| job.progress.is_some());
            // Some gang is always forming, as jobs end.
            Ok((training.map(|job| job.workers as usize).sum::<usize>() * 100 >= workers * 95).then_some(()))
        };
        wait_for("the gangs", all_train).await?;
        println!("95% of them trained, in gangs of {GANG}, after {:.1?}\n", start.elapsed());
        Ok(())
    }

    /// Every second a worker dies, another joins, a queued job is cancelled and the queue is filled up. Ended jobs are
    /// collected at each sample.
    async fn churn(&mut self, seconds: usize, leader: &Coordinator, etcd: &str) -> Result<()> {
        let mut etcd = etcd_client::Client::connect([etcd], None).await?;
        let (mut random, mut submits, mut collections) =
            (ChaCha8Rng::seed_from_u64(1), Latencies::default(), Latencies::default());
        let poller = Poller::start(self.fleet.urls.clone());
        let (start, mut clock) = (Instant::now(), tokio::time::interval(Duration::from_secs(1)));
        clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last = (start, leader.cpu_seconds()?, self.fleet.reports.load(Relaxed));
        println!("seconds  running  queued  reports/s  leader's CPU  leader's memory  etcd's size");
        for second in 1..=seconds {
            clock.tick().await;
            self.workers.swap_remove(random.random_range(0..self.workers.len())).abort();
            self.workers.push(self.fleet.start_worker());
            let mut queued = self.client.jobs().await?;
            queued.retain(|job| job.state == State::Queued);
            if let Some(job) = queued.choose(&mut random) {
                self.client.cancel(&job.id).await?;
            }
            for _ in queued.len()..=self.queued {
                submits.time(self.jobs.submit(&mut self.client)).await?;
            }
            if second % SAMPLE_SECONDS == 0 || second == seconds {
                let now = (Instant::now(), leader.cpu_seconds()?, self.fleet.reports.load(Relaxed));
                let elapsed = (now.0 - last.0).as_secs_f64();
                println!(
                    "{:7.0}  {:7}  {:6}  {:9.0}  {:6.2} cores  {:12.0} MB  {:8.1} MB",
                    start.elapsed().as_secs_f64(),
                    self.count(State::Running).await?,
                    self.count(State::Queued).await?,
                    (now.2 - last.2) as f64 / elapsed,
                    (now.1 - last.1) / elapsed,
                    leader.resident_bytes()? / 1e6,
                    etcd.status().await?.db_size() as f64 / 1e6,
                );
                last = now;
                ensure!(self.count(State::Failed).await? == 0, "a job has failed");
                collections.time(self.client.collect_garbage(false, Some(Duration::from_secs(10)))).await?;
            }
        }
        let [status, jobs] = poller.finish()?;
        println!("\nstatus  {status}\njobs    {jobs}\nsubmit  {submits}\ngc      {collections}\n");
        Ok(())
    }

    async fn fail_over(&mut self, leader: Coordinator, standby: &Coordinator) -> Result<()> {
        // Lets the last changes of size play out.
        sleep(Duration::from_secs(5)).await;
        let (start, gangs) = (Instant::now(), self.count(State::Running).await?);
        let interrupted = self.fleet.interrupted.load(Relaxed);
        drop(leader);
        self.client.jobs().await?;
        println!("after kill -9 of the leader, the standby answered in {:.1?}", start.elapsed());
        self.await_workers().await?;
        let cpu = standby.cpu_seconds()?;
        println!("it had adopted every worker in {:.1?}, and used {cpu:.1} s of CPU", start.elapsed());
        sleep(Duration::from_secs(12)).await;
        let interrupted = self.fleet.interrupted.load(Relaxed) - interrupted;
        println!("full gangs that it had interrupted 12 s later: {interrupted} of {gangs}");
        Ok(())
    }
}

/// Without credentials.
fn open(urls: &[String]) -> patois_coordinator::Coordinators {
    patois_coordinator::Coordinators { urls: urls.to_vec(), pass: None }
}

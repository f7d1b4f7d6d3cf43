//! The step loop, which training, measuring and benchmarks share.

mod ahead;
mod feed;
mod figures;
mod pool;

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use patois_job::Training;
use patois_kernels::collective::Group;
use patois_kernels::shim::Download;
use patois_model::{Architecture, Hardware, Learner, Network, Reduced, Search};
use tch::Tensor;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use ahead::Ahead;
use feed::Feed;
pub use figures::Figures;
pub use pool::Pool;

const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// A seed for one use, from the job's seed and what tells that use apart.
fn derive(seed: u64, parts: &[u64]) -> u64 {
    parts.iter().fold(seed, |seed, part| xxh3_64_with_seed(&part.to_le_bytes(), seed))
}

pub fn fresh_learner(training: &Training, hardware: Hardware) -> Learner {
    let architecture = Architecture {
        shape: training.shape,
        vocabulary: training.text.vocabulary,
        languages: training.text.languages.len(),
        decoder: training.has_decoder(),
    };
    let network = Network::random(architecture, hardware, training.seed);
    Learner::new(network, training.optimiser, training.dropout, training.label_smoothing)
}

/// Waits for a copy from the device by polling, so that a failed collective is an error and not a hang.
pub fn receive(download: Download, group: &Group) -> Result<Tensor> {
    let started = Instant::now();
    while !download.ready() {
        group.check()?;
        ensure!(started.elapsed() < LONGEST_WAIT, "the GPU has been stuck for {LONGEST_WAIT:?}; a peer may be frozen");
        std::thread::sleep(Duration::from_micros(50));
    }
    download.wait()
}

/// The sums of `values` over the group, on the host.
pub fn sum_over(group: &Group, values: &Tensor, device: tch::Device) -> Result<Tensor> {
    let values = patois_kernels::shim::upload(values, device);
    group.all_reduce(&values)?;
    receive(Download::start(&values)?, group)
}

pub struct Steps<'a> {
    training: &'a Training,
    group: &'a Group,
    pub learner: &'a mut Learner,
    shares: Ahead,
    pub pool: Pool,
    search: Search,
    /// Steps made.
    pub step: u64,
    steps: u64,
    /// Steps whose figures are still on their way from the device.
    unread: VecDeque<(u64, Download)>,
    /// Where the whole group stops, once any member has asked to.
    stop_at: Option<u64>,
}

impl<'a> Steps<'a> {
    /// Ready for step `range.start` of a stage that ends at `range.end`. `search` makes the back-translations.
    pub fn new(
        root: &Path,
        training: &'a Training,
        group: &'a Group,
        learner: &'a mut Learner,
        range: std::ops::Range<u64>,
        search: Search,
    ) -> Result<Self> {
        let (rank, world, ahead) =
            (group.rank() as usize, group.world() as usize, training.pool.clamp(4, 256) as usize);
        let shares = Ahead::start(Feed::open(root, training, &range)?, rank, world, ahead);
        Ok(Self {
            training,
            group,
            learner,
            shares,
            pool: Pool::default(),
            search,
            step: range.start,
            steps: range.end,
            unread: VecDeque::new(),
            stop_at: None,
        })
    }

    pub fn is_over(&self) -> bool {
        self.step == self.steps || self.stop_at.is_some_and(|stop_at| self.step >= stop_at)
    }

    /// How many steps the host runs ahead of the device's figures, so that a GPU always has work queued.
    fn lead(&self) -> usize {
        if self.learner.network.device().is_cuda() { 2 } else { 0 }
    }

    /// Makes one update, and gives the figures that have arrived. `stop` asks the whole group to stop.
    pub fn advance(&mut self, stop: bool) -> Result<Vec<Figures>> {
        let mut arrived = Vec::new();
        if self.pool.is_empty() {
            let steps = self.training.pool.min(self.steps - self.step) as usize;
            // Generation blocks on the device, so it must not be queued behind a sum that a dead peer never ends.
            if self.group.world() > 1 && self.shares.peek(steps).iter().any(|share| !share.originals.is_empty()) {
                arrived = self.settle()?;
            }
            self.pool = Pool::generate(self.shares.peek(steps), &mut self.learner.network, self.search, self.group)?;
        }
        let (examples, consumed) = self.shares.take().complete(&self.pool.take());
        let key = derive(self.training.seed, &[self.step, self.group.rank().into()]);
        self.learner.reduce(examples, key, &consumed.to_sums(stop), self.group)?;
        let figures = self.learner.update(self.training.rate.at(self.step, self.steps), self.group)?;
        self.step += 1;
        self.unread.push_back((self.step, Download::start(&figures)?));
        arrived.extend(self.read(self.lead())?);
        Ok(arrived)
    }

    /// Waits for the figures of every step made.
    pub fn settle(&mut self) -> Result<Vec<Figures>> {
        self.read(0)
    }

    /// Runs to the end, and gives every step's figures.
    pub fn finish(mut self) -> Result<Vec<Figures>> {
        let mut figures = Vec::new();
        while !self.is_over() {
            figures.extend(self.advance(false)?);
        }
        figures.extend(self.settle()?);
        Ok(figures)
    }

    fn read(&mut self, leave: usize) -> Result<Vec<Figures>> {
        let (arrived, lead) = (self.unread.len().saturating_sub(leave), self.lead() as u64);
        let mut all = Vec::new();
        for (step, download) in self.unread.drain(..arrived) {
            let figures = Figures::new(step, &Reduced::read(&receive(download, self.group)?)?);
            // A member that settled early hears of it sooner than the rest, but stops where they do.
            self.stop_at = self.stop_at.or(figures.stop.then_some(step + lead));
            all.push(figures);
        }
        Ok(all)
    }
}

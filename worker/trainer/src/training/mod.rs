//! The step loop, which training, measuring and benchmarks share.

mod ahead;
mod feed;
mod figures;
mod laps;
mod pool;

use std::collections::VecDeque;
use std::path::Path;

use anyhow::Result;
use patois_job::Training;
use patois_kernels::collective::Group;
use patois_kernels::shim::Download;
use patois_model::{Architecture, Hardware, Learner, Network, Reduced, Search};
use patois_proto::trainer::Phase;
use tch::Tensor;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use ahead::Ahead;
use feed::{Feed, Share};
pub use figures::{Figures, Wish};
use laps::{Lap, Laps};
pub use pool::{BackTranslation, Pool, translate_together};

/// A seed for one use, from the job's seed and what tells that use apart.
fn derive(seed: u64, parts: &[u64]) -> u64 {
    parts.iter().fold(seed, |seed, part| xxh3_64_with_seed(&part.to_le_bytes(), seed))
}

fn architecture(training: &Training) -> Architecture {
    Architecture {
        shape: training.shape,
        vocabulary: training.text.vocabulary,
        languages: training.text.languages.len(),
        decoder: training.has_decoder(),
    }
}

pub fn learner_of(network: Network, training: &Training) -> Learner {
    Learner::new(network, training.optimiser, training.dropout, training.label_smoothing)
}

pub fn fresh_learner(training: &Training, hardware: Hardware) -> Learner {
    learner_of(Network::random(architecture(training), hardware, training.seed), training)
}

pub fn blank_learner(training: &Training, hardware: Hardware) -> Learner {
    learner_of(Network::blank(architecture(training), hardware), training)
}

/// The sums of `values` over the group, on the host.
pub fn sum_over(group: &Group, values: &Tensor, device: tch::Device) -> Result<Tensor> {
    let values = patois_kernels::shim::upload(values, device);
    group.all_reduce(&values)?;
    Download::start(&values)?.wait()
}

/// A step whose figures are still on their way from the device.
struct Unread {
    step: u64,
    figures: Download,
    laps: Vec<Lap>,
    flops: f64,
    translated: Vec<BackTranslation>,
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
    unread: VecDeque<Unread>,
    pub laps: Laps<'a>,
    /// Where the whole group stops, once any member has asked to.
    stop_at: Option<u64>,
    /// A member has asked for a checkpoint there.
    pub saves: bool,
    /// Gives other dropout masks.
    pub dropout_salt: u64,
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
            laps: Laps::start(learner.network.device(), group)?,
            learner,
            shares,
            pool: Pool::default(),
            search,
            step: range.start,
            steps: range.end,
            unread: VecDeque::new(),
            stop_at: None,
            saves: false,
            dropout_salt: 0,
        })
    }

    pub fn is_at_the_end(&self) -> bool {
        self.step == self.steps
    }

    pub fn is_over(&self) -> bool {
        self.is_at_the_end() || self.stop_at.is_some_and(|stop_at| self.step >= stop_at)
    }

    /// How many steps the host runs ahead of the device's figures, so that a GPU always has work queued.
    fn lead(&self) -> usize {
        if self.learner.network.device().is_cuda() { 2 } else { 0 }
    }

    /// Waits for the sentences that the next step needs, which slow storage can delay.
    pub fn fetch(&mut self) -> Result<&[Share]> {
        let steps = if self.pool.is_empty() { self.training.pool.min(self.steps - self.step) } else { 1 };
        self.shares.peek(steps as usize)
    }

    /// Makes one update, and gives the figures that have arrived. After an error, the step's number and the pool still
    /// belong to the learner's weights.
    pub fn advance(&mut self, wish: Wish) -> Result<Vec<Figures>> {
        let mut translated = Vec::new();
        if self.pool.is_empty() {
            let steps = self.fetch()?.len();
            self.laps.end(Phase::Data)?;
            let shares = self.shares.peek(steps)?;
            self.pool = Pool::generate(shares, &mut self.learner.network, self.search, self.group)?;
            translated = self.pool.own(shares);
            self.laps.end(Phase::Generation)?;
        }
        let (examples, consumed) = self.shares.take()?.complete(self.pool.next());
        let model = self.learner.network.architecture();
        let generated = translated.iter().map(|it| model.forward_flops(it.original.len() + 1, it.output.len() + 1));
        let flops = generated.chain(examples.iter().map(|example| model.training_flops(example))).sum();
        self.laps.end(Phase::Data)?;
        let key = derive(self.training.seed ^ self.dropout_salt, &[self.step, self.group.rank().into()]);
        self.learner.reduce(examples, key, &consumed.to_sums(wish), self.group)?;
        self.laps.end(Phase::ForwardBackward)?;
        let figures = self.learner.update(self.training.rate.at(self.step, self.steps), self.group)?;
        self.step += 1;
        self.pool.drop_next();
        // The laps end ahead of the download, so reading them adds no wait.
        self.laps.end(Phase::Optimiser)?;
        let (figures, laps) = (Download::start(&figures)?, self.laps.take());
        self.unread.push_back(Unread { step: self.step, figures, laps, flops, translated });
        self.read(self.lead())
    }

    /// Waits for the figures of every step made.
    pub fn settle(&mut self) -> Result<Vec<Figures>> {
        self.read(0)
    }

    /// Runs to the end, and gives every step's figures.
    pub fn finish(mut self) -> Result<Vec<Figures>> {
        let mut figures = Vec::new();
        while !self.is_over() {
            figures.extend(self.advance(Wish::default())?);
        }
        figures.extend(self.settle()?);
        Ok(figures)
    }

    fn read(&mut self, leave: usize) -> Result<Vec<Figures>> {
        let (arrived, lead) = (self.unread.len().saturating_sub(leave), self.lead() as u64);
        let mut all = Vec::new();
        for Unread { step, figures, laps, flops, translated } in self.unread.drain(..arrived) {
            let shared =
                Figures::new(step, self.training.rate.at(step - 1, self.steps), &Reduced::read(&figures.wait()?)?);
            let figures = Figures { seconds: self.laps.read(laps)?, flops, translated, ..shared };
            // A member that settled early hears of it sooner than the rest, but stops where they do.
            self.stop_at = self.stop_at.or(figures.wish.stop.then_some(step + lead));
            self.saves |= figures.wish.save;
            all.push(figures);
        }
        Ok(all)
    }
}

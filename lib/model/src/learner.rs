//! A network with its gradients and optimiser: the halves of a step on either side of the reduction.

use std::cell::RefCell;
use std::ops::Range;

use anyhow::Result;
use patois_job::Optimiser;
use patois_kernels::collective::{Buckets, Group};
use patois_kernels::ops::Dropout;
use patois_kernels::shim::{Mark, upload};
use tch::{Device, Kind, Tensor};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::batch::{Batch, Example, deal};
use crate::network::{Hardware, Network, across};
use crate::optimiser::{Moments, slices};
use crate::pass::Pass;
use crate::recorded::{Lesson, Recorded};
use crate::transformer::Transformer;

/// Room after the gradients for the loss, the count of predictions, the same two for each tally, and the caller's own
/// sums, so that one reduction carries them all.
const TAIL: i64 = 64;
/// Kinds of example whose losses are told apart.
pub const TALLIES: usize = 8;
const OWN_SUMS: usize = 2 + 2 * TALLIES;

pub struct Learner {
    pub network: Network,
    pub moments: Moments,
    lanes: Vec<Lane>,
    /// Made at the first reduction that overlaps.
    buckets: Option<Buckets>,
}

/// What one thread learns with.
struct Lane {
    /// The gradients with their tail, and the views of them.
    flat: Tensor,
    gradients: Vec<Tensor>,
    recorded: Option<Recorded>,
    dropout: f64,
    smoothing: f64,
}

impl Lane {
    /// `finished` hears of the buckets that are complete, if it is given.
    fn learn(
        &mut self,
        (model, hardware, weights): (&Transformer, &Hardware, &[Tensor]),
        share: Vec<Example>,
        key: u64,
        finished: Option<Mark>,
    ) {
        let pass = Pass::training(hardware.ops, weights, &self.gradients, Dropout { rate: self.dropout, key });
        let size = model.parameters.size;
        let (loss, tallies) = (self.flat.get(size), self.flat.narrow(0, size + 2, TALLIES as i64));
        let lesson = Lesson { model, pass, loss, tallies, smoothing: self.smoothing };
        // The rows of one pass bound its memory. Larger shares are accumulated.
        let shape = model.architecture.shape;
        let most = match hardware.device {
            Device::Cpu => 4096,
            _ => ((1 << 27) / (shape.width * shape.layers)).clamp(1024, 1 << 16),
        };
        let passes =
            (share.iter().map(Example::rows).sum::<usize>().div_ceil(most) << hardware.splits).min(share.len());
        for (count, examples) in (1..).zip(deal(share, passes, Example::rows)) {
            let mark = finished.filter(|_| count == passes).unwrap_or(&|_| ());
            match &mut self.recorded {
                Some(recorded) => recorded.learn(&lesson, &examples, finished.is_some(), mark),
                None => lesson.learn(&Batch::new(&lesson.pass, &examples), mark),
            }
        }
    }
}

/// The figures of a step, over the whole group.
pub struct Reduced {
    /// For each predicted token.
    pub loss: f64,
    /// The same for each tally that had predictions.
    pub losses: [Option<f64>; TALLIES],
    /// Before clipping. If it is not finite, the update was skipped.
    pub gradient_norm: f64,
    pub extra: Vec<f32>,
}

impl Reduced {
    /// Reads a host copy of what [`Learner::update`] gave.
    pub fn read(figures: &Tensor) -> Result<Self> {
        let figures = Vec::<f32>::try_from(figures)?;
        let (gradient_norm, loss) = (f64::from(figures[0]), f64::from(figures[1] / figures[2].max(1.0)));
        let (sums, counts) = figures[3..].split_at(TALLIES);
        let losses = std::array::from_fn(|at| (counts[at] > 0.0).then(|| f64::from(sums[at] / counts[at])));
        Ok(Self { loss, losses, gradient_norm, extra: figures[1 + OWN_SUMS..].to_vec() })
    }
}

impl Learner {
    pub fn new(network: Network, optimiser: Optimiser, dropout: f64, smoothing: f64) -> Self {
        let lanes = Self::lanes(&network, dropout, smoothing);
        Self { moments: Moments::new(&network, optimiser), network, lanes, buckets: None }
    }

    fn lanes(network: &Network, dropout: f64, smoothing: f64) -> Vec<Lane> {
        let (parameters, hardware) = (&network.model.parameters, network.hardware);
        // In f32, a GPU's attention pads the sentences by offsets that the host must know.
        let records = hardware.graphs && (hardware.kind == Kind::BFloat16 || !hardware.device.is_cuda());
        let lane = |_| {
            let flat = Tensor::zeros([parameters.size + TAIL], (Kind::Float, hardware.device));
            Lane {
                gradients: parameters.views(&flat),
                flat,
                recorded: records.then(Recorded::default),
                dropout,
                smoothing,
            }
        };
        (0..hardware.lanes).map(lane).collect()
    }

    /// After a step that failed: whether the weights and moments are those from before it, or from after it.
    pub fn is_whole(&self) -> bool {
        !self.moments.torn
    }

    /// Drops what a failed step left. The gradients move, since an abandoned sum may still write where they were.
    pub fn forget_step(&mut self) {
        let Lane { dropout, smoothing, .. } = self.lanes[0];
        (self.lanes, self.buckets, self.network.workspaces) = Default::default();
        self.lanes = Self::lanes(&self.network, dropout, smoothing);
    }

    fn begin(&self, examples: &[Example], key: u64, extra: &[f32]) {
        let device = self.network.device();
        if device.is_cuda() {
            tch::manual_seed(key as i64);
        }
        let mut counts = [0.0; TALLIES];
        examples.iter().for_each(|example| counts[example.tally()] += example.predictions() as f32);
        let tail = [&[0.0, counts.iter().sum()][..], &[0.0; TALLIES], &counts, extra].concat();
        let tail = upload(&Tensor::from_slice(&tail), device);
        self.lanes[0].flat.narrow(0, self.network.model.parameters.size, tail.size()[0]).copy_(&tail);
    }

    /// Sums the gradients of `examples`, and gives them with their tail. `key` picks the dropout masks; `extra`
    /// comes back with the figures.
    pub fn accumulate(&mut self, examples: Vec<Example>, key: u64, extra: &[f32]) -> &Tensor {
        self.begin(&examples, key, extra);
        let Network { model, hardware, lanes: weights, .. } = &mut self.network;
        let shares = deal(examples, weights.len(), Example::rows);
        let work = shares.into_iter().zip(weights).zip(&mut self.lanes).enumerate().collect();
        across(work, |(at, ((share, weights), lane))| {
            lane.learn((model, hardware, weights), share, xxh3_64_with_seed(&at.to_le_bytes(), key), None);
        });

        let buffers: Vec<_> = self.lanes.iter().map(|lane| &lane.flat).collect();
        across(slices(&buffers, buffers.len()), |mut parts| {
            let (total, others) = parts.split_first_mut().expect("there is a lane");
            for other in others {
                *total += &*other;
                let _ = other.zero_();
            }
        });
        self.gradients()
    }

    /// With their tail, until the next update.
    pub fn gradients(&self) -> &Tensor {
        &self.lanes[0].flat
    }

    /// [`Self::accumulate`], and the sum over the group.
    pub fn reduce(&mut self, examples: Vec<Example>, key: u64, extra: &[f32], group: &Group) -> Result<()> {
        if !self.network.hardware.overlaps || group.world() == 1 {
            return group.all_reduce(self.accumulate(examples, key, extra));
        }
        self.begin(&examples, key, extra);
        let Network { model, hardware, lanes: weights, .. } = &self.network;
        let [lane] = &mut self.lanes[..] else { panic!("several lanes finish no gradient before they meet") };
        let buckets = RefCell::new(match &mut self.buckets {
            Some(buckets) => buckets,
            none => {
                let views =
                    |ranges: Vec<Range<i64>>| ranges.iter().map(|at| lane.flat.slice(0, at.start, at.end, 1)).collect();
                let parts = model.buckets().into_iter().map(views).collect();
                none.insert(Buckets::new(parts, lane.flat.narrow(0, model.parameters.size, TAIL))?)
            }
        });
        lane.learn(
            (model, hardware, &weights[0]),
            examples,
            key,
            Some(&|filled| buckets.borrow_mut().send(group, filled)),
        );
        buckets.into_inner().finish(group)
    }

    /// Applies the reduced gradients and clears them. Gives the step's figures, on the device: see [`Reduced`].
    pub fn update(&mut self, rate: f64, group: &Group) -> Result<Tensor> {
        let size = self.network.model.parameters.size;
        let (gradients, mut tail) = (self.lanes[0].flat.narrow(0, 0, size), self.lanes[0].flat.narrow(0, size, TAIL));
        let norm = self.moments.update(&self.network, [&gradients, &tail.get(1).clamp_min(1.0)], rate, group)?;
        let figures = Tensor::cat(&[&norm.view([1]), &tail], 0);
        let _ = tail.zero_();
        Ok(figures)
    }
}

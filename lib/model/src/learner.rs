//! A network with its gradients and optimiser: the halves of a step on either side of the reduction.

use anyhow::Result;
use patois_job::Optimiser;
use patois_kernels::ops::Dropout;
use patois_kernels::shim::upload;
use tch::{Device, Kind, Tensor};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::batch::{Batch, Example, deal};
use crate::network::{Network, across};
use crate::optimiser::{Moments, slices};
use crate::pass::Pass;

/// Room after the gradients for the loss, the count of predictions and the caller's own sums, so that one
/// reduction carries them all.
const TAIL: i64 = 64;
const OWN_SUMS: usize = 2;

pub struct Learner {
    pub network: Network,
    pub moments: Moments,
    /// Each lane's flat gradients with their tail, and the views of them.
    sums: Vec<(Tensor, Vec<Tensor>)>,
    dropout: f64,
    smoothing: f64,
}

/// The figures of a step, over the whole group.
pub struct Reduced {
    /// For each predicted token.
    pub loss: f64,
    /// Before clipping. If it is not finite, the update was skipped.
    pub gradient_norm: f64,
    pub extra: Vec<f32>,
}

impl Reduced {
    /// Reads a host copy of what [`Learner::update`] gave.
    pub fn read(figures: &Tensor) -> Result<Self> {
        let figures = Vec::<f32>::try_from(figures)?;
        let (gradient_norm, loss) = (f64::from(figures[0]), f64::from(figures[1] / figures[2].max(1.0)));
        Ok(Self { loss, gradient_norm, extra: figures[1 + OWN_SUMS..].to_vec() })
    }
}

impl Learner {
    pub fn new(network: Network, optimiser: Optimiser, dropout: f64, smoothing: f64) -> Self {
        let parameters = &network.model.parameters;
        let lane = |_| {
            let flat = Tensor::zeros([parameters.size + TAIL], (Kind::Float, network.hardware.device));
            let views = parameters.views(&flat);
            (flat, views)
        };
        let sums = (0..network.hardware.lanes).map(lane).collect();
        Self { moments: Moments::new(&network, optimiser), network, sums, dropout, smoothing }
    }

    /// Rows of one pass, which bound its memory. Larger shares are accumulated.
    fn rows_in_a_pass(&self) -> usize {
        let shape = self.network.architecture().shape;
        match self.network.hardware.device {
            Device::Cpu => 4096,
            _ => ((1 << 27) / (shape.width * shape.layers)).clamp(1024, 1 << 16),
        }
    }

    /// Sums the gradients of `examples`, and gives the buffer to all-reduce. `key` picks the dropout masks; `extra`
    /// comes back summed over the group.
    pub fn accumulate(&mut self, examples: Vec<Example>, key: u64, extra: &[f32]) -> &Tensor {
        let (most, dropout, smoothing) = (self.rows_in_a_pass(), self.dropout, self.smoothing);
        let Network { model, hardware, lanes, .. } = &mut self.network;
        let size = model.parameters.size;
        if hardware.device.is_cuda() {
            tch::manual_seed(key as i64);
        }
        let predictions = examples.iter().map(Example::predictions).sum::<usize>() as f32;
        let tail = upload(&Tensor::from_slice(&[&[0.0, predictions], extra].concat()), hardware.device);
        self.sums[0].0.narrow(0, size, tail.size()[0]).copy_(&tail);

        let shares = deal(examples, lanes.len(), Example::rows);
        let work = shares.into_iter().zip(lanes).zip(&mut self.sums).enumerate().collect();
        across(work, |(lane, ((share, weights), (flat, gradients)))| {
            let dropout = Dropout { rate: dropout, key: xxh3_64_with_seed(&lane.to_le_bytes(), key) };
            let pass = Pass::training(hardware.ops, weights, gradients, dropout);
            let passes = share.iter().map(Example::rows).sum::<usize>().div_ceil(most).min(share.len());
            for examples in deal(share, passes, Example::rows) {
                let _ = flat.get(size).g_add_(&model.learn(&pass, &Batch::new(&pass, &examples), smoothing));
            }
        });

        let buffers: Vec<_> = self.sums.iter().map(|(flat, _)| flat).collect();
        across(slices(&buffers, buffers.len()), |mut parts| {
            let (total, others) = parts.split_first_mut().expect("there is a lane");
            for other in others {
                *total += &*other;
                let _ = other.zero_();
            }
        });
        &self.sums[0].0
    }

    /// Applies the reduced gradients and clears them. Gives the step's figures, on the device: see [`Reduced`].
    pub fn update(&mut self, rate: f64) -> Result<Tensor> {
        let size = self.network.model.parameters.size;
        let (gradients, mut tail) = (self.sums[0].0.narrow(0, 0, size), self.sums[0].0.narrow(0, size, TAIL));
        let norm = self.moments.update(&self.network, &gradients, &tail.get(1).clamp_min(1.0), rate)?;
        let figures = Tensor::cat(&[&norm.view([1]), &tail], 0);
        let _ = tail.zero_();
        Ok(figures)
    }
}

//! Clipping and the update, over the flat buffers. Every decision is a scalar on the device, so a GPU never waits.

use anyhow::Result;
use patois_job::Optimiser;
use patois_kernels::collective::Group;
use patois_kernels::shim::AdamW;
use tch::{Kind, Tensor};

use crate::muon;
use crate::network::{Network, across};
use crate::parameters::{ALIGNMENT, Matrices};

const ADAM: AdamW = AdamW { beta1: 0.9, beta2: 0.98, epsilon: 1e-8, weight_decay: 0.01 };
const CLIP: f64 = 5.0;

/// The optimiser's whole state.
pub struct Moments {
    optimiser: Optimiser,
    first: Tensor,
    /// Only of the weights that Adam updates, which lie first.
    second: Tensor,
    /// Updates made, which leaves out those skipped.
    updates: Tensor,
    /// An update began to change the state, and did not end.
    pub(crate) torn: bool,
}

/// Cuts equally long flat buffers at the same places: for each lane, its part of every buffer.
pub(crate) fn slices(buffers: &[&Tensor], lanes: usize) -> Vec<Vec<Tensor>> {
    let blocks = buffers[0].size()[0] / ALIGNMENT;
    let border = |lane: usize| blocks * lane as i64 / lanes as i64 * ALIGNMENT;
    (0..lanes)
        .map(|lane| buffers.iter().map(|flat| flat.slice(0, border(lane), border(lane + 1), 1)).collect())
        .collect()
}

fn orthogonalised(network: &Network, optimiser: Optimiser) -> &[Matrices] {
    if optimiser == Optimiser::Muon { &network.model.parameters.matrices } else { &[] }
}

impl Moments {
    pub(crate) fn new(network: &Network, optimiser: Optimiser) -> Self {
        let master = &network.master;
        let by_adam = orthogonalised(network, optimiser).first().map_or(master.size()[0], |group| group.offset);
        let second = master.narrow(0, 0, by_adam).zeros_like();
        Self { optimiser, first: master.zeros_like(), second, updates: master.get(0).zeros_like(), torn: false }
    }

    /// Handles on the state, to save it or to restore it.
    pub fn named(&self) -> Vec<(&'static str, Tensor)> {
        let all = [("first", &self.first), ("second", &self.second), ("updates", &self.updates)];
        all.map(|(name, tensor)| (name, tensor.view([-1]))).into()
    }

    /// Updates by the mean of `gradients` over `count` tokens, unless it is not finite; clears them; gives its norm.
    /// If the group fails, the weights and moments are as they were.
    pub(crate) fn update(
        &mut self,
        network: &Network,
        [gradients, count]: [&Tensor; 2],
        rate: f64,
        group: &Group,
    ) -> Result<Tensor> {
        let (hardware, lanes) = (network.hardware, network.hardware.lanes);
        let squares = across(slices(&[gradients], lanes), |part| part[0].dot(&part[0]));
        let norm = Tensor::stack(&squares, 0).sum(None).sqrt() / count;
        let taken = norm.isfinite().to_kind(Kind::Float);
        let (rate, scale, skip) = (norm.full_like(rate), (&norm / CLIP).clamp_min(1.0) * count, 1 - &taken);
        let factor = &taken / &scale;
        let directions = self.directions(network, gradients, &factor, group)?;
        self.torn = true;
        self.updates += &taken;

        let buffers = [&network.master, gradients, &self.first, &self.second, &network.working];
        let by_adam = buffers.map(|flat| flat.narrow(0, 0, self.second.size()[0]));
        let work = slices(&by_adam.each_ref(), lanes).into_iter().enumerate().map(|(lane, flat)| {
            let blocks = orthogonalised(network, self.optimiser).iter().zip(&directions).map(|(alike, direction)| {
                let [weights, gradients, momenta, working] = [0, 1, 2, 4].map(|at| alike.view(buffers[at]));
                [weights, gradients, momenta, working, direction.shallow_clone()]
            });
            let scalars = [&rate, &self.updates, &scale, &skip, &factor, &taken].map(Tensor::shallow_clone);
            (flat, share(blocks, lane, lanes), scalars)
        });
        across(work.collect(), |(flat, matrices, [rate, updates, scale, skip, factor, taken])| {
            for [weights, gradients, momenta, mut working, direction] in matrices {
                muon::update([&weights, &gradients, &momenta], &direction, [&rate, &factor, &taken], hardware);
                working.copy_(&weights);
            }
            hardware.ops.adamw(std::array::from_fn(|at| &flat[at]), &ADAM, [&rate, &updates, &scale, &skip]);
        });
        network.weights_changed();
        self.torn = false;
        Ok(norm)
    }

    /// Muon's, for each shape of matrix. A CPU takes longer to find one than to receive it, so CPUs share them out.
    fn directions(&self, network: &Network, gradients: &Tensor, factor: &Tensor, group: &Group) -> Result<Vec<Tensor>> {
        let (hardware, matrices) = (network.hardware, orthogonalised(network, self.optimiser));
        if matrices.is_empty() {
            return Ok(Vec::new());
        }
        let sizes: Vec<i64> = matrices.iter().map(|alike| alike.shape.iter().product()).collect();
        let all = Tensor::zeros([sizes.iter().sum::<i64>()], (Kind::BFloat16, hardware.device));
        let parts = all.split_with_sizes(&sizes, 0);
        let directions: Vec<_> = parts.iter().zip(matrices).map(|(part, alike)| part.view(alike.shape)).collect();

        let (rank, world) = if hardware.device.is_cuda() { (0, 1) } else { (group.rank(), group.world()) };
        let work = (0..hardware.lanes).map(|lane| {
            let blocks = matrices.iter().zip(&directions);
            let blocks =
                blocks.map(|(alike, into)| [alike.view(gradients), alike.view(&self.first), into.shallow_clone()]);
            let own = share(blocks, rank as usize * hardware.lanes + lane, world as usize * hardware.lanes);
            (own, factor.shallow_clone())
        });
        across(work.collect(), |(blocks, factor)| {
            for [gradients, momenta, mut into] in blocks {
                into.copy_(&muon::direction([&gradients, &momenta], &factor, hardware));
            }
        });
        if world > 1 {
            // Each entry is zero on all ranks but one, so a sum of the bits moves it exactly.
            group.all_reduce(&all.view_dtype(Kind::Int))?;
        }
        Ok(directions)
    }
}

/// Part `at` of `parts` of each stack of blocks, where that has any. The borders of fewer parts are among those of
/// more, so ranks with unlike numbers of lanes still cover every block once.
fn share<const N: usize>(stacks: impl Iterator<Item = [Tensor; N]>, at: usize, parts: usize) -> Vec<[Tensor; N]> {
    let part = |stack: [Tensor; N]| {
        let [start, end] = [at, at + 1].map(|at| stack[0].size()[0] * at as i64 / parts as i64);
        (start < end).then(|| stack.map(|blocks| blocks.slice(0, start, end, 1)))
    };
    stacks.filter_map(part).collect()
}

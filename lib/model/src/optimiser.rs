//! Clipping and the update, over the flat buffers. Every decision is a scalar on the device, so a GPU never waits.

use patois_job::Optimiser;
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
        Self { optimiser, first: master.zeros_like(), second, updates: master.get(0).zeros_like() }
    }

    /// Handles on the state, to save it or to restore it.
    pub fn named(&self) -> Vec<(&'static str, Tensor)> {
        let all = [("first", &self.first), ("second", &self.second), ("updates", &self.updates)];
        all.map(|(name, tensor)| (name, tensor.view([-1]))).into()
    }

    /// Updates by the mean of `gradients` over `count` tokens, unless it is not finite; clears them; gives its norm.
    pub(crate) fn update(&mut self, network: &Network, gradients: &Tensor, count: &Tensor, rate: f64) -> Tensor {
        let lanes = network.hardware.lanes;
        let squares = across(slices(&[gradients], lanes), |part| part[0].dot(&part[0]));
        let norm = Tensor::stack(&squares, 0).sum(None).sqrt() / count;
        let finite = norm.isfinite().to_kind(Kind::Float);
        self.updates += &finite;
        let (rate, scale, skip) = (norm.full_like(rate), (&norm / CLIP).clamp_min(1.0) * count, 1 - finite);

        let (master, matrices) = (&network.master, orthogonalised(network, self.optimiser));
        let scalars = || [&rate, &self.updates, &scale, &skip].map(Tensor::shallow_clone);
        let buffers = [master, gradients, &self.first, &self.second, &network.working];
        let by_adam = buffers.map(|flat| flat.narrow(0, 0, self.second.size()[0]));
        let work = slices(&by_adam.each_ref(), lanes).into_iter().enumerate().map(|(lane, flat)| {
            let share = |group: &Matrices| {
                [master, gradients, &self.first, &network.working]
                    .map(|flat| group.view(flat).tensor_split(lanes as i64, 0).swap_remove(lane))
            };
            (flat, matrices.iter().map(share).collect::<Vec<_>>(), scalars())
        });
        let hardware = network.hardware;
        across(work.collect(), |(flat, matrices, [rate, updates, scale, skip])| {
            for [master, mut gradients, momenta, mut working] in matrices {
                muon::update(
                    [&master, &gradients, &momenta].map(Tensor::shallow_clone),
                    [&rate, &scale, &skip],
                    hardware,
                );
                working.copy_(&master);
                let _ = gradients.zero_();
            }
            hardware.ops.adamw(std::array::from_fn(|at| &flat[at]), &ADAM, [&rate, &updates, &scale, &skip]);
        });
        network.weights_changed();
        norm
    }
}

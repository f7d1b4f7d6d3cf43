//! Clipping and AdamW over the flat buffers. Every decision is a scalar on the device, so a GPU never waits.

use anyhow::Result;
use patois_kernels::shim::{AdamW, fused_adamw};
use tch::{Kind, Tensor};

use crate::network::{Network, across};
use crate::parameters::ALIGNMENT;

const ADAM: AdamW = AdamW { beta1: 0.9, beta2: 0.98, epsilon: 1e-8, weight_decay: 0.01 };
const CLIP: f64 = 5.0;

/// The optimiser's whole state.
pub struct Moments {
    first: Tensor,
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

impl Moments {
    pub(crate) fn new(network: &Network) -> Self {
        let zeros = || network.master.zeros_like();
        Self { first: zeros(), second: zeros(), updates: network.master.get(0).zeros_like() }
    }

    /// Handles on the state, to save it or to restore it.
    pub fn named(&self) -> Vec<(&'static str, Tensor)> {
        let all = [("first", &self.first), ("second", &self.second), ("updates", &self.updates)];
        all.map(|(name, tensor)| (name, tensor.view([-1]))).into()
    }

    /// Updates by the mean of `gradients` over `count` tokens, unless it is not finite; clears them; gives its norm.
    pub(crate) fn update(
        &mut self,
        network: &Network,
        gradients: &Tensor,
        count: &Tensor,
        rate: f64,
    ) -> Result<Tensor> {
        let lanes = network.hardware.lanes;
        let squares = across(slices(&[gradients], lanes), |part| part[0].dot(&part[0]));
        let norm = Tensor::stack(&squares, 0).sum(None).sqrt() / count;
        let finite = norm.isfinite().to_kind(Kind::Float);
        self.updates += &finite;
        let (rate, scale, skip) = (norm.full_like(rate), (&norm / CLIP).clamp_min(1.0) * count, 1 - finite);

        let buffers = [&network.master, gradients, &self.first, &self.second, &network.working];
        let scalars = || [&rate, &self.updates, &scale, &skip].map(Tensor::shallow_clone);
        let work = slices(&buffers, lanes).into_iter().map(|parts| (parts, scalars())).collect();
        let results = across(work, |(mut parts, [rate, updates, scale, skip])| {
            let [master, gradients, first, second, working] = &mut parts[..] else { unreachable!("five buffers") };
            fused_adamw(master, gradients, first, second, &ADAM, &rate, &updates, &scale, &skip)?;
            working.copy_(master);
            let _ = gradients.zero_();
            Ok(())
        });
        results.into_iter().collect::<Result<()>>()?;
        Ok(norm)
    }
}

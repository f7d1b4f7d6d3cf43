//! A transformer with its weights on a device.
//!
//! On a CPU the threads are *lanes*: each takes whole sentences through the whole model, so they meet once a pass
//! instead of once an operation.

use std::cell::Cell;
use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use patois_job::Precision;
use patois_kernels::ops::{self, Ops, Quantised};
use patois_kernels::shim::{cpu_has_bf16, cuda_has_bf16};
use rayon::prelude::*;
use tch::{Device, Kind, Tensor};

use crate::batch::{Packed, Sequence, deal};
use crate::pass::Pass;
use crate::search::Workspace;
use crate::transformer::{Architecture, Transformer};

#[derive(Clone, Copy)]
pub struct Hardware {
    pub device: Device,
    /// Of activations and products. Master weights, gradients and moments are always f32.
    pub kind: Kind,
    pub lanes: usize,
    pub ops: &'static dyn Ops,
    /// Whether generation multiplies 8-bit integers.
    pub quantises: bool,
    /// Whether passes and decoding steps have fixed capacities and are replayed. Only tests want that on a CPU.
    pub graphs: bool,
    /// Whether a group sums its gradients in bf16, during the backward pass. That needs a single lane.
    pub overlaps: bool,
    /// How often passes and batches are halved, to fit in memory.
    pub splits: u32,
}

impl Hardware {
    pub fn new(device: Device, precision: Precision, lanes: usize) -> Self {
        let (bf16, integer) = match (precision, device) {
            (Precision::Bf16, _) => (true, false),
            (Precision::F32, _) => (false, false),
            (_, Device::Cuda(index)) => (cuda_has_bf16(index), false),
            (Precision::Integer, _) => (false, true),
            (Precision::Auto, _) => (cpu_has_bf16(), ops::integers_are_fast()),
        };
        let kind = if bf16 { Kind::BFloat16 } else { Kind::Float };
        let ops = if integer && !bf16 { ops::integer() } else { ops::tuned(device, kind) };
        // Unlike GPUs may choose unlike precisions, but a group must agree on its sums.
        let overlaps = device.is_cuda() && precision != Precision::F32;
        Self { device, kind, lanes, ops, quantises: integer, graphs: device.is_cuda(), overlaps, splits: 0 }
    }

    /// Of training's products.
    pub fn precision(&self) -> Precision {
        match (self.kind, self.quantises) {
            (Kind::BFloat16, _) => Precision::Bf16,
            (_, true) => Precision::Integer,
            (_, false) => Precision::F32,
        }
    }
}

/// Runs one item on each lane. A single one stays on this thread, where the GPU is current.
pub(crate) fn across<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync + Send) -> Vec<R> {
    if items.len() == 1 {
        return items.into_iter().map(work).collect();
    }
    items.into_par_iter().with_max_len(1).map(work).collect()
}

pub struct Network {
    pub(crate) model: Transformer,
    pub(crate) hardware: Hardware,
    pub(crate) master: Tensor,
    /// The master weights in the hardware's precision; the same memory in f32.
    pub(crate) working: Tensor,
    /// Each lane's own handles on the working weights.
    pub(crate) lanes: Vec<Vec<Tensor>>,
    /// Made when generation first needs it, and dropped when the weights change.
    rounded: Cell<Option<Rounded>>,
    /// Each lane's graphs for decoding, which read the working weights where they lie.
    pub(crate) workspaces: Vec<Workspace>,
}

/// The weights for generation in integers.
struct Rounded {
    matrices: Vec<Option<Quantised>>,
    /// Each lane's handles on the master weights, for all that is not a product.
    lanes: Vec<Vec<Tensor>>,
}

impl Network {
    pub fn random(architecture: Architecture, hardware: Hardware, seed: u64) -> Self {
        let model = Transformer::new(architecture);
        let master = model.parameters.initial(seed).to_device(hardware.device);
        Self::with(model, hardware, master)
    }

    /// All zeros, for [`Self::load`] to fill.
    pub fn blank(architecture: Architecture, hardware: Hardware) -> Self {
        let model = Transformer::new(architecture);
        let master = Tensor::zeros([model.parameters.size], (Kind::Float, hardware.device));
        Self::with(model, hardware, master)
    }

    fn with(model: Transformer, hardware: Hardware, master: Tensor) -> Self {
        let working = master.to_kind(hardware.kind);
        let lanes = (0..hardware.lanes).map(|_| model.parameters.views(&working)).collect();
        Self { model, hardware, master, working, lanes, rounded: Cell::default(), workspaces: Vec::new() }
    }

    /// Takes every weight by name. Given an encoder alone, both stacks start from it and cross-attention stays fresh.
    pub fn load(&mut self, weights: Vec<(String, Tensor)>) -> Result<()> {
        let weights: HashMap<_, _> = weights.into_iter().collect();
        let pretrained = !weights.keys().any(|name| name.starts_with("decoder."));
        for (name, mut into) in self.model.parameters.named(&self.master) {
            if pretrained && name.contains(".cross.") {
                continue;
            }
            let name = if pretrained { name.replacen("decoder.", "encoder.", 1) } else { name };
            let weight = weights.get(&name).with_context(|| format!("the weights lack {name}"))?;
            ensure!(weight.size() == into.size(), "{name} is {:?} where {:?} is needed", weight.size(), into.size());
            into.copy_(weight);
        }
        self.master_written();
        Ok(())
    }

    /// Must follow any writing to [`Self::weights`].
    pub fn master_written(&mut self) {
        self.working.copy_(&self.master);
        self.weights_changed();
    }

    pub fn set_splits(&mut self, splits: u32) {
        self.hardware.splits = splits;
    }

    pub(crate) fn weights_changed(&self) {
        self.rounded.take();
    }

    fn round(&self) -> Rounded {
        let views = || self.model.parameters.views(&self.master);
        // Of the tables, only the words' is multiplied.
        let tables = self.model.embedding.tables();
        let round = |(at, weight): (usize, Tensor)| {
            (weight.dim() == 2 && tables[1..].iter().all(|table| table.0 != at)).then(|| Quantised::new(&weight))
        };
        let matrices = across(views().into_iter().enumerate().collect(), round);
        Rounded { matrices, lanes: self.lanes.iter().map(|_| views()).collect() }
    }

    /// Runs each share on a lane, in the precision of generation.
    pub(crate) fn infer<T: Send, R: Send>(
        &mut self,
        shares: Vec<T>,
        work: impl Fn(&Transformer, &Pass, T) -> R + Sync + Send,
    ) -> Vec<R> {
        let mut rounded = self.hardware.quantises.then(|| self.rounded.take().unwrap_or_else(|| self.round()));
        let (ops, matrices, lanes) = match &mut rounded {
            Some(Rounded { matrices, lanes }) => (ops::integer(), &matrices[..], lanes),
            None => (self.hardware.ops, &[][..], &mut self.lanes),
        };
        let model = &self.model;
        let done = across(shares.into_iter().zip(lanes).collect(), |(share, weights)| {
            work(model, &Pass::inference(ops, weights).with_quantised(matrices), share)
        });
        self.rounded.set(rounded);
        done
    }

    /// What the encoder makes of each sequence: `[its tokens, width]`. None may be empty.
    pub fn hidden_states(&mut self, sequences: &[Sequence]) -> Vec<Tensor> {
        const SEQUENCES_AT_ONCE: usize = 64;
        let shares = deal(sequences.iter().enumerate().collect(), self.hardware.lanes, |(_, text)| text.ids.len());
        let encoded = self.infer(shares, |model, pass, share: Vec<(usize, &Sequence)>| {
            let mut placed = Vec::new();
            for batch in share.chunks(SEQUENCES_AT_ONCE) {
                let texts: Vec<_> = batch.iter().map(|&(_, text)| text).collect();
                let (states, mut start) = (model.encode(pass, &Packed::new(pass, &texts)), 0);
                for (place, text) in batch {
                    placed.push((*place, states.narrow(0, start, text.ids.len() as i64)));
                    start += text.ids.len() as i64;
                }
            }
            placed
        });
        let mut placed: Vec<_> = encoded.into_iter().flatten().collect();
        placed.sort_by_key(|&(place, _)| place);
        placed.into_iter().map(|(_, states)| states).collect()
    }

    pub fn architecture(&self) -> Architecture {
        self.model.architecture
    }

    pub fn device(&self) -> Device {
        self.hardware.device
    }

    /// The flat master weights.
    pub fn weights(&self) -> &Tensor {
        &self.master
    }
}

impl Architecture {
    /// Names the parts of a flat buffer of weights or gradients.
    pub fn named(&self, flat: &Tensor) -> Vec<(String, Tensor)> {
        Transformer::new(*self).parameters.named(flat)
    }
}

//! What one thread's pass through the model works with.

use std::cell::Cell;

use patois_kernels::ops::{Dropout, Ops, Quantised};
use patois_kernels::shim::upload;
use tch::{Device, Kind, Tensor};
use xxhash_rust::xxh3::xxh3_64;

use crate::parameters::Parameter;

pub struct Pass<'a> {
    pub ops: &'a dyn Ops,
    weights: &'a [Tensor],
    gradients: &'a [Tensor],
    /// By parameter: the matrices that have an 8-bit form.
    quantised: &'a [Option<Quantised>],
    dropout: Cell<Dropout>,
}

impl<'a> Pass<'a> {
    pub fn training(ops: &'a dyn Ops, weights: &'a [Tensor], gradients: &'a [Tensor], dropout: Dropout) -> Self {
        Self { ops, weights, gradients, quantised: &[], dropout: Cell::new(dropout) }
    }

    pub fn inference(ops: &'a dyn Ops, weights: &'a [Tensor]) -> Self {
        Self::training(ops, weights, &[], Dropout { rate: 0.0, key: 0 })
    }

    pub fn with_quantised(self, quantised: &'a [Option<Quantised>]) -> Self {
        Self { quantised, ..self }
    }

    pub fn quantised(&self, parameter: Parameter) -> Option<&'a Quantised> {
        self.quantised.get(parameter.0)?.as_ref()
    }

    pub fn weight(&self, parameter: Parameter) -> &'a Tensor {
        &self.weights[parameter.0]
    }

    /// The f32 sum that a backward pass adds to.
    pub fn gradient(&self, parameter: Parameter) -> Tensor {
        self.gradients[parameter.0].shallow_clone()
    }

    /// A new mask at every call.
    pub fn dropout(&self) -> Dropout {
        let Dropout { rate, key } = self.dropout.get();
        self.dropout.set(Dropout { rate, key: xxh3_64(&key.to_le_bytes()) });
        self.dropout.get()
    }

    pub fn device(&self) -> Device {
        self.weights[0].device()
    }

    pub fn upload(&self, indices: &[i64]) -> Tensor {
        upload(&Tensor::from_slice(indices), self.device())
    }

    /// Row counts are rounded up to this. Products in bf16 are compiled for each shape, so shapes must recur.
    pub fn row_multiple(&self) -> usize {
        if self.weights[0].kind() == Kind::Float { 1 } else { 16 }
    }
}

use patois_job::Shape;
use patois_kernels::ops::{Affine, Dropout, Saved};
use tch::Tensor;

use crate::parameters::{Init, Parameter, Parameters};
use crate::pass::Pass;

/// `norm(residual + dropout(branch))`, all `[tokens, width]`
pub struct Norm {
    gain: Parameter,
    bias: Parameter,
    epsilon: f64,
}

impl Norm {
    pub fn new(parameters: &mut Parameters, name: &str, shape: Shape) -> Self {
        let width = shape.width as i64;
        Self {
            gain: parameters.add(format!("{name}.norm.weight"), &[width], Init::Constant(1.0)),
            bias: parameters.add(format!("{name}.norm.bias"), &[width], Init::Constant(0.0)),
            epsilon: shape.norm_epsilon,
        }
    }

    fn affine<'a>(&self, pass: &Pass<'a>) -> Affine<'a> {
        Affine { gain: pass.weight(self.gain), bias: pass.weight(self.bias) }
    }

    pub fn forward(&self, pass: &Pass, branch: Tensor, residual: &Tensor, dropout: Dropout) -> (Tensor, Saved) {
        pass.ops.add_norm(branch, residual, self.affine(pass), self.epsilon, dropout)
    }

    /// The gradients of (branch, residual). They may share memory: finish with the first before adding to the second.
    pub fn backward(&self, pass: &Pass, grad: Tensor, saved: Saved) -> (Tensor, Tensor) {
        let sums = Affine { gain: &pass.gradient(self.gain), bias: &pass.gradient(self.bias) };
        pass.ops.add_norm_backward(grad, saved, self.affine(pass), sums)
    }
}

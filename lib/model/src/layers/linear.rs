use patois_kernels::ops::Affine;
use tch::Tensor;

use crate::parameters::{Init, Parameter, Parameters};
use crate::pass::Pass;

/// `[tokens, inputs]` to `[tokens, outputs]`
pub struct Linear {
    /// `[outputs, inputs]`
    pub weight: Parameter,
    pub bias: Parameter,
}

impl Linear {
    pub fn new(parameters: &mut Parameters, name: &str, inputs: i64, outputs: i64) -> Self {
        Self::joined(parameters, name, 1, inputs, outputs)
    }

    /// Several layers over one input, in one product.
    pub fn joined(parameters: &mut Parameters, name: &str, layers: i64, inputs: i64, outputs: i64) -> Self {
        let deviation = (3.0 * inputs as f32).powf(-0.5);
        Self {
            weight: parameters.add_matrices(
                format!("{name}.weight"),
                layers,
                [outputs, inputs],
                Init::Uniform { deviation },
            ),
            bias: parameters.add(format!("{name}.bias"), &[layers * outputs], Init::Constant(0.0)),
        }
    }

    pub fn forward(&self, pass: &Pass, x: &Tensor) -> Tensor {
        match pass.quantised(self.weight) {
            Some(weight) => weight.linear(x, pass.weight(self.bias)),
            None => pass.ops.products().linear(x, pass.weight(self.weight), pass.weight(self.bias)),
        }
    }

    pub fn backward(&self, pass: &Pass, x: &Tensor, grad: &Tensor) -> Tensor {
        self.learn(pass, x, grad, None)
    }

    /// Adds the gradient of `x` to `sum` within the product.
    pub fn backward_into(&self, pass: &Pass, x: &Tensor, grad: &Tensor, sum: &mut Tensor) {
        let _ = self.learn(pass, x, grad, Some(sum));
    }

    fn learn(&self, pass: &Pass, x: &Tensor, grad: &Tensor, sum: Option<&Tensor>) -> Tensor {
        let sums = Affine { gain: &pass.gradient(self.weight), bias: &pass.gradient(self.bias) };
        pass.ops.products().weight_gradients(grad, x, sums);
        pass.ops.products().input_gradient(grad, pass.weight(self.weight), sum)
    }
}

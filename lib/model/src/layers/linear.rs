use tch::{Kind, Tensor};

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
        pass.weight(self.bias).addmm(x, &pass.weight(self.weight).tr())
    }

    pub fn backward(&self, pass: &Pass, x: &Tensor, grad: &Tensor) -> Tensor {
        self.learn(pass, x, grad);
        grad.mm(pass.weight(self.weight))
    }

    /// Adds the gradient of `x` to `sum` within the product.
    pub fn backward_into(&self, pass: &Pass, x: &Tensor, grad: &Tensor, sum: &mut Tensor) {
        self.learn(pass, x, grad);
        let _ = sum.addmm_(grad, pass.weight(self.weight));
    }

    fn learn(&self, pass: &Pass, x: &Tensor, grad: &Tensor) {
        let (mut weight, mut bias) = (pass.gradient(self.weight), pass.gradient(self.bias));
        if x.kind() == Kind::Float {
            let _ = weight.addmm_(&grad.tr(), x);
        } else {
            weight += grad.tr().mm(x);
        }
        bias += grad.sum_dim_intlist(0, false, None);
    }
}

use patois_kernels::ops::Saved;
use tch::Tensor;

use super::{linear::Linear, norm::Norm};
use crate::parameters::Parameters;
use crate::pass::Pass;

/// `[tokens, width]` through `[tokens, 4 × width]` and back, with its residual and norm.
pub struct FeedForward {
    up: Linear,
    down: Linear,
    norm: Norm,
}

pub struct Tape {
    x: Tensor,
    gelu: Saved,
    hidden: Tensor,
    norm: Saved,
}

impl FeedForward {
    pub fn new(parameters: &mut Parameters, name: &str, width: i64) -> Self {
        Self {
            up: Linear::new(parameters, &format!("{name}.up"), width, 4 * width),
            down: Linear::new(parameters, &format!("{name}.down"), 4 * width, width),
            norm: Norm::new(parameters, name, width),
        }
    }

    pub fn forward(&self, pass: &Pass, x: Tensor) -> (Tensor, Tape) {
        let (hidden, gelu) = pass.ops.gelu(self.up.forward(pass, &x));
        let (y, norm) = self.norm.forward(pass, self.down.forward(pass, &hidden), &x, pass.dropout());
        (y, Tape { x, gelu, hidden, norm })
    }

    pub fn backward(&self, pass: &Pass, grad: Tensor, tape: Tape) -> Tensor {
        let (branch, mut residual) = self.norm.backward(pass, grad, tape.norm);
        let hidden = pass.ops.gelu_backward(self.down.backward(pass, &tape.hidden, &branch), tape.gelu);
        self.up.backward_into(pass, &tape.x, &hidden, &mut residual);
        residual
    }
}

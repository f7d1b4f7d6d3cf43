use patois_job::Shape;
use patois_kernels::ops::Saved;
use tch::Tensor;

use super::{linear::Linear, norm::Norm};
use crate::parameters::Parameters;
use crate::pass::Pass;

/// `[tokens, width]` through `[tokens, feed_forward]` and back, with its residual and norm.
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
    pub fn new(parameters: &mut Parameters, name: &str, shape: Shape) -> Self {
        let (width, inner) = (shape.width as i64, shape.feed_forward as i64);
        Self {
            up: Linear::new(parameters, &format!("{name}.up"), width, inner),
            down: Linear::new(parameters, &format!("{name}.down"), inner, width),
            norm: Norm::new(parameters, name, shape),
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

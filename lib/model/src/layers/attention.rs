use patois_job::Shape;
use patois_kernels::ops::{Layout, Lookup, Qkv, Saved};
use tch::Tensor;

use super::{linear::Linear, norm::Norm};
use crate::parameters::Parameters;
use crate::pass::Pass;

/// Multi-head attention with its residual and norm. `x` is `[tokens, width]`; it attends to itself, or to a
/// `memory` of `[other tokens, width]`.
pub struct Attention {
    query: Linear,
    key_value: Linear,
    out: Linear,
    norm: Norm,
    heads: i64,
}

pub struct Tape {
    x: Tensor,
    memory: Tensor,
    input: Qkv,
    attention: Saved,
    mixed: Tensor,
    norm: Saved,
}

fn split(q: &Tensor, keys_values: &Tensor) -> Qkv {
    let width = q.size()[1];
    Qkv { q: q.shallow_clone(), k: keys_values.narrow(1, 0, width), v: keys_values.narrow(1, width, width) }
}

impl Attention {
    pub fn new(parameters: &mut Parameters, name: &str, shape: Shape) -> Self {
        let (width, heads) = (shape.width as i64, shape.heads as i64);
        Self {
            query: Linear::new(parameters, &format!("{name}.query"), width, width),
            key_value: Linear::joined(parameters, &format!("{name}.key_value"), 2, width, width),
            out: Linear::new(parameters, &format!("{name}.out"), width, width),
            norm: Norm::new(parameters, name, shape),
            heads,
        }
    }

    /// `[tokens, 2 × width]`
    pub fn keys_values(&self, pass: &Pass, memory: &Tensor) -> Tensor {
        self.key_value.forward(pass, memory)
    }

    pub fn forward(&self, pass: &Pass, x: Tensor, memory: Option<&Tensor>, layout: &Layout) -> (Tensor, Tape) {
        let memory = memory.unwrap_or(&x).shallow_clone();
        let input = split(&self.query.forward(pass, &x), &self.keys_values(pass, &memory));
        let (mixed, attention) = pass.ops.attention(&input, layout);
        let (y, norm) = self.norm.forward(pass, self.out.forward(pass, &mixed), &x, pass.dropout());
        (y, Tape { x, memory, input, attention, mixed, norm })
    }

    /// One new token a row, over keys and values that are already there.
    pub fn step(&self, pass: &Pass, x: &Tensor, keys_values: &Tensor, lookup: &Lookup) -> Tensor {
        let mixed = pass.ops.attend_cached(&self.query.forward(pass, x), keys_values, lookup, self.heads);
        self.norm.forward(pass, self.out.forward(pass, &mixed), x, pass.dropout()).0
    }

    /// Adds to `memory_grad` if the forward pass had a memory.
    pub fn backward(
        &self,
        pass: &Pass,
        grad: Tensor,
        tape: Tape,
        layout: &Layout,
        memory_grad: Option<&mut Tensor>,
    ) -> Tensor {
        let (branch, mut residual) = self.norm.backward(pass, grad, tape.norm);
        let mixed = self.out.backward(pass, &tape.mixed, &branch);
        let (rows, width) = (tape.memory.size()[0], tape.memory.size()[1]);
        let (query, key_value) = (mixed.empty_like(), Tensor::empty([rows, 2 * width], (mixed.kind(), mixed.device())));
        pass.ops.attention_backward(&mixed, &tape.input, layout, tape.attention, &mut split(&query, &key_value));
        self.query.backward_into(pass, &tape.x, &query, &mut residual);
        self.key_value.backward_into(pass, &tape.memory, &key_value, memory_grad.unwrap_or(&mut residual));
        // The keys' bias cancels in the softmax. Its gradient is rounding noise, which Adam would amplify.
        let _ = pass.gradient(self.key_value.bias).narrow(0, 0, width).zero_();
        residual
    }
}

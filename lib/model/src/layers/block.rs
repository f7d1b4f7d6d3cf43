use patois_job::Shape;
use patois_kernels::ops::Layout;
use tch::Tensor;

use super::attention::{self, Attention};
use super::feed_forward::{self, FeedForward};
use crate::parameters::Parameters;
use crate::pass::Pass;

/// A post-norm layer of either stack, `[tokens, width]` in and out.
pub struct Block {
    pub own: Attention,
    pub cross: Option<Attention>,
    pub feed_forward: FeedForward,
}

/// The encoder's output, as the decoder sees it.
pub struct Memory {
    pub states: Tensor,
    pub layout: Layout,
}

pub struct Tape {
    own: attention::Tape,
    cross: Option<attention::Tape>,
    feed_forward: feed_forward::Tape,
}

impl Block {
    pub fn new(parameters: &mut Parameters, name: &str, shape: Shape, decodes: bool) -> Self {
        Self {
            own: Attention::new(parameters, &format!("{name}.own"), shape),
            cross: decodes.then(|| Attention::new(parameters, &format!("{name}.cross"), shape)),
            feed_forward: FeedForward::new(parameters, &format!("{name}.feed_forward"), shape),
        }
    }

    pub fn forward(&self, pass: &Pass, x: Tensor, layout: &Layout, memory: Option<&Memory>) -> (Tensor, Tape) {
        let (x, own) = self.own.forward(pass, x, None, layout);
        let (x, cross) = match self.cross.as_ref().zip(memory) {
            Some((cross, memory)) => {
                let (x, tape) = cross.forward(pass, x, Some(&memory.states), &memory.layout);
                (x, Some(tape))
            }
            None => (x, None),
        };
        let (x, feed_forward) = self.feed_forward.forward(pass, x);
        (x, Tape { own, cross, feed_forward })
    }

    pub fn backward(
        &self,
        pass: &Pass,
        grad: Tensor,
        tape: Tape,
        layout: &Layout,
        memory: Option<(&Memory, &mut Tensor)>,
    ) -> Tensor {
        let mut grad = self.feed_forward.backward(pass, grad, tape.feed_forward);
        if let (Some(cross), Some(tape), Some((memory, memory_grad))) = (&self.cross, tape.cross, memory) {
            grad = cross.backward(pass, grad, tape, &memory.layout, Some(memory_grad));
        }
        self.own.backward(pass, grad, tape.own, layout, None)
    }
}

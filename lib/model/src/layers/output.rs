use tch::{Device, Tensor};

use super::linear::Linear;
use crate::parameters::{Init, Parameter, Parameters};
use crate::pass::Pass;

/// `[tokens, width]` to `[tokens, vocabulary]`, tied to the word table.
pub struct Output(Linear);

impl Output {
    pub fn new(parameters: &mut Parameters, words: Parameter, vocabulary: i64) -> Self {
        Self(Linear { weight: words, bias: parameters.add("output.bias".into(), &[vocabulary], Init::Constant(0.0)) })
    }

    pub fn logits(&self, pass: &Pass, x: &Tensor) -> Tensor {
        self.0.forward(pass, x)
    }

    /// Each row's loss and the gradient of `x`, which has a label for each row.
    ///
    /// Forward and backward go a chunk of rows at a time, so that the logits never exist whole.
    pub fn learn(&self, pass: &Pass, x: &Tensor, labels: &Tensor, smoothing: f64) -> (Tensor, Tensor) {
        let most = if x.device() == Device::Cpu { 640 } else { 4096 };
        let rows = x.size()[0] as usize;
        let chunk = rows.div_ceil(rows.div_ceil(most)).next_multiple_of(pass.row_multiple());
        let (mut losses, grad) = (Vec::new(), x.zeros_like());
        for start in (0..rows).step_by(chunk) {
            let [x, labels, mut grad] =
                [x, labels, &grad].map(|all| all.narrow(0, start as i64, chunk.min(rows - start) as i64));
            let (part, logits_grad) = pass.ops.cross_entropy(self.logits(pass, &x), &labels, smoothing);
            losses.push(part);
            self.0.backward_into(pass, &x, &logits_grad, &mut grad);
        }
        (Tensor::cat(&losses, 0), grad)
    }
}

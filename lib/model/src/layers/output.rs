use tch::{Device, Kind, Tensor};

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

    /// The summed loss and the gradient of `x`, whose rows past the last label are filler.
    ///
    /// Forward and backward go a chunk of rows at a time, so that the logits never exist whole.
    pub fn learn(&self, pass: &Pass, x: &Tensor, labels: &Tensor, smoothing: f64) -> (Tensor, Tensor) {
        let most = if x.device() == Device::Cpu { 640 } else { 4096 };
        let (rows, labelled) = (x.size()[0] as usize, labels.size()[0] as usize);
        let chunk = rows.div_ceil(rows.div_ceil(most)).next_multiple_of(pass.row_multiple());
        let (mut loss, grad) = (Tensor::zeros([0i64; 0], (Kind::Float, x.device())), x.zeros_like());
        for start in (0..labelled).step_by(chunk) {
            let [start, rows, labelled] =
                [start, chunk.min(rows - start), chunk.min(labelled - start)].map(|n| n as i64);
            let x = x.narrow(0, start, rows);
            let logits = self.logits(pass, &x);
            let (part, mut logits_grad) =
                pass.ops.cross_entropy(logits.narrow(0, 0, labelled), &labels.narrow(0, start, labelled), smoothing);
            if labelled < rows {
                logits.narrow(0, 0, labelled).copy_(&logits_grad);
                let _ = logits.narrow(0, labelled, rows - labelled).zero_();
                logits_grad = logits;
            }
            loss += part;
            self.0.backward_into(pass, &x, &logits_grad, &mut grad.narrow(0, start, rows));
        }
        (loss, grad)
    }
}

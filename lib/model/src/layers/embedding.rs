use patois_job::{POSITIONS, Shape};
use patois_kernels::ops::{Dropout, Saved};
use tch::{Kind, Tensor};

use super::norm::Norm;
use crate::parameters::{Init, Parameter, Parameters};
use crate::pass::Pass;

/// Ids, positions and languages, each `[tokens]`, to `[tokens, width]`. Both stacks share it.
pub struct Embedding {
    pub words: Parameter,
    positions: Parameter,
    languages: Parameter,
    norm: Norm,
}

pub struct Tape {
    indices: [Tensor; 3],
    norm: Saved,
    dropout: Saved,
}

impl Embedding {
    pub fn new(parameters: &mut Parameters, vocabulary: i64, languages: i64, shape: Shape) -> Self {
        let width = shape.width as i64;
        let deviation = (width as f32).powf(-0.5);
        let mut table = |name, rows, init| parameters.add(format!("embedding.{name}"), &[rows, width], init);
        Self {
            words: table("words", vocabulary, Init::Uniform { deviation }),
            positions: table("positions", POSITIONS as i64, Init::Sinusoid { deviation }),
            languages: table("languages", languages, Init::Uniform { deviation: deviation / 2.0 }),
            norm: Norm::new(parameters, "embedding", shape),
        }
    }

    pub fn tables(&self) -> [Parameter; 3] {
        [self.words, self.positions, self.languages]
    }

    pub fn forward(&self, pass: &Pass, indices: [&Tensor; 3]) -> (Tensor, Tape) {
        let [words, positions, languages] =
            std::array::from_fn(|at| pass.weight(self.tables()[at]).index_select(0, indices[at]));
        let (x, norm) = self.norm.forward(pass, words, &(positions + languages), Dropout { rate: 0.0, key: 0 });
        let (x, dropout) = pass.ops.dropout(x, pass.dropout());
        (x, Tape { indices: indices.map(Tensor::shallow_clone), norm, dropout })
    }

    pub fn backward(&self, pass: &Pass, grad: Tensor, tape: Tape) {
        let grad = pass.ops.dropout_backward(grad, tape.dropout);
        let grad = self.norm.backward(pass, grad, tape.norm).1.to_kind(Kind::Float);
        for (table, indices) in self.tables().into_iter().zip(&tape.indices) {
            let _ = pass.gradient(table).index_add_(0, indices, &grad);
        }
    }
}

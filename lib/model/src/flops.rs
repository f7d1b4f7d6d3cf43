//! The floating-point operations that the model needs, and how many a device can do. Only products count.

use anyhow::Result;
use patois_kernels::shim::Moment;
use tch::{Kind, Tensor};

use crate::network::across;
use crate::{Architecture, Example, Hardware};

/// The first of them warms the device up.
const TIMED_PRODUCTS: usize = 8;

impl Architecture {
    /// Of encoding `source` tokens, and predicting `target` tokens from them.
    pub fn forward_flops(&self, source: usize, target: usize) -> f64 {
        let (width, rows, memory) = (self.shape.width, target, source);
        let projections = ((6 * rows + 2 * memory) * width + 2 * rows * self.shape.feed_forward) * width;
        let decoder = self.shape.layers * (projections + 2 * rows * (rows + memory) * width);
        self.encoder_flops(source, target) + 2.0 * decoder as f64
    }

    /// With the output layer.
    fn encoder_flops(&self, rows: usize, predictions: usize) -> f64 {
        let width = self.shape.width;
        let layer = (4 * width + 2 * self.shape.feed_forward) * rows * width + 2 * rows * rows * width;
        2.0 * (self.shape.layers * layer + predictions * width * self.vocabulary) as f64
    }

    /// The backward pass has two products for each of the forward pass.
    pub fn training_flops(&self, example: &Example) -> f64 {
        3.0 * match example {
            Example::Pair { source, target } => self.forward_flops(source.ids.len(), target.ids.len()),
            Example::Masked { text, answers } => self.encoder_flops(text.ids.len(), answers.len()),
        }
    }
}

impl Hardware {
    /// Operations a second in the fastest of a few large products, of the kind that training uses, on all lanes at once.
    pub fn product_rate(&self) -> Result<f64> {
        let (rows, width): (i64, i64) = if self.device.is_cuda() { (8192, 4096) } else { (1024, 512) };
        let lane = |()| {
            // Zeros would be multiplied faster, and random numbers would disturb libtorch's generator.
            let varied = |count| Tensor::arange(count, (Kind::Float, self.device)).sin_().to_kind(self.kind);
            let [x, weight] = [rows, width].map(|rows| varied(rows * width).view([rows, width]));
            let (bias, mut moments) = (varied(width), vec![Moment::now(self.device)?]);
            for _ in 0..TIMED_PRODUCTS {
                drop(self.ops.products().linear(&x, &weight, &bias));
                moments.push(Moment::now(self.device)?);
            }
            let seconds = moments.windows(2).map(|ends| ends[1].seconds_since(&ends[0])).collect::<Result<Vec<_>>>()?;
            Ok((2 * rows * width * width) as f64 / seconds.into_iter().fold(f64::INFINITY, f64::min))
        };
        across(vec![(); self.lanes], lane).into_iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use patois_job::Shape;

    use super::*;
    use crate::Sequence;
    use crate::transformer::Transformer;

    #[test]
    fn one_token_in_each_stack_meets_every_matrix_once() {
        let (width, layers, vocabulary) = (32, 3, 50);
        let shape = Shape { feed_forward: 48, ..Shape::new(width, layers, 2) };
        let model = Architecture { shape, vocabulary, languages: 2, decoder: true };
        let matrices = Transformer::new(model).parameters.matrices;
        let weights = matrices.iter().map(|alike| alike.shape.iter().product::<i64>()).sum::<i64>() as usize;
        let attention = 3 * layers * 2 * width;
        let [source, target] = [0, 1].map(|language| Sequence::sentence(&[], language));
        let flops = model.training_flops(&Example::Pair { source, target });
        assert_eq!(flops, (6 * (weights + attention + vocabulary * width)) as f64);
    }
}

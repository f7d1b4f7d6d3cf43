//! A linear layer's three products in 16-bit integers.

use tch::Tensor;

use super::integer::{Factor, Onto, multiply, output};
use super::rows::{Rows, flat, flat_mut};
use crate::ops::{Affine, Products};

pub struct Integer;

impl Products for Integer {
    fn linear(&self, x: &Tensor, weight: &Tensor, bias: &Tensor) -> Tensor {
        let (x, weight) = (Rows::of(x), Rows::of(weight));
        let mut y = output(x.count, weight.count);
        multiply(Factor::Rows(x), Factor::Rows(weight), Onto::Bias(flat(bias)), &mut y, None);
        y
    }

    fn input_gradient(&self, grad: &Tensor, weight: &Tensor, sum: Option<&Tensor>) -> Tensor {
        let (grad, weight) = (Rows::of(grad), Rows::of(weight));
        let (mut into, onto) = match sum {
            Some(sum) => (sum.shallow_clone(), Onto::Output),
            None => (output(grad.count, weight.width), Onto::Zero),
        };
        multiply(Factor::Rows(grad), Factor::Columns(weight), onto, &mut into, None);
        into
    }

    fn weight_gradients(&self, grad: &Tensor, x: &Tensor, sums: Affine) {
        let (mut weight, mut bias) = (sums.gain.shallow_clone(), sums.bias.shallow_clone());
        let [grad, x] = [grad, x].map(|factor| Factor::Columns(Rows::of(factor)));
        multiply(grad, x, Onto::Output, &mut weight, Some(flat_mut(&mut bias)));
    }

    fn batched(&self, a: &Tensor, b: &Tensor) -> Tensor {
        let (count, rows, columns) = (a.size()[0], a.size()[1], b.size()[2]);
        let products = Tensor::empty([count, rows, columns], (a.kind(), a.device()));
        for at in 0..count {
            let lines = [a.get(at), b.get(at).tr()];
            let turned = lines.each_ref().map(Tensor::tr);
            let [a, b] = [0, 1].map(|side| match lines[side].stride()[1] {
                1 => Factor::Rows(Rows::of(&lines[side])),
                _ => Factor::Columns(Rows::of(&turned[side])),
            });
            multiply(a, b, Onto::Zero, &mut products.get(at), None);
        }
        products
    }
}

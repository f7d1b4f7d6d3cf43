//! Dropout, residual and layer norm in one pass over each row.

use super::math::{Real, dot, sum};
use crate::ops::Dropout;

/// A mask that is a hash of (key, element), so the backward pass draws it again instead of storing it.
#[derive(Clone, Copy)]
struct Mask {
    key: [u32; 2],
    threshold: u32,
    scale: f32,
}

impl Mask {
    fn new(dropout: Dropout) -> Self {
        Self {
            key: [dropout.key as u32, (dropout.key >> 32) as u32],
            threshold: (dropout.rate * 2f64.powi(32)) as u32,
            scale: (1.0 / (1.0 - dropout.rate)) as f32,
        }
    }

    #[inline(always)]
    fn factor(self, element: u32) -> f32 {
        let mut hash = element.wrapping_add(self.key[0]);
        hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b) ^ self.key[1];
        hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
        if hash >= self.threshold { self.scale } else { 0.0 }
    }
}

vectorised! {
    pub fn drop<T: Real>(x: &mut [T], dropout: Dropout) {
        let mask = Mask::new(dropout);
        for (at, x) in x.iter_mut().enumerate() {
            *x = T::of(x.get() * mask.factor(at as u32));
        }
    }

    /// Leaves the normalised sum in `branch`, and gives each row's inverse deviation.
    pub fn forward<T: Real>(
        branch: &mut [T],
        residual: &[T],
        gain: &[T],
        bias: &[T],
        epsilon: f32,
        dropout: Dropout,
        y: &mut [T],
    ) -> Vec<f32> {
        let (width, mask) = (gain.len(), Mask::new(dropout));
        let (bias, mut sums) = (&bias[..width], vec![0.0; width]);
        let mut scales = Vec::with_capacity(y.len() / width);
        for start in (0..y.len()).step_by(width) {
            let (branch, residual) = (&mut branch[start..][..width], &residual[start..][..width]);
            let (y, sums) = (&mut y[start..][..width], &mut sums[..width]);
            for at in 0..width {
                sums[at] = branch[at].get().mul_add(mask.factor((start + at) as u32), residual[at].get());
            }
            let mean = sum(sums) / width as f32;
            sums.iter_mut().for_each(|value| *value -= mean);
            let scale = 1.0 / (dot(sums, sums) / width as f32 + epsilon).sqrt();
            for at in 0..width {
                let normed = sums[at] * scale;
                branch[at] = T::of(normed);
                y[at] = T::of(normed.mul_add(gain[at].get(), bias[at].get()));
            }
            scales.push(scale);
        }
        scales
    }

    /// Leaves the residual's gradient in `grad`, and the branch's in `normed`.
    pub fn backward<T: Real>(
        grad: &mut [T],
        normed: &mut [T],
        scales: &[f32],
        gain: &[T],
        sums: [&mut [f32]; 2],
        dropout: Dropout,
    ) {
        let (width, mask) = (gain.len(), Mask::new(dropout));
        let [gains, biases] = sums;
        let (gains, biases, mut scaled) = (&mut gains[..width], &mut biases[..width], vec![0.0; width]);
        for (row, &scale) in scales.iter().enumerate() {
            let start = row * width;
            let (grad, normed) = (&mut grad[start..][..width], &mut normed[start..][..width]);
            let scaled = &mut scaled[..width];
            for at in 0..width {
                gains[at] = grad[at].get().mul_add(normed[at].get(), gains[at]);
                biases[at] += grad[at].get();
                scaled[at] = grad[at].get() * gain[at].get();
            }
            let (mean, along) = (sum(scaled) / width as f32, dot(scaled, normed) / width as f32);
            for at in 0..width {
                let value = normed[at].get().mul_add(-along, scaled[at] - mean) * scale;
                grad[at] = T::of(value);
                normed[at] = T::of(value * mask.factor((start + at) as u32));
            }
        }
    }
}

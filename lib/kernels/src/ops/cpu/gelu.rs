//! GELU and its slope share an exponential, so the forward pass finds both.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::math::{Real, exp};

vectorised! {
    /// Leaves the slope in `x`.
    pub fn forward<T: Real>(x: &mut [T], y: &mut [T]) {
        for (x, y) in x.iter_mut().zip(y) {
            let value = x.get();
            let bell = exp(-0.5 * value * value);
            // erfc to 1.5e-7: Abramowitz and Stegun, 7.1.26.
            let t = 1.0 / value.abs().mul_add(0.327_591_1 * FRAC_1_SQRT_2, 1.0);
            let terms = [-1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6];
            let tail = 0.5 * t * bell * terms.into_iter().fold(1.061_405_4, |sum: f32, term| sum.mul_add(t, term));
            let below = if value < 0.0 { tail } else { 1.0 - tail };
            *y = T::of(value * below);
            *x = T::of((value * bell).mul_add(0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2, below));
        }
    }

    pub fn backward<T: Real>(grad: &mut [T], slope: &[T]) {
        for (grad, slope) in grad.iter_mut().zip(slope) {
            *grad = T::of(grad.get() * slope.get());
        }
    }
}

//! A step along a given direction, and the momentum's update, in one pass over memory.

use half::bf16;

use super::math::Real;

vectorised! {
    pub fn step(buffers: [&mut [f32]; 3], direction: &[bf16], scalars: [f32; 4]) {
        let ([weights, gradients, momenta], [factor, keep, decay, step]) = (buffers, scalars);
        for (((weight, gradient), momentum), direction) in weights.iter_mut().zip(gradients).zip(momenta).zip(direction) {
            let scaled = std::mem::take(gradient) * factor;
            *momentum = momentum.mul_add(keep, if scaled.is_finite() { scaled } else { 0.0 });
            *weight = direction.get().mul_add(step, *weight * decay);
        }
    }
}

//! Expected counts in fixed point, so that their sums do not depend on how threads share the work.

use std::array::from_fn;

use super::hmm::sum;

#[derive(Clone)]
pub struct Tally<const N: usize>([u64; N]);

impl<const N: usize> Default for Tally<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Tally<N> {
    const UNIT: f32 = 65536.0;

    pub fn add(&mut self, counts: [f32; N]) {
        self.0.iter_mut().zip(counts).for_each(|(sum, count)| *sum += (count * Self::UNIT) as u64);
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum += count);
    }

    pub fn counts(&self) -> [f32; N] {
        self.0.map(|sum| sum as f32 / Self::UNIT)
    }

    /// The distribution, after adding `weight` observations that follow `prior`.
    pub fn smoothed(&self, prior: [f32; N], weight: f32) -> [f32; N] {
        let (counts, scale) = (self.counts(), weight / sum(&prior));
        let total = sum(&counts) + weight;
        from_fn(|outcome| (counts[outcome] + prior[outcome] * scale) / total)
    }
}

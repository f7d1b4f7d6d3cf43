//! Arithmetic without branches or calls, so that the loops around it become vector instructions.

use half::bf16;

use super::rows::Element;

/// Independent partial results in a reduction: one AVX-512 vector, or two of AVX2.
pub const LANES: usize = 16;

/// How activations are stored.
pub trait Real: Element + Copy + Send + Sync + 'static {
    fn get(self) -> f32;
    fn of(value: f32) -> Self;
}

impl Real for f32 {
    #[inline(always)]
    fn get(self) -> f32 {
        self
    }

    #[inline(always)]
    fn of(value: f32) -> Self {
        value
    }
}

impl Real for bf16 {
    #[inline(always)]
    fn get(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    /// Rounds to the nearest, ties to even.
    #[inline(always)]
    fn of(value: f32) -> Self {
        let bits = value.to_bits();
        let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16;
        Self::from_bits(if value.is_nan() { 0x7fc0 } else { rounded as u16 })
    }
}

/// Asks for memory that will soon be read.
#[inline(always)]
pub fn prefetch<T>(_values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for line in _values.chunks(64 / size_of::<T>()) {
        // SAFETY: every x86-64 processor has the instruction, and it cannot fault.
        unsafe { std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(line.as_ptr().cast()) }
    }
}

/// For `x <= 0`, to a relative error of 2e-7. It stops falling at e^-50, well short of slow subnormal numbers.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest integer in the low bits.
    const ROUND: f32 = 12_582_912.0;
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let x = if x < -50.0 { -50.0 } else { x };
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUND);
    let power = shifted - ROUND;
    let rest = power.mul_add(-LN_2[1], power.mul_add(-LN_2[0], x));
    let series = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let near_one = series.into_iter().fold(1.0 / 720.0, |sum: f32, term| sum.mul_add(rest, term));
    near_one * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// Leaves out what follows the last whole vector.
#[inline(always)]
fn fold_into_lanes<T: Real>(values: &[T], start: f32, join: impl Fn(f32, f32) -> f32) -> [f32; LANES] {
    let mut lanes = [start; LANES];
    for chunk in values.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], chunk[lane].get());
        }
    }
    lanes
}

#[inline(always)]
fn fold<T: Real>(values: &[T], start: f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let whole = fold_lanes(fold_into_lanes(values, start, &join), &join);
    values.as_chunks::<LANES>().1.iter().fold(whole, |folded, value| join(folded, value.get()))
}

#[inline(always)]
fn fold_lanes(lanes: [f32; LANES], join: impl Fn(f32, f32) -> f32) -> f32 {
    // If it could see through to the loop that made the lanes, the compiler would run that loop two lanes at a time.
    let lanes = std::hint::black_box(lanes);
    let eight: [f32; 8] = std::array::from_fn(|lane| join(lanes[lane], lanes[lane + 8]));
    let four: [f32; 4] = std::array::from_fn(|lane| join(eight[lane], eight[lane + 4]));
    join(join(four[0], four[2]), join(four[1], four[3]))
}

#[inline(always)]
pub fn sum(values: &[f32]) -> f32 {
    fold(values, 0.0, |a, b| a + b)
}

#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
pub fn max<T: Real>(values: &[T]) -> f32 {
    fold(values, f32::NEG_INFINITY, larger)
}

#[inline(always)]
pub fn lane_maxima<T: Real>(values: &[T]) -> [f32; LANES] {
    fold_into_lanes(values, f32::NEG_INFINITY, larger)
}

#[inline(always)]
pub fn dot<A: Real, B: Real>(a: &[A], b: &[B]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] = a[lane].get().mul_add(b[lane].get(), lanes[lane]);
        }
    }
    a_rest.iter().zip(b_rest).fold(fold_lanes(lanes, |a, b| a + b), |sum, (a, b)| a.get().mul_add(b.get(), sum))
}

/// Over the first `seen` scores; the rest become zero. The length is a multiple of [`LANES`].
#[inline(always)]
pub fn softmax(scores: &mut [f32], seen: usize, scale: f32) {
    for (at, score) in scores.iter_mut().enumerate() {
        *score = if (at as u32) < seen as u32 { *score * scale } else { f32::NEG_INFINITY };
    }
    let top = max(scores);
    for score in scores.iter_mut() {
        *score = if *score == f32::NEG_INFINITY { 0.0 } else { exp(*score - top) };
    }
    let share = 1.0 / sum(scores);
    scores.iter_mut().for_each(|score| *score *= share);
}

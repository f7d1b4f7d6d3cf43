//! The inner loop of an integer product. Its sums are exact, so every instruction set gives the same bits.

use std::ops::Range;

use super::pack::{Lines, PANEL, Words};

/// Rows that are summed at once.
const ROWS: usize = 4;
/// Words in each turn of the inner loop, which is short of issue slots.
const UNROLLED: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instructions {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
}

impl Instructions {
    /// Those that this processor has, the fastest last.
    pub fn available() -> Vec<Self> {
        #[allow(unused_mut)]
        let mut available = vec![Self::Portable];
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            available.push(Self::Avx2);
            if is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vnni") {
                available.push(Self::Avx512Vnni);
            }
        }
        available
    }
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Onto<'a> {
    Zero,
    Bias(&'a [f32]),
    Output,
}

/// A rectangle of `a · bᵀ`, whose first row and column are at multiples of [`super::pack::PADDING`].
#[derive(Clone)]
pub struct Part<'a> {
    pub a: &'a Lines,
    pub b: &'a Lines,
    pub onto: Onto<'a>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// Row 0, column 0.
    pub output: *mut f32,
    pub stride: usize,
}

// SAFETY: parts that run at the same time do not overlap.
unsafe impl Send for Part<'_> {}

impl Part<'_> {
    /// A word holds four bytes if `BYTES` (`a`'s unsigned), else two 16-bit integers.
    ///
    /// # Safety
    /// The processor has `instructions`, the rectangle lies within the output and both factors, and nothing else
    /// touches it meanwhile.
    pub unsafe fn multiply<const BYTES: bool>(&self, instructions: Instructions) {
        assert!(self.a.depth == self.b.depth && self.b.interleaved);
        // SAFETY: the caller's promise.
        unsafe {
            match instructions {
                Instructions::Portable => self.tiles::<Words, 4, BYTES>(),
                #[cfg(target_arch = "x86_64")]
                Instructions::Avx2 => super::x86::avx2::<BYTES>(self),
                #[cfg(target_arch = "x86_64")]
                Instructions::Avx512Vnni => super::x86::avx512_vnni::<BYTES>(self),
            }
        }
    }

    /// `PANELS` panels of `b` stay in the first-level cache while the rows of `a` go by.
    #[inline(always)]
    pub(super) unsafe fn tiles<V: Vector, const PANELS: usize, const BYTES: bool>(&self) {
        let whole = self.rows.end - self.rows.len() % ROWS;
        for column in self.columns.clone().step_by(PANELS * PANEL) {
            // SAFETY: the caller's promise; factors are padded to whole tiles.
            unsafe {
                for row in (self.rows.start..whole).step_by(ROWS) {
                    match self.a.interleaved {
                        true => self.tile::<V, ROWS, PANELS, BYTES>(row, column, [1, PANEL]),
                        false => self.tile::<V, ROWS, PANELS, BYTES>(row, column, [self.a.stride, 1]),
                    }
                }
                for row in whole..self.rows.end {
                    self.tile::<V, 1, PANELS, BYTES>(row, column, [0, if self.a.interleaved { PANEL } else { 1 }]);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn tile<V: Vector, const ROWS: usize, const PANELS: usize, const BYTES: bool>(
        &self,
        row: usize,
        column: usize,
        [row_step, depth_step]: [usize; 2],
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let (a, b) = (self.a.line(row), self.b.line(column));
            let output = self.output.add(row * self.stride + column);
            let mut sums = [[V::splat(0); PANELS]; ROWS];
            for (at, sums) in sums.iter_mut().enumerate() {
                for (panel, sum) in sums.iter_mut().enumerate() {
                    V::prefetch(output.wrapping_add(at * self.stride + panel * PANEL));
                    if BYTES {
                        *sum = V::load(self.b.offsets.as_ptr().add(column + panel * PANEL));
                    }
                }
            }
            let whole = self.a.depth - self.a.depth % UNROLLED;
            let (steps, place) = ([row_step, self.b.stride], |word| (a.add(word * depth_step), b.add(word * PANEL)));
            for first in (0..whole).step_by(UNROLLED) {
                for word in 0..UNROLLED {
                    add_word::<V, ROWS, PANELS, BYTES>(&mut sums, place(first + word), steps);
                }
            }
            for word in whole..self.a.depth {
                add_word::<V, ROWS, PANELS, BYTES>(&mut sums, place(word), steps);
            }
            for (at, sums) in sums.iter().enumerate() {
                for (panel, sum) in sums.iter().enumerate() {
                    let (first, output) =
                        (column + panel * PANEL, output.wrapping_add(at * self.stride + panel * PANEL));
                    match self.columns.end.saturating_sub(first) {
                        PANEL.. => self.store(sum.words(), row + at, first, output, PANEL),
                        count => self.store(sum.words(), row + at, first, output, count),
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store(&self, sums: Words, row: usize, column: usize, output: *mut f32, count: usize) {
        let mut values = [0.0; PANEL];
        // SAFETY: `count` columns lie within the output and the bias, and the scales are padded.
        unsafe {
            match self.onto {
                Onto::Zero => {}
                Onto::Bias(bias) => values.as_mut_ptr().copy_from(bias.as_ptr().wrapping_add(column), count),
                Onto::Output => values.as_mut_ptr().copy_from(output, count),
            }
            let (scale, scales) = (*self.a.scales.get_unchecked(row), self.b.scales.as_ptr().add(column));
            for (at, value) in values.iter_mut().enumerate() {
                *value = (sums.0[at] as f32 * scale).mul_add(*scales.add(at), *value);
            }
            output.copy_from(values.as_ptr(), count);
        }
    }
}

#[inline(always)]
unsafe fn add_word<V: Vector, const ROWS: usize, const PANELS: usize, const BYTES: bool>(
    sums: &mut [[V; PANELS]; ROWS],
    (a, b): (*const i32, *const i32),
    [row_step, panel_step]: [usize; 2],
) {
    // SAFETY: as for a tile.
    unsafe {
        let mut columns = [V::splat(0); PANELS];
        for (panel, column) in columns.iter_mut().enumerate() {
            *column = V::load(b.add(panel * panel_step));
        }
        for (at, sums) in sums.iter_mut().enumerate() {
            let a = V::splat(*a.add(at * row_step));
            for (sum, &b) in sums.iter_mut().zip(&columns) {
                *sum = sum.add_products::<BYTES>(a, b);
            }
        }
    }
}

/// [`PANEL`] words in registers. Every method needs the processor to have the type's instructions.
pub(super) trait Vector: Copy {
    unsafe fn splat(word: i32) -> Self;
    unsafe fn load(words: *const i32) -> Self;
    /// Adds to each word the dot product of the same words of `a` and `b`.
    unsafe fn add_products<const BYTES: bool>(self, a: Self, b: Self) -> Self;
    unsafe fn words(self) -> Words;
    unsafe fn prefetch(_address: *const f32) {}
}

impl Vector for Words {
    unsafe fn splat(word: i32) -> Self {
        Self([word; PANEL])
    }

    unsafe fn load(words: *const i32) -> Self {
        // SAFETY: the caller points at a panel's words.
        unsafe { words.cast::<Self>().read_unaligned() }
    }

    unsafe fn add_products<const BYTES: bool>(self, a: Self, b: Self) -> Self {
        let dot = |a: i32, b: i32| match BYTES {
            true => a.to_le_bytes().into_iter().zip(b.to_le_bytes()).map(|(a, b)| a as i32 * b as i8 as i32).sum(),
            false => (a as i16 as i32) * (b as i16 as i32) + (a >> 16) * (b >> 16),
        };
        Self(std::array::from_fn(|at| self.0[at].wrapping_add(dot(a.0[at], b.0[at]))))
    }

    unsafe fn words(self) -> Words {
        self
    }
}

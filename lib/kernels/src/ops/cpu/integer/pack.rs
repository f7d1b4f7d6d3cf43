//! Rounds the factors of a product to integers, and lays them out for its inner loop.
//!
//! A *line* is one of the vectors whose dot products are taken. Each has its own scale.

use std::ops::Range;

use crate::ops::cpu::math::{dot, prefetch};
use crate::ops::cpu::rows::Rows;

/// Lines that lie word by word side by side.
pub const PANEL: usize = 16;
/// The most lines that a tile reads.
pub const PADDING: usize = 4 * PANEL;

/// A 16-bit line is scaled to this Euclidean length. By Cauchy and Schwarz no dot product of two can then overflow.
const LENGTH: f32 = 32_700.0;
/// Keeps the scale of a line of zeros finite, and sums of squares clear of slow subnormal numbers.
const TINY_SQUARE: f32 = 1e-30;
/// Adding this leaves the nearest integer in the low bits.
const ROUND: f32 = 12_582_912.0;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Words(pub [i32; PANEL]);

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Halves,
    /// Bytes shifted up by 128, since the instructions want one factor unsigned.
    Inputs,
    /// Bytes of which no two neighbours add up to more than 128 in size, so that AVX2's 16-bit sums are exact.
    Weights,
}

#[derive(Default)]
pub struct Lines {
    words: Vec<Words>,
    /// Words in a line.
    pub depth: usize,
    /// In panels, or else one line after another.
    pub interleaved: bool,
    /// Words from one panel, or line, to the next.
    pub stride: usize,
    pub scales: Vec<f32>,
    /// What makes up for the shift of the inputs.
    pub offsets: Vec<i32>,
    /// After [`Self::pack_columns`], the sum of each line before rounding.
    pub totals: Vec<f32>,
}

impl Lines {
    /// The padding holds stale numbers, whose products are never stored.
    fn reshape(&mut self, count: usize, depth: usize, interleaved: bool) {
        let padded = count.next_multiple_of(PADDING);
        // A stride that is a power of two would crowd everything into a few sets of the cache.
        let stride = if interleaved { (depth | 1) * PANEL } else { depth };
        let size = padded / PANEL * (depth | 1);
        (self.depth, self.interleaved, self.stride) = (depth, interleaved, stride);
        if self.words.len() < size {
            self.words.resize(size, Words([0; PANEL]));
        }
        self.scales.resize(padded, 0.0);
        self.offsets.resize(padded, 0);
    }

    /// Where a line's first word is.
    #[inline(always)]
    pub fn line(&self, line: usize) -> *const i32 {
        let start = if self.interleaved { line / PANEL * self.stride + line % PANEL } else { line * self.stride };
        self.words.as_ptr().cast::<i32>().wrapping_add(start)
    }

    /// Each row of `from`, within `columns`, is a line.
    pub fn pack_rows(&mut self, from: Rows<f32>, columns: Range<usize>, format: Format, interleaved: bool) {
        let depth = columns.len().div_ceil(if format == Format::Halves { 2 } else { 4 });
        self.reshape(from.count, depth, interleaved);
        round_rows(self, from, columns, format);
    }

    /// Each column of `from`, within `rows`, is a line of 16-bit integers.
    pub fn pack_columns(&mut self, from: Rows<f32>, rows: Range<usize>) {
        self.reshape(from.width, rows.len().div_ceil(2), true);
        self.totals.clear();
        self.totals.resize(from.width, 0.0);
        round_columns(self, from, rows);
    }
}

fn flat(words: &mut [Words]) -> &mut [i32] {
    // SAFETY: `Words` is an array of them, without padding.
    unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), words.len() * PANEL) }
}

#[inline(always)]
fn rounded(value: f32, factor: f32) -> u32 {
    value.mul_add(factor, ROUND).to_bits()
}

#[inline(always)]
fn halves(pair: [f32; 2], factor: f32) -> i32 {
    (rounded(pair[0], factor) & 0xffff | rounded(pair[1], factor) << 16) as i32
}

/// The largest of `size` over groups of `N`. Sizes compare as their bits do, by which a NaN beats every number.
#[inline(always)]
fn largest<const N: usize>(values: &[f32], size: impl Fn(&[f32]) -> f32) -> f32 {
    let (groups, rest) = values.as_chunks::<N>();
    let bits = groups.iter().map(|group| size(group).to_bits()).fold(size(rest).to_bits(), u32::max);
    f32::from_bits(bits.max(TINY_SQUARE.sqrt().to_bits()))
}

/// Gives the line's scale and offset. A line that is not finite has a scale that is not, and so has its products.
#[inline(always)]
fn round_line(values: &[f32], format: Format, words: &mut [i32]) -> (f32, i32) {
    let size = |group: &[f32]| group.iter().map(|value| value.abs()).sum::<f32>().abs();
    let scale = match format {
        Format::Halves => (dot(values, values) + TINY_SQUARE).sqrt() / LENGTH,
        Format::Inputs => largest::<1>(values, size) / 127.0,
        Format::Weights => largest::<2>(values, size) / 127.0,
    };
    let factor = 1.0 / scale;
    words[words.len() - 1] = 0;
    if format == Format::Halves {
        // SAFETY: any bits are integers.
        let halves = unsafe { words.align_to_mut::<u16>().1 };
        halves.iter_mut().zip(values).for_each(|(half, &value)| *half = rounded(value, factor) as u16);
        return (scale, 0);
    }
    // SAFETY: as above.
    let (bytes, shift) = (unsafe { words.align_to_mut::<u8>().1 }, if format == Format::Inputs { 128 } else { 0 });
    bytes.iter_mut().zip(values).for_each(|(byte, &value)| *byte = rounded(value, factor) as u8 ^ shift);
    let total = if format == Format::Weights { bytes.iter().map(|&byte| i32::from(byte as i8)).sum() } else { 0 };
    (scale, -128 * total)
}

vectorised! {
    fn round_rows(lines: &mut Lines, from: Rows<f32>, columns: Range<usize>, format: Format) {
        let Lines { words, depth, interleaved, stride, scales, offsets, .. } = lines;
        let (depth, stride) = (*depth, *stride);
        let mut apart = vec![0; if *interleaved { PANEL * depth } else { 0 }];
        for first in (0..from.count).step_by(PANEL) {
            let into = if *interleaved { &mut apart[..] } else { &mut flat(words)[first * depth..] };
            for (row, words) in (first..from.count.min(first + PANEL)).zip(into.chunks_exact_mut(depth)) {
                prefetch(&from.row((row + 2).min(from.count - 1))[columns.clone()]);
                (scales[row], offsets[row]) = round_line(&from.row(row)[columns.clone()], format, words);
            }
            if *interleaved {
                let panel = &mut words[first / PANEL * stride / PANEL..][..depth];
                for (line, words) in apart.chunks_exact(depth).take(PANEL).enumerate() {
                    panel.iter_mut().zip(words).for_each(|(into, &word)| into.0[line] = word);
                }
            }
        }
    }

    fn round_columns(lines: &mut Lines, from: Rows<f32>, rows: Range<usize>) {
        const AT_ONCE: usize = 4;
        let (width, zeros) = (from.width, vec![0.0; from.width]);
        let row = |row: usize| if row < rows.end { &from.row(row)[..width] } else { &zeros[..width] };
        let (mut factors, totals) = (vec![TINY_SQUARE; width], &mut lines.totals[..width]);
        for first in rows.clone().step_by(AT_ONCE) {
            let (rows, squares) = (std::array::from_fn::<_, AT_ONCE, _>(|at| row(first + at)), &mut factors[..width]);
            for column in 0..width {
                let values = rows.map(|row| row[column]);
                squares[column] = values.iter().fold(squares[column], |sum, value| value.mul_add(*value, sum));
                totals[column] += values.iter().sum::<f32>();
            }
        }
        for (factor, scale) in factors.iter_mut().zip(&mut lines.scales) {
            *scale = factor.sqrt() / LENGTH;
            *factor = 1.0 / *scale;
        }

        let (step, whole) = (lines.stride / PANEL, width - width % PANEL);
        for (word, first) in rows.clone().step_by(2).enumerate() {
            let (low, high) = (row(first), row(first + 1));
            let panels = low.as_chunks::<PANEL>().0.iter().zip(high.as_chunks::<PANEL>().0);
            for (panel, ((low, high), factors)) in panels.zip(factors.as_chunks::<PANEL>().0).enumerate() {
                let words = std::array::from_fn(|at| halves([low[at], high[at]], factors[at]));
                lines.words[panel * step + word] = Words(words);
            }
            for column in whole..width {
                let words = &mut lines.words[column / PANEL * step + word];
                words.0[column % PANEL] = halves([low[column], high[column]], factors[column]);
            }
        }
    }
}

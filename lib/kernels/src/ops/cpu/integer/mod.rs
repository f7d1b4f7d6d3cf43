//! Matrix products of f32 tensors through integers, of which a CPU multiplies two or four times as many at once.
//!
//! Training rounds both factors to 16 bits, which is several times closer than bf16. Generation rounds them to 8.

mod pack;
#[cfg(test)]
mod tests;
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::cell::Cell;
use std::ops::Range;
use std::sync::LazyLock;

use tch::{Device, Kind, Tensor};

use super::cap::is_capped_below;
use super::rows::{Rows, RowsMut, flat};
use pack::{Format, Lines, PADDING};
pub use tile::Onto;
use tile::{Instructions, Part};

/// The most words of a line that are multiplied in one go, so that a panel fits the first-level cache.
const DEPTH: usize = 256;
/// Words of the first factor that stay in the second-level cache.
const BLOCK: usize = 1 << 15;
/// Multiplications of words that are worth handing to another thread.
const SHARE: usize = 1 << 18;

static FASTEST: LazyLock<Instructions> = LazyLock::new(|| {
    let mut available = Instructions::available();
    available.truncate(if is_capped_below("AVX512_CORE_VNNI") { 2 } else { usize::MAX });
    available[available.len() - 1]
});

/// Whether these products beat libtorch's in f32 here.
pub fn integers_are_fast() -> bool {
    match *FASTEST {
        Instructions::Portable => false,
        // libtorch would use vectors twice as wide.
        #[cfg(target_arch = "x86_64")]
        Instructions::Avx2 => !is_x86_feature_detected!("avx512f") || is_capped_below("AVX512_CORE"),
        #[cfg(target_arch = "x86_64")]
        Instructions::Avx512Vnni => true,
    }
}

thread_local! {
    static SCRATCH: Cell<[Lines; 2]> = Cell::default();
}

fn with_scratch(work: impl FnOnce(&mut [Lines; 2])) {
    let mut scratch = SCRATCH.take();
    work(&mut scratch);
    SCRATCH.set(scratch);
}

/// Even blocks of at most `most`, each but the last a multiple of 32.
fn blocks(depth: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let size = depth.div_ceil(depth.div_ceil(most)).next_multiple_of(32);
    (0..depth).step_by(size).map(move |start| start..depth.min(start + size))
}

/// A factor's lines, as they lie in memory.
#[derive(Clone, Copy)]
pub enum Factor<'a> {
    Rows(Rows<'a, f32>),
    Columns(Rows<'a, f32>),
}

impl Factor<'_> {
    /// (lines, depth)
    fn size(self) -> (usize, usize) {
        match self {
            Self::Rows(from) => (from.count, from.width),
            Self::Columns(from) => (from.width, from.count),
        }
    }

    fn pack(self, into: &mut Lines, block: Range<usize>, interleaved: bool) {
        match self {
            Self::Rows(from) => into.pack_rows(from, block, Format::Halves, interleaved),
            Self::Columns(from) => into.pack_columns(from, block),
        }
    }
}

/// Adds the dot product of line `i` of `a` and line `j` of `b` to `onto`, as row `i` and column `j` of `output`.
/// The sum of each of `a`'s columns is added to `totals`.
pub fn multiply(a: Factor, b: Factor, onto: Onto, output: &mut Tensor, totals: Option<&mut [f32]>) {
    multiply_with(*FASTEST, [a, b], onto, output, totals);
}

fn multiply_with(
    instructions: Instructions,
    [a, b]: [Factor; 2],
    mut onto: Onto,
    output: &mut Tensor,
    mut totals: Option<&mut [f32]>,
) {
    let (mut output, (rows, depth), (columns, other_depth)) = (RowsMut::of(output), a.size(), b.size());
    assert!(output.size() == (rows, columns) && depth == other_depth);
    assert!(totals.is_none() || matches!(a, Factor::Columns(_)));
    with_scratch(|[left, right]| {
        for block in blocks(depth, 2 * DEPTH) {
            a.pack(left, block.clone(), false);
            b.pack(right, block, true);
            if let Some(totals) = &mut totals {
                totals.iter_mut().zip(&left.totals).for_each(|(total, part)| *total += part);
            }
            run::<false>(instructions, left, right, onto, &mut output);
            onto = Onto::Output;
        }
    });
}

fn run<const BYTES: bool>(instructions: Instructions, a: &Lines, b: &Lines, onto: Onto, output: &mut RowsMut<f32>) {
    let ((rows, columns), (output, stride)) = (output.size(), output.raw());
    assert!(rows <= a.scales.len() && columns <= b.scales.len());
    assert!(!matches!(onto, Onto::Bias(bias) if bias.len() != columns));
    share::<BYTES>(instructions, Part { a, b, onto, rows: 0..rows, columns: 0..columns, output, stride });
}

/// Halves the work until its rows fit the cache. On a thread of the pool it goes on halving, so that idle threads can
/// take over: those of lanes that have finished, or that a single sentence leaves without work.
fn share<const BYTES: bool>(instructions: Instructions, part: Part) {
    let middle = |range: &Range<usize>| range.start + (range.len() / 2).next_multiple_of(PADDING);
    let (rows, columns, depth) = (part.rows.len(), part.columns.len(), part.a.depth);
    // A few rows take as long as the weights take to arrive.
    let shared = rayon::current_thread_index().is_some() && rows.max(4) * columns * depth >= 2 * SHARE;
    let (mut first, mut second) = (part.clone(), part);
    if rows > PADDING && rows * depth > BLOCK {
        (first.rows.end, second.rows.start) = (middle(&first.rows), middle(&first.rows));
    } else if shared && columns > 2 * PADDING {
        (first.columns.end, second.columns.start) = (middle(&first.columns), middle(&first.columns));
    } else {
        // SAFETY: `instructions` is available, `run` checked the sizes, and halves do not overlap.
        return unsafe { first.multiply::<BYTES>(instructions) };
    }
    let [first, second] = [first, second].map(|part| move || share::<BYTES>(instructions, part));
    if shared {
        rayon::join(first, second);
    } else {
        first();
        second();
    }
}

/// A linear layer with its weights rounded to 8 bits and laid out once, for generation.
pub struct Quantised {
    blocks: Vec<(Range<usize>, Lines)>,
    outputs: usize,
}

impl Quantised {
    /// `weight` is `[outputs, inputs]`, in f32 on the CPU.
    pub fn new(weight: &Tensor) -> Self {
        let weight = Rows::of(weight);
        let pack = |block: Range<usize>| {
            let mut lines = Lines::default();
            lines.pack_rows(weight, block.clone(), Format::Weights, true);
            (block, lines)
        };
        Self { blocks: blocks(weight.width, 4 * DEPTH).map(pack).collect(), outputs: weight.count }
    }

    /// Each row of `x` is rounded by itself, so its result does not depend on the others.
    pub fn linear(&self, x: &Tensor, bias: &Tensor) -> Tensor {
        self.linear_with(*FASTEST, x, bias)
    }

    fn linear_with(&self, instructions: Instructions, x: &Tensor, bias: &Tensor) -> Tensor {
        let (x, mut onto) = (Rows::of(x), Onto::Bias(flat(bias)));
        assert_eq!(self.blocks.last().map(|(block, _)| block.end), Some(x.width));
        let mut y = output(x.count, self.outputs);
        with_scratch(|[inputs, _]| {
            for (block, weights) in &self.blocks {
                inputs.pack_rows(x, block.clone(), Format::Inputs, false);
                run::<true>(instructions, inputs, weights, onto, &mut RowsMut::of(&mut y));
                onto = Onto::Output;
            }
        });
        y
    }
}

pub fn output(rows: usize, columns: usize) -> Tensor {
    Tensor::empty([rows as i64, columns as i64], (Kind::Float, Device::Cpu))
}

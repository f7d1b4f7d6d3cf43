//! Which packed rows attend to which.

use std::cell::OnceCell;
use std::ops::Range;

use tch::{Device, Tensor};

use crate::shim::upload;

/// Sentence `i` of the queries attends to sentence `i` of the keys. No sentence is empty.
pub struct Layout {
    pub(super) heads: i64,
    pub(super) causal: bool,
    pub(super) queries: Spans,
    pub(super) keys: Spans,
}

impl Layout {
    /// Offsets start at 0 and end at the number of rows.
    pub fn new(query_offsets: &[usize], key_offsets: &[usize], heads: i64, causal: bool) -> Self {
        assert_eq!(query_offsets.len(), key_offsets.len());
        Self { heads, causal, queries: Spans::new(query_offsets), keys: Spans::new(key_offsets) }
    }

    pub(super) fn sentences(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.queries.ranges().zip(self.keys.ranges())
    }
}

/// The forms that a device needs are built on the host when first asked for, and serve every layer.
pub(super) struct Spans {
    offsets: Vec<usize>,
    on_device: OnceCell<Tensor>,
    padding: OnceCell<Padding>,
}

/// Maps packed rows to a `[sentences, longest]` grid and back.
pub(super) struct Padding {
    pub rows: Tensor,
    pub spare: Tensor,
    pub cells: Tensor,
}

impl Spans {
    fn new(offsets: &[usize]) -> Self {
        Self { offsets: offsets.to_vec(), on_device: OnceCell::new(), padding: OnceCell::new() }
    }

    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|pair| pair[0]..pair[1])
    }

    pub fn longest(&self) -> usize {
        self.ranges().map(|range| range.len()).max().unwrap_or(0)
    }

    pub fn offsets(&self, device: Device) -> &Tensor {
        self.on_device.get_or_init(|| {
            upload(&Tensor::from_slice(&self.offsets.iter().map(|&at| at as i32).collect::<Vec<_>>()), device)
        })
    }

    pub fn padding(&self, device: Device) -> &Padding {
        self.padding.get_or_init(|| {
            let longest = self.longest();
            let (mut rows, mut spare, mut cells) = (Vec::new(), Vec::new(), Vec::new());
            for range in self.ranges() {
                cells.extend((rows.len()..rows.len() + range.len()).map(|cell| cell as i64));
                rows.extend((0..longest).map(|at| (range.start + at).min(range.end - 1) as i64));
                spare.extend((0..longest).map(|at| at >= range.len()));
            }
            Padding {
                rows: upload(&Tensor::from_slice(&rows), device),
                spare: upload(&Tensor::from_slice(&spare), device).view([-1, longest as i64]),
                cells: upload(&Tensor::from_slice(&cells), device),
            }
        })
    }
}

/// The cache slots that each decoded row sees. Beams reorder this table, so the cache itself is never moved.
pub struct Lookup {
    /// `[rows, span]`, every entry a slot that has been written.
    pub slots: Tensor,
    /// `[rows]`: how many of a row's slots count; all of them if `None`.
    pub lengths: Option<Tensor>,
}

impl Lookup {
    pub fn select(&self, rows: &Tensor) -> Self {
        Self {
            slots: self.slots.index_select(0, rows),
            lengths: self.lengths.as_ref().map(|lengths| lengths.index_select(0, rows)),
        }
    }
}

//! Which packed rows attend to which.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use tch::{Device, Kind, Tensor};

use crate::shim::upload;

/// Sentence `i` of the queries attends to sentence `i` of the keys. No sentence is empty.
pub struct Layout {
    pub(super) heads: i64,
    pub(super) causal: bool,
    pub(super) queries: Rc<Spans>,
    pub(super) keys: Rc<Spans>,
}

impl Layout {
    pub fn new(queries: &Rc<Spans>, keys: &Rc<Spans>, heads: i64, causal: bool) -> Self {
        Self { heads, causal, queries: queries.clone(), keys: keys.clone() }
    }

    pub(super) fn sentences(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.queries.ranges().zip(self.keys.ranges())
    }
}

/// Where the sentences lie. The forms that a device needs are built when first asked for, and serve every layer.
pub struct Spans {
    /// `None` if only a GPU knows them.
    offsets: Option<Vec<usize>>,
    longest: usize,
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
    /// Offsets start at 0 and end at the number of rows.
    pub fn new(offsets: &[usize]) -> Rc<Self> {
        let longest = offsets.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
        Rc::new(Self { offsets: Some(offsets.to_vec()), longest, on_device: OnceCell::new(), padding: OnceCell::new() })
    }

    /// For a graph, whose offsets change between replays. On a GPU, only flash attention can use this.
    pub fn on_device(offsets: &Tensor, longest: usize) -> Rc<Self> {
        let on_host = (offsets.device() == Device::Cpu).then(|| {
            let offsets = Vec::<i64>::try_from(offsets).expect("offsets are integers");
            assert!(offsets.windows(2).all(|pair| (1..=longest as i64).contains(&(pair[1] - pair[0]))));
            offsets.into_iter().map(|offset| offset as usize).collect()
        });
        Rc::new(Self {
            offsets: on_host,
            longest,
            on_device: offsets.to_kind(Kind::Int).into(),
            padding: OnceCell::new(),
        })
    }

    fn on_host(&self) -> &[usize] {
        self.offsets.as_deref().expect("these operations need the offsets on the host")
    }

    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.on_host().windows(2).map(|pair| pair[0]..pair[1])
    }

    /// No sentence is longer.
    pub(super) fn longest(&self) -> usize {
        self.longest
    }

    pub(super) fn offsets(&self, device: Device) -> &Tensor {
        self.on_device.get_or_init(|| {
            upload(&Tensor::from_slice(&self.on_host().iter().map(|&at| at as i32).collect::<Vec<_>>()), device)
        })
    }

    pub(super) fn padding(&self, device: Device) -> &Padding {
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
    /// Whether each row's slots lie side by side.
    pub(super) consecutive: bool,
    /// The form that flash attention reads, which serves every layer.
    pub(super) varlen: OnceCell<[Tensor; 3]>,
}

impl Lookup {
    pub fn new(slots: Tensor, lengths: Option<Tensor>) -> Self {
        Self { slots, lengths, consecutive: false, varlen: OnceCell::new() }
    }

    /// Each row sees the slots from its start on, `span` of them at most.
    pub fn runs(starts: &Tensor, lengths: Tensor, span: i64) -> Self {
        let within = Tensor::arange(span, (Kind::Int64, starts.device())).minimum(&(&lengths - 1_i64).unsqueeze(1));
        Self { consecutive: true, ..Self::new(within + starts.unsqueeze(1), Some(lengths)) }
    }

    pub fn select(&self, rows: &Tensor) -> Self {
        let lengths = self.lengths.as_ref().map(|lengths| lengths.index_select(0, rows));
        Self { consecutive: self.consecutive, ..Self::new(self.slots.index_select(0, rows), lengths) }
    }
}

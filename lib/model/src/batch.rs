//! Training examples, and how they are dealt out and packed without padding.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::rc::Rc;

use patois_corpus::{EOS, PAD};
use patois_kernels::ops::{NO_LABEL, Spans};
use tch::Tensor;

use crate::pass::Pass;
use crate::size::{Part, Size};

/// Tokens that attend to each other: a sentence, or several.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sequence {
    pub ids: Vec<u32>,
    pub positions: Vec<u16>,
    pub languages: Vec<u16>,
    /// The loss of its predictions is also summed under this number, which is below [`crate::TALLIES`].
    pub tally: u8,
}

impl Sequence {
    pub fn sentence(ids: &[u32], language: usize) -> Self {
        let mut sequence = Self::default();
        sequence.push(ids, language, 0);
        sequence
    }

    /// Appends a sentence and its end mark, with positions from `start`.
    pub fn push(&mut self, ids: &[u32], language: usize, start: usize) {
        self.ids.extend(ids.iter().chain([&EOS]));
        self.positions.extend((start..=start + ids.len()).map(|position| position as u16));
        self.languages.resize(self.ids.len(), language as u16);
    }

    /// What the decoder reads in order to write this.
    fn shifted(&self) -> Self {
        let mut shifted = self.clone();
        shifted.ids.rotate_right(1);
        shifted
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Example {
    /// The decoder writes `target` from `source`.
    Pair { source: Sequence, target: Sequence },
    /// The encoder restores the (place, id) of each answer.
    Masked { text: Sequence, answers: Vec<(usize, u32)> },
}

impl Example {
    /// Rows that it takes in the two stacks.
    pub fn rows(&self) -> usize {
        match self {
            Self::Pair { source, target } => source.ids.len() + target.ids.len(),
            Self::Masked { text, .. } => text.ids.len(),
        }
    }

    pub fn predictions(&self) -> usize {
        match self {
            Self::Pair { target, .. } => target.ids.len(),
            Self::Masked { answers, .. } => answers.len(),
        }
    }

    /// Of the sequence that is predicted.
    pub(crate) fn tally(&self) -> usize {
        let (Self::Pair { target: text, .. } | Self::Masked { text, .. }) = self;
        text.tally.into()
    }

    pub fn tallied(mut self, tally: usize) -> Self {
        let (Self::Pair { target: text, .. } | Self::Masked { text, .. }) = &mut self;
        text.tally = tally as u8;
        self
    }

    /// The pairs' sources, their targets, and the masked texts.
    pub(crate) fn by_part(examples: &[Self]) -> [Vec<&Sequence>; 3] {
        let [mut sources, mut targets, mut texts] = <[Vec<_>; 3]>::default();
        for example in examples {
            match example {
                Self::Pair { source, target } => {
                    sources.push(source);
                    targets.push(target);
                }
                Self::Masked { text, .. } => texts.push(text),
            }
        }
        [sources, targets, texts]
    }
}

/// Shares of nearly equal cost: the dearest item left goes to the lightest share.
pub fn deal<T>(mut items: Vec<T>, shares: usize, cost: impl Fn(&T) -> usize) -> Vec<Vec<T>> {
    items.sort_by_cached_key(|item| Reverse(cost(item)));
    let (mut dealt, mut loads): (Vec<_>, BinaryHeap<_>) = (0..shares).map(|at| (Vec::new(), Reverse((0, at)))).unzip();
    for item in items {
        let Reverse((load, lightest)) = &mut *loads.peek_mut().expect("there is a share");
        *load += cost(&item);
        dealt[*lightest].push(item);
    }
    dealt
}

/// Sequences end to end, on the host.
struct Text {
    /// Ids, positions and languages.
    columns: [Vec<i64>; 3],
    offsets: Vec<i64>,
}

impl Text {
    fn new() -> Self {
        Self { columns: Default::default(), offsets: vec![0] }
    }

    /// Appends `sequences`, and fillers of even length up to the size of `part`.
    fn push(&mut self, sequences: &[&Sequence], part: Part) {
        let [ids, positions, languages] = &mut self.columns;
        let end = ids.len() + part.rows;
        for sequence in sequences {
            ids.extend(sequence.ids.iter().map(|&id| i64::from(id)));
            positions.extend(sequence.positions.iter().map(|&position| i64::from(position)));
            languages.extend(sequence.languages.iter().map(|&language| i64::from(language)));
            self.offsets.push(ids.len() as i64);
        }
        for fillers in (1..=part.sentences - sequences.len()).rev() {
            ids.resize(ids.len() + (end - ids.len()) / fillers, PAD.into());
            self.offsets.push(ids.len() as i64);
        }
        assert_eq!(ids.len(), end);
        positions.resize(end, 0);
        languages.resize(end, 0);
    }
}

fn spans_on_host(offsets: &[i64]) -> Rc<Spans> {
    Spans::new(&offsets.iter().map(|&offset| offset as usize).collect::<Vec<_>>())
}

/// Sequences end to end, on the device.
pub(crate) struct Packed {
    /// Ids, positions and languages, each `[tokens]`.
    pub columns: [Tensor; 3],
    pub spans: Rc<Spans>,
}

impl Packed {
    pub fn new(pass: &Pass, sequences: &[&Sequence]) -> Self {
        let mut text = Text::new();
        text.push(sequences, Part::of(sequences.iter().copied()).rounded(pass.row_multiple()));
        Self::view(&pass.upload(&text.columns.concat()), spans_on_host(&text.offsets))
    }

    fn view(columns: &Tensor, spans: Rc<Spans>) -> Self {
        let columns = columns.view([3, -1]);
        Self { columns: [0, 1, 2].map(|at| columns.get(at)), spans }
    }
}

/// A batch as one list, for one copy to the device. Where each thing lies in it depends on `size` alone.
pub(crate) fn pack(examples: &[Example], size: Size) -> Vec<i64> {
    let [sources, targets, texts] = Example::by_part(examples);
    let (mut encoded, mut decoded) = (Text::new(), Text::new());
    encoded.push(&sources, size.sources);
    encoded.push(&texts, size.texts);
    let shifted: Vec<_> = targets.iter().map(|target| target.shifted()).collect();
    decoded.push(&shifted.iter().collect::<Vec<_>>(), size.targets);

    let mut labels: Vec<_> = targets.iter().flat_map(|target| &target.ids).map(|&id| i64::from(id)).collect();
    let mut predicting: Vec<_> = (encoded.columns[0].len() as i64..).take(labels.len()).collect();
    let answers = examples.iter().filter_map(|example| match example {
        Example::Masked { answers, .. } => Some(answers),
        Example::Pair { .. } => None,
    });
    for (start, answers) in encoded.offsets[size.sources.sentences..].iter().zip(answers) {
        predicting.extend(answers.iter().map(|&(place, _)| start + place as i64));
        labels.extend(answers.iter().map(|&(_, id)| i64::from(id)));
    }
    let (pairs, masked): (Vec<_>, Vec<_>) =
        examples.iter().partition(|example| matches!(example, Example::Pair { .. }));
    let each_prediction = |example: &Example| std::iter::repeat_n(example.tally() as i64, example.predictions());
    let mut tallies: Vec<_> = pairs.into_iter().chain(masked).flat_map(each_prediction).collect();
    labels.resize(size.predictions, NO_LABEL);
    predicting.resize(size.predictions, 0);
    tallies.resize(size.predictions, 0);
    let predictions = [labels, predicting, tallies].concat();
    [encoded.columns.concat(), encoded.offsets, decoded.columns.concat(), decoded.offsets, predictions].concat()
}

/// Examples of every objective, for one pass through each stack.
pub(crate) struct Batch {
    /// The pairs' sources come first, in the order of their targets.
    pub source: Packed,
    pub target: Option<Target>,
    /// Rows of the encoder's output and then the decoder's that predict; `None` if they are just the decoder's.
    pub predicting: Option<Tensor>,
    /// One for each predicting row, as are the tallies.
    pub labels: Tensor,
    pub tallies: Tensor,
}

pub(crate) struct Target {
    pub text: Packed,
    /// The pairs' sources, which take the encoder's first `source_rows` rows.
    pub sources: Rc<Spans>,
    pub source_rows: i64,
}

impl Batch {
    pub fn new(pass: &Pass, examples: &[Example]) -> Self {
        let size = Size::of(examples).rounded(pass.row_multiple());
        let numbers = pack(examples, size);
        Self::view(&pass.upload(&numbers), size, |range| spans_on_host(&numbers[range]))
    }

    /// Over what [`pack`] gave, without the host knowing it.
    pub fn on_device(numbers: &Tensor, size: Size) -> Self {
        let spans = |range: Range<usize>| numbers.narrow(0, range.start as i64, range.len() as i64);
        Self::view(numbers, size, |range| Spans::on_device(&spans(range), size.longest))
    }

    fn view(numbers: &Tensor, size: Size, spans: impl Fn(Range<usize>) -> Rc<Spans>) -> Self {
        let Size { sources, targets, texts, predictions, .. } = size;
        let (rows, sentences) = (sources.rows + texts.rows, sources.sentences + texts.sentences);
        let mut end = 0;
        let [encoded, encoded_offsets, decoded, decoded_offsets, labels, predicting, tallies] =
            [3 * rows, sentences + 1, 3 * targets.rows, targets.sentences + 1, predictions, predictions, predictions]
                .map(|length| {
                    end += length;
                    end - length..end
                });
        let part = |range: Range<usize>| numbers.narrow(0, range.start as i64, range.len() as i64);
        let target = (targets.rows > 0).then(|| Target {
            text: Packed::view(&part(decoded), spans(decoded_offsets)),
            sources: spans(encoded_offsets.start..encoded_offsets.start + sources.sentences + 1),
            source_rows: sources.rows as i64,
        });
        let source = Packed::view(&part(encoded), spans(encoded_offsets));
        Self {
            source,
            target,
            predicting: (texts.rows > 0).then(|| part(predicting)),
            labels: part(labels),
            tallies: part(tallies),
        }
    }
}

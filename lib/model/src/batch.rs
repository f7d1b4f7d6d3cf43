//! Training examples, and how they are dealt out and packed without padding.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use patois_corpus::{EOS, PAD};
use tch::Tensor;

use crate::pass::Pass;

/// Tokens that attend to each other: a sentence, or several.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sequence {
    pub ids: Vec<u32>,
    pub positions: Vec<u16>,
    pub languages: Vec<u16>,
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

    /// Rounds `tokens` up to a multiple. No loss reads it.
    pub(crate) fn filler(tokens: usize, multiple: usize) -> Option<Self> {
        (multiple > 1).then(|| Self::sentence(&vec![PAD; multiple - 1 - tokens % multiple], 0))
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

/// Sequences end to end, on the device. Each tensor is `[tokens]`.
pub(crate) struct Packed {
    pub ids: Tensor,
    pub positions: Tensor,
    pub languages: Tensor,
    pub offsets: Vec<usize>,
}

impl Packed {
    pub fn new(pass: &Pass, sequences: &[&Sequence]) -> Self {
        let mut offsets = vec![0];
        let [mut ids, mut positions, mut languages] = <[Vec<i64>; 3]>::default();
        for sequence in sequences {
            ids.extend(sequence.ids.iter().map(|&id| i64::from(id)));
            positions.extend(sequence.positions.iter().map(|&position| i64::from(position)));
            languages.extend(sequence.languages.iter().map(|&language| i64::from(language)));
            offsets.push(ids.len());
        }
        let all = pass.upload(&[ids, positions, languages].concat()).view([3, -1]);
        Self { ids: all.get(0), positions: all.get(1), languages: all.get(2), offsets }
    }
}

/// Examples of every objective, for one pass through each stack.
pub(crate) struct Batch {
    /// The pairs' sources come first, in the order of their targets.
    pub source: Packed,
    pub target: Option<Packed>,
    /// Rows of the encoder's output and then the decoder's that predict; `None` if they are just the decoder's.
    pub predicting: Option<Tensor>,
    /// One for each predicting row, less the filler at their end.
    pub labels: Tensor,
}

impl Batch {
    pub fn new(pass: &Pass, examples: &[Example]) -> Self {
        let (mut sources, mut targets, mut masked, mut labels) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for example in examples {
            match example {
                Example::Pair { source, target } => {
                    sources.push(source);
                    targets.push(target.shifted());
                    labels.extend(target.ids.iter().map(|&id| i64::from(id)));
                }
                Example::Masked { text, answers } => masked.push((text, answers)),
            }
        }
        let multiple = pass.row_multiple();
        let texts = sources.iter().chain(masked.iter().map(|(text, _)| text));
        let filler = Sequence::filler(texts.map(|text| text.ids.len()).sum(), multiple);
        sources.extend(&filler);
        if !targets.is_empty() {
            targets.extend(Sequence::filler(labels.len(), multiple));
        }

        let first_masked = sources.len();
        sources.extend(masked.iter().map(|(text, _)| text));
        let source = Packed::new(pass, &sources);
        let predicting = (!masked.is_empty()).then(|| {
            let encoded = source.offsets[sources.len()];
            let mut rows: Vec<_> = (encoded..encoded + labels.len()).map(|row| row as i64).collect();
            for (&start, (_, answers)) in source.offsets[first_masked..].iter().zip(&masked) {
                rows.extend(answers.iter().map(|&(place, _)| (start + place) as i64));
                labels.extend(answers.iter().map(|&(_, id)| i64::from(id)));
            }
            rows.resize(rows.len().next_multiple_of(multiple), 0);
            pass.upload(&rows)
        });
        let target = (!targets.is_empty()).then(|| Packed::new(pass, &targets.iter().collect::<Vec<_>>()));
        Self { source, target, predicting, labels: pass.upload(&labels) }
    }
}

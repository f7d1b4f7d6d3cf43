//! How many sentences and rows a batch has, or has room for. Filler sentences, which no loss reads, take the rest.

use crate::batch::{Example, Sequence};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Part {
    pub sentences: usize,
    pub rows: usize,
}

impl Part {
    pub fn of<'a>(sequences: impl IntoIterator<Item = &'a Sequence>) -> Self {
        let add =
            |Self { sentences, rows }, text: &Sequence| Self { sentences: sentences + 1, rows: rows + text.ids.len() };
        sequences.into_iter().fold(Self::default(), add)
    }

    /// With one filler, up to a multiple of rows.
    pub fn rounded(self, multiple: usize) -> Self {
        if self.sentences == 0 || multiple == 1 {
            return self;
        }
        Self { sentences: self.sentences + 1, rows: (self.rows + 1).next_multiple_of(multiple) }
    }

    fn with_room(self, one_in: usize) -> Self {
        if self.sentences == 0 {
            return self;
        }
        let fillers = 4 + self.sentences / one_in;
        let rows = (self.rows + fillers.max(self.rows / one_in)).next_multiple_of(64);
        Self { sentences: self.sentences + fillers, rows }
    }

    /// Attention leaves a row outside every sentence unwritten, and no sentence may be empty or above `longest`.
    fn holds(self, need: Self, longest: usize) -> bool {
        let spare = self.sentences.checked_sub(need.sentences).zip(self.rows.checked_sub(need.rows));
        spare.is_some_and(|(fillers, rows)| (fillers..=fillers * longest).contains(&rows))
    }
}

/// All that the shapes of a pass depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Size {
    pub sources: Part,
    pub targets: Part,
    /// Masked ones.
    pub texts: Part,
    pub predictions: usize,
    pub longest: usize,
}

impl Size {
    pub fn of(examples: &[Example]) -> Self {
        let parts = Example::by_part(examples);
        let longest = parts.iter().flatten().map(|text| text.ids.len()).max().unwrap_or(0);
        let [sources, targets, texts] = parts.map(Part::of);
        Self { sources, targets, texts, predictions: examples.iter().map(Example::predictions).sum(), longest }
    }

    fn parts(self) -> [Part; 3] {
        [self.sources, self.targets, self.texts]
    }

    pub fn rows(self) -> usize {
        self.parts().iter().map(|part| part.rows).sum()
    }

    /// Without masked texts, the predicting rows are the decoder's as they lie.
    fn grown(self, grow: impl Fn(Part) -> Part, predictions: usize, longest: usize) -> Self {
        let [sources, targets, texts] = self.parts().map(grow);
        Self { sources, targets, texts, predictions: if texts.rows == 0 { targets.rows } else { predictions }, longest }
    }

    pub fn rounded(self, multiple: usize) -> Self {
        self.grown(
            |part| part.rounded(multiple),
            self.predictions.next_multiple_of(multiple),
            self.longest.max(multiple),
        )
    }

    /// With room for batches that are about `1 / one_in` larger. Flash attention works in tiles of 128 rows.
    pub fn with_room(self, one_in: usize) -> Self {
        let predictions = (self.predictions + self.predictions / one_in + 1).next_multiple_of(64);
        self.grown(|part| part.with_room(one_in), predictions, self.longest.next_multiple_of(128))
    }

    pub fn holds(self, need: Self) -> bool {
        let parts_fit = self.parts().iter().zip(need.parts()).all(|(part, need)| part.holds(need, self.longest));
        parts_fit && self.predictions >= need.predictions && self.longest >= need.longest
    }
}

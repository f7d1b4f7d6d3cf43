//! All the ways to translate the spans of one sentence.

use std::ops::Range;

use crate::Word;
use crate::coverage::WINDOW;

pub struct Choice<T> {
    pub span: Range<usize>,
    /// All of its weighted score that no neighbour changes.
    pub score: f32,
    /// What the language models are expected to add.
    pub fluency: f32,
    /// Weighted scores for each [`crate::Orientation`] to the phrase before it, and then of the phrase after it.
    pub orientation: [f32; 6],
    pub payload: T,
}

impl<T> Choice<T> {
    pub fn estimate(&self) -> f32 {
        self.score + self.fluency
    }
}

/// Every source token needs a choice that spans it alone.
pub struct Chart<T> {
    /// For each source token, whether nothing may move across it.
    pub(crate) fixed: Vec<bool>,
    pub(crate) choices: Vec<(Choice<T>, Range<usize>)>,
    pub(crate) words: Vec<Word>,
}

impl<T> Chart<T> {
    /// The most source tokens of a choice.
    pub const LONGEST: usize = WINDOW / 2;

    pub fn new(fixed: Vec<bool>) -> Self {
        Self { fixed, choices: Vec::new(), words: Vec::new() }
    }

    pub fn add(&mut self, choice: Choice<T>, words: impl IntoIterator<Item = Word>) {
        assert!((1..=Self::LONGEST).contains(&choice.span.len()) && choice.span.end <= self.fixed.len());
        let first = self.words.len();
        self.words.extend(words);
        self.choices.push((choice, first..self.words.len()));
    }

    pub fn choice(&self, number: usize) -> &Choice<T> {
        &self.choices[number].0
    }

    pub fn words(&self, number: usize) -> &[Word] {
        &self.words[self.choices[number].1.clone()]
    }
}

/// A chart's choices by span, and what any untranslated stretch is expected to score.
pub(crate) struct Index {
    pub longest: usize,
    /// Numbers of choices, by start and length, best first.
    pub order: Vec<u32>,
    spans: Vec<Range<u32>>,
    reach: usize,
    gaps: Vec<f32>,
    tails: Vec<f32>,
    /// For each position, the first fixed token from there on.
    pub walls: Vec<usize>,
}

impl Index {
    /// A gap between translated tokens is at most `reach` long.
    pub fn new<T>(chart: &Chart<T>, reach: usize) -> Self {
        let length = chart.fixed.len();
        let longest = chart.choices.iter().map(|(choice, _)| choice.span.len()).max().unwrap_or(1);
        let place = |number: u32| {
            let span = &chart.choice(number as usize).span;
            span.start * longest + span.len() - 1
        };
        let estimate = |number: u32| chart.choice(number as usize).estimate();
        let mut order = Vec::from_iter(0..chart.choices.len() as u32);
        order.sort_by(|&a, &b| place(a).cmp(&place(b)).then_with(|| estimate(b).total_cmp(&estimate(a))));
        let (mut spans, mut best) = (vec![0..0; length * longest], vec![f32::NEG_INFINITY; length * longest]);
        let mut first = 0;
        for same in order.chunk_by(|&a, &b| place(a) == place(b)) {
            (spans[place(same[0])], best[place(same[0])]) = (first..first + same.len() as u32, estimate(same[0]));
            first += same.len() as u32;
        }

        let (mut gaps, mut tails) = (vec![0.0; (length + 1) * (reach + 1)], vec![0.0; length + 1]);
        let mut walls = vec![length; length + 1];
        for start in (0..length).rev() {
            assert!(!spans[start * longest].is_empty(), "token {start} has no choice of its own");
            let cover = |tokens: usize, rest: &dyn Fn(usize) -> f32| {
                let ways = (1..=longest.min(tokens)).map(|first| best[start * longest + first - 1] + rest(first));
                ways.fold(f32::NEG_INFINITY, f32::max)
            };
            tails[start] = cover(length - start, &|first| tails[start + first]);
            for tokens in 1..=reach.min(length - start) {
                gaps[start * (reach + 1) + tokens] =
                    cover(tokens, &|first| gaps[(start + first) * (reach + 1) + tokens - first]);
            }
            walls[start] = if chart.fixed[start] { start } else { walls[start + 1] };
        }
        Self { longest, order, spans, reach, gaps, tails, walls }
    }

    /// Places in `order`.
    pub fn span(&self, start: usize, tokens: usize) -> Range<u32> {
        self.spans[start * self.longest + tokens - 1].clone()
    }

    pub fn gap(&self, start: usize, tokens: usize) -> f32 {
        self.gaps[start * (self.reach + 1) + tokens]
    }

    pub fn tail(&self, start: usize) -> f32 {
        self.tails[start]
    }
}

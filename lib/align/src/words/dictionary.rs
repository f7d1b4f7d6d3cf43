//! A probabilistic dictionary, counted from links.

use std::cmp::Reverse;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::side::Side;
use super::{Link, ParallelText};

pub struct Dictionary {
    words: [Vec<String>; 2],
    /// The source word, the target word and their links; by source word, and then the commonest first.
    entries: Vec<([usize; 2], u64)>,
}

impl Dictionary {
    pub fn count(text: &ParallelText, links: &[Vec<Link>], lowercase: bool) -> Self {
        let sides = Side::both(&text.sources, &text.targets, lowercase);
        let mut counts = FxHashMap::<_, u64>::default();
        for (pair, links) in links.iter().enumerate() {
            let word = |side: usize, position: u16| sides[side].sentence(pair)[usize::from(position)] as usize;
            for &(source, target) in links {
                *counts.entry([word(0, source), word(1, target)]).or_default() += 1;
            }
        }
        let words = sides.map(|side| side.words);
        let mut entries = Vec::from_iter(counts);
        entries
            .sort_unstable_by_key(|&([source, target], count)| (&words[0][source], Reverse(count), &words[1][target]));
        Self { words, entries }
    }

    pub fn entries(&self) -> usize {
        self.entries.len()
    }

    /// A line for each entry, with tabs between: source, target, p(target | source), p(source | target), links.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut totals = self.words.each_ref().map(|words| vec![0; words.len()]);
        for &(words, count) in &self.entries {
            (0..2).for_each(|side| totals[side][words[side]] += count);
        }
        self.entries.iter().try_for_each(|&(words, count)| {
            let [source, target] = [0, 1].map(|side| &self.words[side][words[side]]);
            let [forward, reverse] = [0, 1].map(|side| count as f32 / totals[side][words[side]] as f32);
            writeln!(out, "{source}\t{target}\t{forward}\t{reverse}\t{count}")
        })
    }
}

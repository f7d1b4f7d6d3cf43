//! From text to Kneser-Ney's adjusted counts, with one sort.
//!
//! Contexts form a tree: a child is its parent with one earlier word. Sorting each word's window by its context, the
//! latest word first, lists the leaves in the tree's order. A word's adjusted count after a context is then the number
//! of children that it follows.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::spill::{Sorter, Tape};
use crate::vocabulary::{END, START, Vocabulary, for_each_word};
use crate::{MAX_ORDER, Settings};

pub(crate) type Lines<'a> = &'a mut dyn Iterator<Item = Result<String>>;

/// Both numbers stop at their type's limit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Count {
    pub(crate) adjusted: u32,
    pub(crate) occurrences: u32,
}

impl Count {
    const ONCE: Self = Self { adjusted: 1, occurrences: 1 };

    fn add(&mut self, other: Self) {
        self.adjusted = self.adjusted.saturating_add(other.adjusted);
        self.occurrences = self.occurrences.saturating_add(other.occurrences);
    }
}

/// The n-grams of one order above the first.
pub(crate) struct Level {
    /// For each context that keeps a follower: [its earliest word, followers kept], [children, the pruned followers'
    /// adjusted count as a float], and then each kept follower's [word, adjusted count], by word.
    pub(crate) tape: Tape<2>,
    pub(crate) contexts: u64,
    pub(crate) kept: u64,
    pub(crate) spectrum: Spectrum,
}

/// How many n-grams have the adjusted counts 0 to 4, before pruning.
#[derive(Default)]
pub(crate) struct Spectrum(pub(crate) [u64; 5]);

impl Spectrum {
    pub(crate) fn note(&mut self, count: Count) {
        if let Some(number) = self.0.get_mut(count.adjusted as usize) {
            *number += 1;
        }
    }
}

pub(crate) struct Counts {
    pub(crate) vocabulary: Vocabulary,
    pub(crate) sentences: u64,
    pub(crate) words: u64,
    pub(crate) unigrams: Vec<Count>,
    /// From bigrams up.
    pub(crate) levels: Vec<Level>,
}

pub(crate) fn count(lines: Lines, vocabulary: Vocabulary, settings: &Settings, scratch: &Path) -> Result<Counts> {
    settings.check()?;
    match settings.order {
        ..=3 => count_windows::<3>(lines, vocabulary, settings, scratch),
        4..=5 => count_windows::<5>(lines, vocabulary, settings, scratch),
        _ => count_windows::<MAX_ORDER>(lines, vocabulary, settings, scratch),
    }
}

/// A window is the context, the latest word first and filled up with `START`, and then the word.
fn count_windows<const W: usize>(
    lines: Lines,
    mut vocabulary: Vocabulary,
    settings: &Settings,
    scratch: &Path,
) -> Result<Counts> {
    let depth = settings.order - 1;
    let mut windows = Sorter::<W>::new(0, scratch);
    let (mut sentences, mut total, mut ids) = (0, 0, Vec::new());
    for line in lines {
        ids.clear();
        for_each_word(&line?, |word| ids.push(vocabulary.add(word)));
        vocabulary.check_size()?;
        if ids.is_empty() {
            continue;
        }
        sentences += 1;
        total += ids.len() as u64;
        ids.push(END);
        windows.limit(settings.room(vocabulary.training_bytes())?);
        let mut window = [START; W];
        for &id in &ids {
            window[W - 1] = id;
            windows.push(window)?;
            window.rotate_right(1);
            window[depth..].fill(START);
        }
    }
    ensure!(sentences > 0, "the text has no words: give one sentence a line");

    let room = settings.room(vocabulary.training_bytes())? / depth.max(1);
    let level = |_| Level { tape: Tape::new(room, scratch), contexts: 0, kept: 0, spectrum: Spectrum::default() };
    let mut walk = Walk {
        settings,
        path: Vec::from_iter((0..depth).map(|_| Node::default())),
        open: 0,
        unigrams: vec![Count::default(); vocabulary.len()],
        levels: Vec::from_iter((0..depth).map(level)),
    };
    windows.drain(|window| walk.visit(&window[..depth], window[W - 1]))?;
    walk.close_to(0)?;
    Ok(Counts { vocabulary, sentences, words: total, unigrams: walk.unigrams, levels: walk.levels })
}

#[derive(Default)]
struct Node {
    word: u32,
    followers: Vec<(u32, Count)>,
    /// The number of followers when they were last merged.
    merged: usize,
    children: u32,
}

impl Node {
    fn merge(&mut self) {
        self.followers.sort_unstable_by_key(|(word, _)| *word);
        self.followers.dedup_by(|(word, count), (earlier, sum)| {
            if word == earlier {
                sum.add(*count);
            }
            word == earlier
        });
        self.merged = self.followers.len();
    }
}

/// Goes through the tree of contexts, and writes each one when it leaves it.
struct Walk<'a> {
    settings: &'a Settings,
    /// The first `open` nodes lead from the root, which is not among them, to the present context.
    path: Vec<Node>,
    open: usize,
    unigrams: Vec<Count>,
    levels: Vec<Level>,
}

impl Walk<'_> {
    fn visit(&mut self, context: &[u32], word: u32) -> Result<()> {
        let shared = self.path[..self.open].iter().zip(context).take_while(|(node, word)| node.word == **word).count();
        self.close_to(shared)?;
        self.open = context.iter().position(|&word| word == START).map_or(context.len(), |at| at + 1);
        for (node, &word) in self.path.iter_mut().zip(context) {
            node.word = word;
        }
        match self.path[..self.open].last_mut() {
            None => self.unigrams[word as usize].add(Count::ONCE),
            Some(leaf) => match leaf.followers.last_mut() {
                Some((last, count)) if *last == word => count.add(Count::ONCE),
                _ => leaf.followers.push((word, Count::ONCE)),
            },
        }
        Ok(())
    }

    fn close_to(&mut self, depth: usize) -> Result<()> {
        while self.open > depth {
            self.close()?;
            self.open -= 1;
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let (node, ancestors) = self.path[..self.open].split_last_mut().expect("a node is open");
        let level = &mut self.levels[self.open - 1];
        if node.followers.len() > 1 {
            node.merge();
        }
        let keeps = |count: Count| self.settings.keeps(self.open, count.occurrences);
        let (mut kept, mut pruned) = (0, 0);
        for &(word, count) in &node.followers {
            level.spectrum.note(count);
            if keeps(count) {
                kept += 1;
            } else {
                pruned += u64::from(count.adjusted);
            }
            let passed = Count { adjusted: 1, ..count };
            match ancestors.last_mut() {
                Some(parent) => parent.followers.push((word, passed)),
                None => self.unigrams[word as usize].add(passed),
            }
        }
        // Thresholds never fall with the order, so a context that keeps nothing has no child that does.
        if kept > 0 {
            level.contexts += 1;
            level.kept += u64::from(kept);
            level.tape.push([node.word, kept])?;
            level.tape.push([node.children, (pruned as f32).to_bits()])?;
            for &(word, count) in node.followers.iter().filter(|(_, count)| keeps(*count)) {
                level.tape.push([word, count.adjusted])?;
            }
        }
        if let Some(parent) = ancestors.last_mut() {
            parent.children += u32::from(kept > 0);
            if parent.followers.len() > 2 * parent.merged + (1 << 14) {
                parent.merge();
            }
        }
        node.followers.clear();
        (node.merged, node.children) = (0, 0);
        Ok(())
    }
}

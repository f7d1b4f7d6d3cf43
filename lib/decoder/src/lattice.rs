//! What a search found, as paths from the best down.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

pub(crate) const NONE: u32 = u32::MAX;

/// A choice made after the best path to `parent`.
#[derive(Clone, Copy)]
pub(crate) struct Arc {
    pub score: f32,
    pub parent: u32,
    pub choice: u32,
    /// The next in a chain of worse arcs that have the same future.
    pub rival: u32,
}

/// Arc 0 is the empty translation.
pub struct Lattice {
    pub(crate) arcs: Vec<Arc>,
    pub(crate) last: u32,
}

/// Orders a heap by a score.
pub(crate) struct Ranked<T>(pub f32, pub T);

impl<T> Ord for Ranked<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl<T> PartialOrd for Ranked<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Ranked<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T> Eq for Ranked<T> {}

impl Lattice {
    fn arc(&self, number: u32) -> Arc {
        self.arcs[number as usize]
    }

    /// The numbers of the chart's choices, in the order of the translation.
    pub fn best(&self) -> Vec<usize> {
        let back = std::iter::successors(Some(self.last), |&at| Some(self.arc(at).parent)).take_while(|&at| at != 0);
        let mut path = Vec::from_iter(back.map(|at| self.arc(at).choice as usize));
        path.reverse();
        path
    }

    /// Every path with its score, best first. Each follows an earlier one from the end, and then takes a rival.
    pub fn paths(&self) -> impl Iterator<Item = (f32, Vec<usize>)> {
        let mut found: Vec<Vec<usize>> = Vec::new();
        let mut detours = BinaryHeap::from([Ranked(self.arc(self.last).score, (self.last, None))]);
        std::iter::from_fn(move || {
            let Ranked(score, (mut at, shared)) = detours.pop()?;
            let mut back = shared.map_or_else(Vec::new, |(path, arcs): (usize, usize)| found[path][..arcs].to_vec());
            let mut has_rivals = shared.is_none();
            while at != 0 {
                let arc = self.arc(at);
                let mut rival = if has_rivals { arc.rival } else { NONE };
                while rival != NONE {
                    let worse = score - arc.score + self.arc(rival).score;
                    detours.push(Ranked(worse, (rival, Some((found.len(), back.len())))));
                    rival = self.arc(rival).rival;
                }
                back.push(arc.choice as usize);
                (at, has_rivals) = (arc.parent, true);
            }
            let path = back.iter().rev().copied().collect();
            found.push(back);
            Some((score, path))
        })
    }
}

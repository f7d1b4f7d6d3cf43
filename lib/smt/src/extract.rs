//! The phrase pairs that agree with a sentence pair's word links.

use std::ops::Range;

use patois_decoder::Orientation;

use crate::aligned::Pair;

/// The most words on either side. Longer phrases are seldom seen twice.
pub const LONGEST: usize = 5;

pub struct Extracted {
    pub source: Range<usize>,
    pub target: Range<usize>,
    /// To the target word before it, and of the one after it.
    pub orientations: [Orientation; 2],
}

/// Visits each pair of spans that holds a link, and from which no link leads out.
pub fn extract(pair: &Pair, mut visit: impl FnMut(Extracted)) {
    let lengths = pair.sides.each_ref().map(Vec::len);
    // For each word, the least and the greatest position that it is linked to.
    let mut reach = lengths.map(|length| vec![None::<(usize, usize)>; length]);
    let mut grid = vec![false; (lengths[0] + 2) * (lengths[1] + 2)];
    // Positions count from 1 here, and both ends of the sentence are linked.
    let cell = |source: usize, target: usize| source * (lengths[1] + 2) + target;
    (grid[0], grid[cell(lengths[0] + 1, lengths[1] + 1)]) = (true, true);
    for link in &pair.links {
        grid[cell(link[0] + 1, link[1] + 1)] = true;
        for (side, other) in [(0, link[1]), (1, link[0])] {
            let (least, most) = reach[side][link[side]].get_or_insert((other, other));
            (*least, *most) = (other.min(*least), other.max(*most));
        }
    }
    let orientation = |monotone: bool, swap: bool| match (monotone, swap) {
        (true, false) => Orientation::Monotone,
        (false, true) => Orientation::Swap,
        _ => Orientation::Apart,
    };
    for start in 0..lengths[0] {
        let (mut first, mut last) = (usize::MAX, 0);
        for end in start + 1..=lengths[0].min(start + LONGEST) {
            if let Some((least, most)) = reach[0][end - 1] {
                (first, last) = (first.min(least), last.max(most));
            }
            let leads_out = |&(least, most): &(usize, usize)| least < start || most >= end;
            if first > last || last - first >= LONGEST || reach[1][first..=last].iter().flatten().any(leads_out) {
                continue;
            }
            let is_free = |at: &usize| reach[1][*at].is_none();
            let before = (0..first).rev().take(LONGEST).take_while(is_free).count();
            let after = (last + 1..lengths[1]).take(LONGEST).take_while(is_free).count();
            for from in first - before..=first {
                for to in last + 1..=(last + 1 + after).min(from + LONGEST) {
                    let orientations = [
                        orientation(grid[cell(start, from)], grid[cell(end + 1, from)]),
                        orientation(grid[cell(end + 1, to + 1)], grid[cell(start, to + 1)]),
                    ];
                    visit(Extracted { source: start..end, target: from..to, orientations });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    fn found(pair: &Pair) -> Vec<Extracted> {
        let mut found = Vec::new();
        extract(pair, |phrase| found.push(phrase));
        found
    }

    #[test]
    fn exactly_the_consistent_spans_are_found() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..300 {
            let lengths = [(); 2].map(|()| random.random_range(1..9));
            let links = (0..random.random_range(0..8)).map(|_| lengths.map(|length| random.random_range(0..length)));
            let pair = Pair { sides: lengths.map(|length| vec![0; length]), links: links.collect() };
            let spans = |n: usize| (0..n).flat_map(move |at| (at + 1..=n.min(at + LONGEST)).map(move |end| at..end));
            let agrees = |(source, target): &(Range<usize>, Range<usize>)| {
                pair.links.iter().all(|[s, t]| source.contains(s) == target.contains(t))
                    && pair.links.iter().any(|[s, _]| source.contains(s))
            };
            let all = spans(lengths[0]).flat_map(|source| spans(lengths[1]).map(move |span| (source.clone(), span)));
            assert!(found(&pair).into_iter().map(|phrase| (phrase.source, phrase.target)).eq(all.filter(agrees)));
        }
    }

    #[test]
    fn two_words_that_change_places_are_a_swap() {
        use Orientation::*;
        let pair = Pair { sides: [vec![0; 3], vec![0; 3]], links: vec![[0, 0], [1, 2], [2, 1]] };
        let words = found(&pair).into_iter().filter(|phrase| phrase.source.len() == 1);
        assert_eq!(Vec::from_iter(words.map(|it| it.orientations)), [[Monotone, Apart], [Swap, Apart], [Apart, Swap]]);
    }
}

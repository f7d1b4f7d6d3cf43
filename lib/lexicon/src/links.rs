//! Counts of which word was translated as which.

use rustc_hash::FxHashMap;

use crate::mapping::Pair;

/// The weight of the opposite direction, which has to account for every word of real target text.
const BACKWARD: f32 = 0.7;
/// The worth of a link that the opposite direction does not confirm.
const ONE_SIDED: f32 = 0.05;

/// How often one direction linked [source, target]. `BOUNDARY` stands for no word.
pub type Counts = FxHashMap<Pair, f32>;

/// For each source word, its target words with their counts, most frequent first.
pub type Links = Vec<Vec<(u32, f32)>>;

/// A geometric mean of both directions' counts, so that neither can funnel many words into a common one.
pub fn agree(forward: &Counts, backward: &Counts, source_words: usize) -> Links {
    let mut links = vec![Vec::new(); source_words];
    let only_backward = backward.keys().map(|&[other, word]| [word, other]).filter(|link| !forward.contains_key(link));
    for [word, other] in forward.keys().copied().chain(only_backward) {
        let there = forward.get(&[word, other]).unwrap_or(&0.0);
        let back = backward.get(&[other, word]).unwrap_or(&0.0);
        let count = there.powf(1.0 - BACKWARD) * back.powf(BACKWARD) + ONE_SIDED * (there + back);
        links[word as usize].push((other, count));
    }
    links.iter_mut().for_each(|links| links.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))));
    links
}

//! From adjusted counts to interpolated modified Kneser-Ney (Chen and Goodman 1998), with KenLM's choices: unigrams
//! are interpolated with the uniform distribution, and a pruned n-gram's whole count goes to its context's backoff.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::counts::{Counts, Spectrum};
use crate::spill::{Reader, Sorter};
use crate::table::Weights;
use crate::vocabulary::{END, START, Vocabulary};
use crate::{MAX_ORDER, Settings};

const FALLBACK_DISCOUNTS: [f64; 3] = [0.5, 1.0, 1.5];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub sentences: u64,
    pub words: u64,
    pub orders: Vec<OrderSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OrderSummary {
    pub ngrams: u64,
    /// What is taken from adjusted counts of 1, 2, and 3 or more.
    pub discounts: [f64; 3],
    /// The text had too few rare n-grams to estimate the discounts from.
    pub fallback: bool,
}

impl OrderSummary {
    fn new(ngrams: u64, spectrum: &Spectrum) -> Self {
        let n = spectrum.0.map(|number| number as f64);
        let y = n[1] / (n[1] + 2.0 * n[2]);
        let discounts = [1, 2, 3].map(|count| count as f64 - (count + 1) as f64 * y * n[count + 1] / n[count]);
        // A division by zero fails this too. A discount of zero would leave nothing for unseen words.
        let fallback = !discounts.iter().all(|&discount| discount > 0.0);
        Self { ngrams, discounts: if fallback { FALLBACK_DISCOUNTS } else { discounts }, fallback }
    }

    fn discount(&self, count: u32) -> f64 {
        if count == 0 { 0.0 } else { self.discounts[count.min(3) as usize - 1] }
    }

    /// A context's whole count, and the share of it that goes to the shorter context.
    fn total_and_backoff(&self, kept: impl Iterator<Item = u32>, pruned: f64) -> (f64, f64) {
        let add = |(total, spare), count| (total + f64::from(count), spare + self.discount(count));
        let (total, spare) = kept.fold((pruned, pruned), add);
        (total, spare / total)
    }
}

/// The weights of one order. A probability and a backoff arise far apart, and sorting brings them together.
///
/// A record is an n-gram's key and then a weight. The key's last bit is set for a backoff.
pub(crate) struct Grams<const W: usize>(Sorter<W>);

impl<const W: usize> Grams<W> {
    fn push(&mut self, mut key: [u32; W], is_backoff: bool, weight: f32) -> Result<()> {
        key[W - 2] = key[W - 2] & !1 | u32::from(is_backoff);
        key[W - 1] = weight.to_bits();
        self.0.push(key)
    }

    /// In the order of the keys.
    pub(crate) fn drain(self, mut take: impl FnMut(&[u32; W], Weights) -> Result<()>) -> Result<()> {
        let mut waiting = None;
        self.0.drain(|record| {
            let weight = f32::from_bits(record[W - 1]);
            if record[W - 2] & 1 == 0 {
                let complete = waiting.replace((*record, Weights::new(weight, 0.0)));
                return complete.map_or(Ok(()), |(key, weights)| take(&key, weights));
            }
            if let Some((_, weights)) = &mut waiting {
                weights.make_context(weight);
            }
            Ok(())
        })?;
        waiting.map_or(Ok(()), |(key, weights)| take(&key, weights))
    }
}

pub(crate) struct Estimate<const W: usize> {
    pub(crate) summary: Summary,
    pub(crate) vocabulary: Vocabulary,
    /// By word. A pruned word's probability is minus infinity.
    pub(crate) unigrams: Vec<Weights>,
    /// From bigrams up.
    pub(crate) grams: Vec<Grams<W>>,
}

/// `key` is given an n-gram's words, the latest first. It leaves its last number, and the bit before that, unused.
pub(crate) fn estimate<const W: usize>(
    counts: Counts,
    settings: &Settings,
    scratch: &Path,
    key: impl Fn(&[u32]) -> [u32; W],
) -> Result<Estimate<W>> {
    let Counts { mut vocabulary, sentences, words, unigrams: counted, levels } = counts;
    let keeps = |id: usize| id <= END as usize || settings.keeps(0, counted[id].occurrences);
    let kept = || (0..counted.len()).filter(|&id| keeps(id)).map(|id| counted[id].adjusted);
    let mut spectrum = Spectrum::default();
    counted.iter().for_each(|&count| spectrum.note(count));
    let first = OrderSummary::new(kept().count() as u64, &spectrum);
    vocabulary.rebuild(first.ngrams as usize * 3 / 2 + 1, |id| keeps(id as usize));

    let pruned = (0..counted.len()).filter(|&id| !keeps(id)).map(|id| f64::from(counted[id].adjusted)).sum();
    let (total, backoff) = first.total_and_backoff(kept(), pruned);
    // Every word but <s> can follow.
    let uniform = backoff / (first.ngrams - 1) as f64;
    let probability = |id: usize| match counted[id].adjusted {
        _ if id == START as usize => 1.0,
        count if keeps(id) => ((f64::from(count) - first.discount(count)) / total + uniform) as f32,
        _ => 0.0,
    };
    let probabilities = Vec::from_iter((0..counted.len()).map(probability));
    drop(counted);

    let mut orders = vec![first];
    orders.extend(levels.iter().map(|level| OrderSummary::new(level.kept, &level.spectrum)));
    let records = |at: usize| (levels[at].kept + levels.get(at + 1).map_or(0, |longer| longer.contexts)) as f64;
    let share = settings.room(vocabulary.training_bytes())? as f64 / (0..levels.len()).map(records).sum::<f64>();
    let grams = Vec::from_iter((0..levels.len()).map(|at| Grams(Sorter::new((share * records(at)) as usize, scratch))));
    let roots = levels.first().map_or(0, |level| level.contexts);
    let mut walk = Walk {
        orders: &orders,
        key,
        followers: vec![Vec::new(); levels.len()],
        tapes: levels.into_iter().map(|level| level.tape.rewind()).collect::<Result<_>>()?,
        words: [0; MAX_ORDER],
        unigrams: Vec::from_iter(probabilities.iter().map(|probability| Weights::new(probability.log10(), 0.0))),
        probabilities,
        grams,
    };
    (0..roots).try_for_each(|_| walk.visit(1))?;
    let Walk { unigrams, grams, .. } = walk;
    Ok(Estimate { summary: Summary { sentences, words, orders }, vocabulary, unigrams, grams })
}

/// Goes through the tree of contexts, parents first, so the shorter context's probabilities are always at hand.
struct Walk<'a, const W: usize, K> {
    orders: &'a [OrderSummary],
    key: K,
    tapes: Vec<Reader<2>>,
    /// A follower, and then the present context.
    words: [u32; MAX_ORDER],
    /// Of unigrams.
    probabilities: Vec<f32>,
    /// For each context on the way to the present one: [word, the bits of its probability], by word.
    followers: Vec<Vec<[u32; 2]>>,
    unigrams: Vec<Weights>,
    grams: Vec<Grams<W>>,
}

impl<const W: usize, K: Fn(&[u32]) -> [u32; W]> Walk<'_, W, K> {
    /// Takes the next context of so many words, and all below it.
    fn visit(&mut self, depth: usize) -> Result<()> {
        let mut read = || self.tapes[depth - 1].read()?.context("a scratch file ends early");
        let ([word, kept], [children, pruned]) = (read()?, read()?);
        let (followers, shorter) = self.followers[..depth].split_last_mut().expect("the context has a word");
        followers.clear();
        for _ in 0..kept {
            followers.push(read()?);
        }
        let order = &self.orders[depth];
        let counts = followers.iter().map(|[_, count]| *count);
        let (total, backoff) = order.total_and_backoff(counts, f32::from_bits(pruned).into());
        self.words[depth] = word;
        let weight = (backoff as f32).log10();
        match depth {
            1 => self.unigrams[word as usize].make_context(weight),
            _ => self.grams[depth - 2].push((self.key)(&self.words[1..=depth]), true, weight)?,
        }
        for [word, value] in followers {
            let lower = match shorter.last() {
                None => self.probabilities[*word as usize],
                Some(parent) => f32::from_bits(parent[parent.partition_point(|[other, _]| other < word)][1]),
            };
            let own = (f64::from(*value) - order.discount(*value)) / total;
            let probability = ((own + backoff * f64::from(lower)) as f32).min(1.0);
            *value = probability.to_bits();
            self.words[0] = *word;
            self.grams[depth - 1].push((self.key)(&self.words[..=depth]), false, probability.log10())?;
        }
        (0..children).try_for_each(|_| self.visit(depth + 1))
    }
}

//! The fixed text on which a stage is validated, and a group's translation of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use patois_corpus::sampler::shuffled;
use patois_corpus::{Shards, Tokenizer, is_blank, read_lines};
use patois_job::{Aligned, Criterion, OwnText, TextModel, Trial, Validating, ValidationPlan};
use patois_kernels::collective::Group;
use patois_model::{Network, Request, Search};
use patois_proto::trainer::Validation;

use super::{Marker, Referenced};
use crate::training::translate_together;

/// Of each language, from which the marker learns to know it.
const KNOWN_LINES: u64 = 1_000;
/// Every job takes the same lines of a text, so that their scores compare.
const SEED: u64 = 0;

/// A source's lines, and their references.
type Pairs = (Vec<String>, Vec<String>);

/// Those with a source, if the set has both languages.
pub fn read_pairs(set: &Aligned, from: &str, to: &str) -> Result<Vec<(String, String)>> {
    let (Some(sources), Some(references)) = (set.get(from), set.get(to)) else { return Ok(Vec::new()) };
    let pairs = read_lines(sources)?.zip(read_lines(references)?).map(|(source, reference)| Ok((source?, reference?)));
    let mut pairs = pairs.collect::<Result<Vec<_>>>()?;
    pairs.retain(|(source, _)| !is_blank(source));
    Ok(pairs)
}

/// The first places of a fixed shuffle of `count` things.
fn some_of(count: u64, most: usize) -> impl Iterator<Item = u64> {
    (0..count).take(most).map(move |place| shuffled(place, count, SEED))
}

pub struct Exam {
    languages: Vec<String>,
    tokenizer: Tokenizer,
    longest: usize,
    criterion: Criterion,
    marker: Marker,
    /// Without references, a trial has no pairs.
    trials: Vec<(Trial, Pairs)>,
    /// By language.
    own: BTreeMap<usize, Vec<String>>,
}

impl Exam {
    pub fn read(root: &Path, text: &TextModel, validating: &Validating, plan: &ValidationPlan) -> Result<Self> {
        let (tokenizer, languages) = (Tokenizer::load(&root.join(&text.tokenizer))?, text.languages.clone());
        let (mut own, mut known) = (BTreeMap::new(), Vec::new());
        for language in BTreeSet::from_iter(plan.trials.iter().flat_map(|trial| [trial.from, trial.to])) {
            let OwnText { shards, side } = &validating.own_text[language];
            let shards = Shards::open(&Vec::from_iter(shards.iter().map(|shard| root.join(shard))))?;
            let (line, count) = (|row| tokenizer.decode(shards.sentence(row, *side)?), shards.len());
            own.insert(language, some_of(count, plan.lines).map(line).collect::<Result<_>>()?);
            // From the shuffle's other end, so that they are other lines if the text has enough.
            let last = (count.saturating_sub(KNOWN_LINES)..count).map(|place| shuffled(place, count, SEED));
            known.push(last.map(line).collect::<Result<_>>()?);
        }
        let marker = Marker::new(own.keys().map(|&language| languages[language].clone()).collect(), &known);
        let with_pairs = |&trial: &Trial| -> Result<_> {
            let read = |set| read_pairs(set, &languages[trial.from], &languages[trial.to]);
            let all = validating.sets.iter().map(read).collect::<Result<Vec<_>>>()?.concat();
            Ok((trial, some_of(all.len() as u64, plan.lines).map(|at| all[at as usize].clone()).unzip()))
        };
        let trials = plan.trials.iter().map(with_pairs).collect::<Result<_>>()?;
        Ok(Self { languages, tokenizer, longest: text.longest, criterion: plan.criterion, marker, trials, own })
    }

    /// The same rows on every member, a direction each.
    pub fn sit(&self, network: &mut Network, group: &Group) -> Result<Vec<Validation>> {
        let own = |trial: &Trial| if trial.own { &self.own[&trial.from][..] } else { &[] };
        let there = self
            .trials
            .iter()
            .flat_map(|(trial, (sources, _))| [&sources[..], own(trial)].map(|lines| (trial.from, trial.to, lines)));
        let there = self.translate(&Vec::from_iter(there), network, group)?;
        let there: &[[Vec<String>; 2]] = there.as_chunks().0;
        let back = self
            .trials
            .iter()
            .zip(there)
            .map(|((trial, _), [_, middle])| (trial.to, trial.from, if trial.returns { &middle[..] } else { &[] }));
        let back = self.translate(&Vec::from_iter(back), network, group)?;

        let mut rows = Vec::new();
        for (((trial, (sources, references)), [translations, middle]), returned) in
            self.trials.iter().zip(there).zip(back)
        {
            let names = [trial.from, trial.to].map(|language| self.languages[language].as_str());
            let row = match trial.referenced {
                true => {
                    let scored = Referenced::score(names[1], sources, translations, references);
                    self.marker.mark(names, sources, translations, Some(&scored))
                }
                false => self.marker.mark(names, own(trial), middle, None),
            };
            let round_trip = trial.returns.then(|| self.marker.round_trip(names, own(trial), middle, &returned));
            let criterion = match self.criterion {
                Criterion::Bleu => row.bleu,
                Criterion::Chrf => row.chrf,
                Criterion::RoundTrip => round_trip.map(|[_, counted]| counted),
            };
            rows.push(Validation { round_trip_bleu: round_trip.map(|[all, _]| all), criterion, ..row });
        }
        Ok(rows)
    }

    /// Each text is its two languages and its lines. All go through the network together, for large batches.
    fn translate(
        &self,
        texts: &[(usize, usize, &[String])],
        network: &mut Network,
        group: &Group,
    ) -> Result<Vec<Vec<String>>> {
        let split = |lines: &[String]| lines.iter().map(|line| self.tokenizer.split(line, self.longest)).collect();
        let pieces: Vec<Vec<Vec<Vec<u32>>>> = texts.iter().map(|&(.., lines)| split(lines)).collect::<Result<_>>()?;
        let mut requests = Vec::new();
        for (&(from, to, _), lines) in texts.iter().zip(&pieces) {
            requests.extend(lines.iter().flatten().map(|ids| Request { ids, from, to, limit: 2 * ids.len() + 10 }));
        }
        let limits = Vec::from_iter(requests.iter().map(|request| request.limit));
        let own = requests.into_iter().enumerate().skip(group.rank() as usize).step_by(group.world() as usize);
        let mut outputs = translate_together(&limits, own.collect(), network, Search::Greedy, group)?.into_iter();
        let mut join =
            |pieces: &Vec<_>| self.tokenizer.decode(&Vec::from_iter(outputs.by_ref().take(pieces.len()).flatten()));
        pieces.iter().map(|lines| lines.iter().map(&mut join).collect()).collect()
    }
}

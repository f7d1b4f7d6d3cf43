//! Online back-translation, several steps' worth at a time, so that generation runs in large batches.

use std::collections::VecDeque;

use anyhow::Result;
use patois_corpus::PAD;
use patois_kernels::collective::Group;
use patois_model::{Network, Request, Search};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::feed::{Original, Share};
use super::sum_over;

/// For each of the coming steps, its back-translations. Every trainer holds them all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pool(VecDeque<Vec<Vec<u32>>>);

pub struct BackTranslation {
    /// The original's language, and the output's.
    pub languages: [usize; 2],
    pub original: Vec<u32>,
    pub output: Vec<u32>,
}

/// Each member translates its `own` requests, and one sum hands all the translations to all. `limits` are those of
/// every member's requests, and each of the own comes with its place among them.
pub fn translate_together(
    limits: &[usize],
    own: Vec<(usize, Request)>,
    network: &mut Network,
    search: Search,
    group: &Group,
) -> Result<Vec<Vec<u32>>> {
    let mut room = 0;
    let reserve = |limit: &usize| {
        room += limit;
        room - limit..room
    };
    let ranges: Vec<_> = limits.iter().map(reserve).collect();
    let mut ids = vec![PAD as i32; room];
    if room > 0 {
        let (places, requests): (Vec<_>, Vec<_>) = own.into_iter().unzip();
        for (place, translation) in places.into_iter().zip(network.translate(&requests, search)) {
            ids[ranges[place].clone()].iter_mut().zip(translation).for_each(|(slot, id)| *slot = id as i32);
        }
        ids = Vec::try_from(sum_over(group, &Tensor::from_slice(&ids), network.device())?)?;
    }
    let translation = |ids: &[i32]| ids.iter().map(|&id| id as u32).take_while(|&id| id != PAD).collect();
    Ok(ranges.into_iter().map(|range| translation(&ids[range])).collect())
}

impl Pool {
    pub fn generate(steps: &[Share], network: &mut Network, search: Search, group: &Group) -> Result<Self> {
        let limit = |length: usize| if search == Search::Forced { length } else { length * 13 / 10 + 5 };
        let (mut limits, mut own) = (Vec::new(), Vec::new());
        for step in steps {
            for Original { place, ids, language, into, .. } in &step.originals {
                own.push((limits.len() + place, Request { ids, from: *language, to: *into, limit: limit(ids.len()) }));
            }
            limits.extend(step.lengths.iter().map(|&length| limit(length)));
        }
        let mut all = translate_together(&limits, own, network, search, group)?.into_iter();
        Ok(Self(steps.iter().map(|step| all.by_ref().take(step.lengths.len()).collect()).collect()))
    }

    /// What this member made of the steps from which the pool has just been generated.
    pub fn own(&self, steps: &[Share]) -> Vec<BackTranslation> {
        let of_step = |(step, outputs): (&Share, &Vec<Vec<u32>>)| {
            Vec::from_iter(step.originals.iter().map(|Original { place, ids, language, into, .. }| BackTranslation {
                languages: [*language, *into],
                original: ids.clone(),
                output: outputs[*place].clone(),
            }))
        };
        steps.iter().zip(&self.0).flat_map(of_step).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn next(&self) -> &[Vec<u32>] {
        self.0.front().map_or(&[], Vec::as_slice)
    }

    pub fn drop_next(&mut self) {
        self.0.pop_front();
    }
}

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

impl Pool {
    /// Each member translates its own sentences of these steps, and one sum hands them to all.
    pub fn generate(steps: &[Share], network: &mut Network, search: Search, group: &Group) -> Result<Self> {
        let limit = |length: usize| if search == Search::Forced { length } else { length * 13 / 10 + 5 };
        let (mut places, mut requests, mut room) = (Vec::new(), Vec::new(), 0);
        for step in steps {
            let reserve = |&length: &usize| {
                room += limit(length);
                room - limit(length)
            };
            let starts: Vec<_> = step.lengths.iter().map(reserve).collect();
            for Original { place, ids, language, into, .. } in &step.originals {
                places.push(starts[*place]);
                requests.push(Request { ids, from: *language, to: *into, limit: limit(ids.len()) });
            }
        }

        let mut ids = vec![PAD as i32; room];
        if room > 0 {
            for (place, translation) in places.into_iter().zip(network.translate(&requests, search)) {
                ids[place..].iter_mut().zip(translation).for_each(|(slot, id)| *slot = id as i32);
            }
            ids = Vec::try_from(sum_over(group, &Tensor::from_slice(&ids), network.device())?)?;
        }

        let mut rest = &ids[..];
        let mut translation = |&length: &usize| {
            let ids = rest.split_off(..limit(length)).expect("each has its room");
            ids.iter().map(|&id| id as u32).take_while(|&id| id != PAD).collect()
        };
        Ok(Self(steps.iter().map(|step| step.lengths.iter().map(&mut translation).collect()).collect()))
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

//! Online back-translation, several steps' worth at a time, so that generation runs in large batches.

use std::collections::VecDeque;

use anyhow::Result;
use patois_corpus::PAD;
use patois_kernels::collective::Group;
use patois_model::{Network, Request, Search, deal};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::feed::Feed;
use super::sum_over;

/// For each of the coming steps, its back-translations. Every trainer holds them all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pool(VecDeque<Vec<Vec<u32>>>);

impl Pool {
    /// Each member translates a share, and one sum hands every share to all.
    pub fn generate(feed: &Feed, steps: u64, network: &mut Network, search: Search, group: &Group) -> Result<Self> {
        let picks = feed.awaiting_translation(steps);
        let (mut requests, mut room) = (Vec::new(), 0);
        for pick in picks.iter().flatten() {
            let (ids, from, to) = (pick.target, pick.stream.target.language, pick.stream.source.language);
            let limit = if search == Search::Forced { ids.len() } else { ids.len() * 13 / 10 + 5 };
            requests.push((room, Request { ids, from, to, limit }));
            room += limit;
        }

        let mut ids = vec![PAD as i32; room];
        if room > 0 {
            let mut shares = deal(requests.clone(), group.world() as usize, |(_, request)| request.limit);
            let (places, own): (Vec<_>, Vec<_>) = shares.swap_remove(group.rank() as usize).into_iter().unzip();
            for (place, translation) in places.into_iter().zip(network.translate(&own, search)) {
                ids[place..].iter_mut().zip(translation).for_each(|(slot, id)| *slot = id as i32);
            }
            ids = Vec::try_from(sum_over(group, &Tensor::from_slice(&ids), network.device())?)?;
        }

        let mut translations = requests.iter().map(|&(place, request)| {
            ids[place..][..request.limit].iter().map(|&id| id as u32).take_while(|&id| id != PAD).collect()
        });
        Ok(Self(picks.iter().map(|step| translations.by_ref().take(step.len()).collect()).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self) -> Vec<Vec<u32>> {
        self.0.pop_front().unwrap_or_default()
    }
}

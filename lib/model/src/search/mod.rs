//! Translation by greedy or beam search, in large batches of like length.

mod beam;
mod decoding;
mod greedy;

use std::cmp::Reverse;

use patois_corpus::EOS;
use patois_job::POSITIONS;
use tch::{Device, Tensor};

use crate::batch::deal;
use crate::network::Network;
use decoding::Decoding;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Without the end mark, as is the result.
    pub ids: &'a [u32],
    pub from: usize,
    pub to: usize,
    /// The most tokens to write.
    pub limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    Greedy,
    Beam(usize),
    /// Greedy, but on to the limit whatever it writes, so that its time does not depend on the weights.
    Forced,
}

impl Network {
    /// `[written + 1, vocabulary]`: the logits before each token of a given translation, and after its last.
    pub fn logits(&mut self, request: Request, written: &[u32]) -> Tensor {
        let mut logits = self.infer(vec![request], |model, pass, request| {
            let mut decoding = Decoding::new(model, pass, &[request], 1, written.len() + 1);
            let read = [EOS].iter().chain(written).map(|&id| decoding.logits(&pass.upload(&[id.into()])));
            Tensor::cat(&read.collect::<Vec<_>>(), 0)
        });
        logits.swap_remove(0)
    }

    pub fn translate(&mut self, requests: &[Request], search: Search) -> Vec<Vec<u32>> {
        let hardware = self.hardware;
        let rows_each = if let Search::Beam(width) = search { width } else { 1 };
        // Rows make the products efficient; slots bound the cache's memory.
        let (most_rows, most_slots) = match hardware.device {
            Device::Cpu => (if hardware.quantises { 128 } else { 512 }, 1 << 14),
            _ => (4096, 1 << 17),
        };
        let bounded =
            requests.iter().map(|request| Request { limit: request.limit.clamp(1, POSITIONS - 1), ..*request });
        let shares = deal(bounded.enumerate().collect(), hardware.lanes, |(_, request)| request.limit);

        let done = self.infer(shares, |model, pass, mut share| {
            let mut done = Vec::new();
            share.sort_by_key(|(_, request)| Reverse(request.limit));
            let mut rest = &share[..];
            while let Some((_, longest)) = rest.first() {
                let fits = (most_rows.min(most_slots / (longest.limit + 1)) / rows_each).max(1);
                // Even batches leave no small one at the end.
                let (batch, later) = rest.split_at(rest.len().div_ceil(rest.len().div_ceil(fits)));
                let (places, batch): (Vec<usize>, Vec<Request>) = batch.iter().copied().unzip();
                let outputs = match search {
                    Search::Beam(width) => beam::search(model, pass, &batch, width),
                    _ => greedy::search(model, pass, &batch, search == Search::Forced),
                };
                done.extend(places.into_iter().zip(outputs));
                rest = later;
            }
            done
        });
        let mut outputs = vec![Vec::new(); requests.len()];
        for (place, output) in done.into_iter().flatten() {
            outputs[place] = output;
        }
        outputs
    }
}

//! Translation by greedy or beam search, in large batches of like length.

mod beam;
mod decoding;
mod greedy;
mod replayed;

use std::cmp::Reverse;

use patois_corpus::EOS;
use patois_job::POSITIONS;
use tch::{Device, Tensor};

use crate::batch::deal;
use crate::network::Network;
use crate::pass::Pass;
use crate::transformer::Transformer;
use decoding::{Decoder, Decoding};
use replayed::Replayed;
pub(crate) use replayed::Workspace;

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

impl Search {
    /// Rows for each request.
    fn width(self) -> usize {
        if let Self::Beam(width) = self { width } else { 1 }
    }
}

/// With a `workspace`, the decoder runs as graphs.
fn run(
    model: &Transformer,
    pass: &Pass,
    workspace: Option<&mut Workspace>,
    batch: &[Request],
    search: Search,
) -> Vec<Vec<u32>> {
    let (width, forced) = (search.width(), search == Search::Forced);
    let steps = batch.iter().map(|request| greedy::steps(request, forced)).max().unwrap_or(0);
    let decoder: &mut dyn Decoder = match workspace {
        Some(workspace) => &mut Replayed::new((model, pass), workspace, batch, width, steps),
        None => &mut Decoding::new(model, pass, batch, batch.len() * width, steps),
    };
    match search {
        Search::Beam(_) => beam::search(decoder, batch, width, model.architecture.vocabulary),
        _ => greedy::search(decoder, pass, batch, forced),
    }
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
        // Rows make the products efficient; slots bound the cache's memory.
        let (most_rows, most_slots) = match hardware.device {
            Device::Cpu => (if hardware.quantises { 128 } else { 512 }, 1 << 14),
            _ => (4096, 1 << 17),
        };
        let bounded =
            requests.iter().map(|request| Request { limit: request.limit.clamp(1, POSITIONS - 1), ..*request });
        let shares = deal(bounded.enumerate().collect(), hardware.lanes, |(_, request)| request.limit);

        let mut workspaces = std::mem::take(&mut self.workspaces);
        workspaces.resize_with(hardware.lanes, Workspace::default);
        let done =
            self.infer(shares.into_iter().zip(&mut workspaces).collect(), |model, pass, (mut share, workspace)| {
                let mut done = Vec::new();
                share.sort_by_key(|(_, request)| Reverse(request.limit));
                let mut rest = &share[..];
                while let Some((_, longest)) = rest.first() {
                    let fits = most_rows.min(most_slots / (longest.limit + 1)) / search.width();
                    let fits = (fits.min(share.len()) >> hardware.splits).max(1);
                    // Even batches leave no small one at the end.
                    let (batch, later) = rest.split_at(rest.len().div_ceil(rest.len().div_ceil(fits)));
                    let (places, batch): (Vec<usize>, Vec<Request>) = batch.iter().copied().unzip();
                    let outputs = run(model, pass, hardware.graphs.then_some(&mut *workspace), &batch, search);
                    done.extend(places.into_iter().zip(outputs));
                    rest = later;
                }
                done
            });
        self.workspaces = workspaces;
        let mut outputs = vec![Vec::new(); requests.len()];
        for (place, output) in done.into_iter().flatten() {
            outputs[place] = output;
        }
        outputs
    }
}

//! Translation by greedy or beam search or by sampling, in large batches of like length.

mod beam;
mod decoding;
mod greedy;
mod replayed;
mod sampling;

use std::cmp::Reverse;

use patois_corpus::EOS;
use patois_job::{POSITIONS, Sampling};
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scored {
    pub ids: Vec<u32>,
    /// The mean log-probability of its tokens, the end mark among them.
    pub score: f32,
}

/// Requests that are decoded together.
struct Batch<'a> {
    model: &'a Transformer,
    pass: &'a Pass<'a>,
    /// With one, the decoder runs as graphs.
    workspace: Option<&'a mut Workspace>,
    requests: &'a [Request<'a>],
    /// Of each among all requests.
    places: &'a [usize],
}

impl<'a> Batch<'a> {
    /// With `width` rows for each request.
    fn decoder(self, width: usize, forced: bool) -> Box<dyn Decoder + 'a> {
        let Self { model, pass, workspace, requests, .. } = self;
        let steps = requests.iter().map(|request| greedy::steps(request, forced)).max().unwrap_or(0);
        match workspace {
            Some(workspace) => Box::new(Replayed::new((model, pass), workspace, requests, width, steps)),
            None => Box::new(Decoding::new(model, pass, requests, requests.len() * width, steps)),
        }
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
        if let Search::Beam(width) = search {
            let best = |list: Vec<Scored>| list.into_iter().next().unwrap_or_default().ids;
            return self.candidates(requests, width).into_iter().map(best).collect();
        }
        let forced = search == Search::Forced;
        self.in_batches(requests, 1, |batch| {
            let Batch { pass, requests, .. } = batch;
            greedy::search(&mut *batch.decoder(1, forced), pass, requests, forced)
        })
    }

    /// For each request, every translation that a beam of this width finishes, the best first.
    pub fn candidates(&mut self, requests: &[Request], width: usize) -> Vec<Vec<Scored>> {
        self.in_batches(requests, width, |batch| {
            let Batch { model, requests, .. } = batch;
            beam::search(&mut *batch.decoder(width, false), requests, width, model.architecture.vocabulary)
        })
    }

    /// A translation of each request, drawn at random. Its luck depends on the seed and its own key alone.
    pub fn sample(&mut self, requests: &[Request], keys: &[u64], sampling: Sampling) -> Vec<Scored> {
        // Every row's whole distribution goes to the host at each step, so a GPU takes fewer rows than it could.
        let weight = if self.device() == Device::Cpu { 1 } else { 16 };
        self.in_batches(requests, weight, |Batch { model, pass, requests, places, .. }| {
            let steps = requests.iter().map(|request| request.limit).max().unwrap_or(0);
            let keys = Vec::from_iter(places.iter().map(|&place| keys[place]));
            sampling::search(Decoding::new(model, pass, requests, requests.len(), steps), requests, &keys, sampling)
        })
    }

    /// `run` gives a result for each request of a batch, in which a request counts as `width` rows.
    fn in_batches<T: Send + Clone + Default>(
        &mut self,
        requests: &[Request],
        width: usize,
        run: impl Fn(Batch) -> Vec<T> + Sync,
    ) -> Vec<T> {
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
                    let fits = most_rows.min(most_slots / (longest.limit + 1)) / width;
                    let fits = (fits.min(share.len()) >> hardware.splits).max(1);
                    // Even batches leave no small one at the end.
                    let (batch, later) = rest.split_at(rest.len().div_ceil(rest.len().div_ceil(fits)));
                    let (places, batch): (Vec<usize>, Vec<Request>) = batch.iter().copied().unzip();
                    let workspace = hardware.graphs.then_some(&mut *workspace);
                    let outputs = run(Batch { model, pass, workspace, requests: &batch, places: &places });
                    done.extend(places.into_iter().zip(outputs));
                    rest = later;
                }
                done
            });
        self.workspaces = workspaces;
        let mut outputs = vec![T::default(); requests.len()];
        for (place, output) in done.into_iter().flatten() {
            outputs[place] = output;
        }
        outputs
    }
}

//! Greedy search. Finished rows leave the batch.

use patois_corpus::EOS;
use tch::{Device, Tensor};

use super::Request;
use super::decoding::Decoder;
use crate::pass::Pass;

/// A forced search takes the step that would write the end mark, as a real one does.
pub fn steps(request: &Request, forced: bool) -> usize {
    request.limit + usize::from(forced)
}

pub fn search(decoder: &mut dyn Decoder, pass: &Pass, requests: &[Request], forced: bool) -> Vec<Vec<u32>> {
    // Looking at the tokens costs a GPU a wait, so it runs several steps blind.
    let blind_steps = if pass.device() == Device::Cpu { 1 } else { 4 };
    let steps_of = |request: &Request| steps(request, forced);
    let steps = requests.iter().map(steps_of).max().unwrap_or(0);
    let (mut outputs, mut finished) = (vec![Vec::new(); requests.len()], vec![false; requests.len()]);
    let mut live: Vec<_> = (0..requests.len()).collect();

    for first in (0..steps).step_by(blind_steps) {
        let chosen: Vec<_> = (first..steps.min(first + blind_steps)).map(|_| decoder.choose(!forced)).collect();
        let chosen = Vec::<i64>::try_from(Tensor::cat(&chosen, 0)).expect("ids are integers");
        for (step, ids) in chosen.chunks(live.len()).enumerate() {
            for (&request, &id) in live.iter().zip(ids) {
                let ended = finished[request] || id == i64::from(EOS);
                if !ended && outputs[request].len() < requests[request].limit {
                    outputs[request].push(id as u32);
                }
                finished[request] = ended || first + step + 1 >= steps_of(&requests[request]);
            }
        }

        let (mut rows, spare): (Vec<usize>, Vec<usize>) = (0..live.len()).partition(|&row| !finished[live[row]]);
        if rows.is_empty() {
            break;
        }
        let ballast = rows.len().next_multiple_of(pass.row_multiple()) - rows.len();
        if ballast < spare.len() {
            rows.extend(&spare[..ballast]);
            live = rows.iter().map(|&row| live[row]).collect();
            decoder.keep(&rows.iter().map(|&row| row as i64).collect::<Vec<_>>());
        }
    }
    outputs
}

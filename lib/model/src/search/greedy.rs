//! Greedy search. Finished rows leave the batch.

use patois_corpus::EOS;
use tch::{Device, Tensor};

use super::Request;
use super::decoding::Decoding;
use crate::pass::Pass;
use crate::transformer::Transformer;

pub fn search(model: &Transformer, pass: &Pass, requests: &[Request], forced: bool) -> Vec<Vec<u32>> {
    // Looking at the tokens costs a GPU a wait, so it runs several steps blind.
    let blind_steps = if pass.device() == Device::Cpu { 1 } else { 4 };
    // A forced search takes the step that would write the end mark, as a real one does.
    let steps_of = |request: &Request| request.limit + usize::from(forced);
    let steps = requests.iter().map(steps_of).max().unwrap_or(0);
    let mut decoding = Decoding::new(model, pass, requests, requests.len(), steps);
    let (mut outputs, mut finished) = (vec![Vec::new(); requests.len()], vec![false; requests.len()]);
    let (mut tokens, mut live) = (decoding.start(), (0..requests.len()).collect::<Vec<_>>());

    for first in (0..steps).step_by(blind_steps) {
        let mut chosen = Vec::new();
        for _ in first..steps.min(first + blind_steps) {
            tokens = pass.ops.argmax(&decoding.step(&tokens, !forced));
            chosen.push(tokens.shallow_clone());
        }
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
            let rows = pass.upload(&rows.iter().map(|&row| row as i64).collect::<Vec<_>>());
            decoding.keep(&rows);
            tokens = tokens.index_select(0, &rows);
        }
    }
    outputs
}

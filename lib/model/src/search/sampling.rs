//! Translations drawn at random. All luck is a hash of the seed, the request's key, the position and the token, so
//! no request's draws depend on another's.

use patois_corpus::EOS;
use patois_job::Sampling;
use tch::Kind;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::decoding::{Decoder, Decoding};
use super::{Request, Scored};

pub fn search(mut decoding: Decoding, requests: &[Request], keys: &[u64], sampling: Sampling) -> Vec<Scored> {
    let mut outputs = vec![Scored::default(); requests.len()];
    let (mut live, mut tokens) = (Vec::from_iter(0..requests.len()), Vec::new());
    loop {
        let all = decoding.step(true).log_softmax(1, Kind::Float).flatten(0, 1);
        let all = Vec::<f32>::try_from(all).expect("log-probabilities are f32");
        let (mut rows, mut next) = (Vec::new(), Vec::new());
        for (row, (&request, log_probabilities)) in live.iter().zip(all.chunks(all.len() / live.len())).enumerate() {
            let Scored { ids, score } = &mut outputs[request];
            let length = ids.len() + 1;
            shortlist(log_probabilities, sampling, &mut tokens);
            let id = draw(&tokens, hash(hash(sampling.seed, keys[request]), length as u64));
            *score += log_probabilities[id as usize];
            ids.extend((id != EOS).then_some(id));
            if id != EOS && length < requests[request].limit {
                rows.push(row as i64);
                next.push(i64::from(id));
            } else {
                *score /= length as f32;
            }
        }
        if rows.is_empty() {
            return outputs;
        }
        live = rows.iter().map(|&row| live[row as usize]).collect();
        decoding.branch(&rows, &next);
    }
}

fn hash(seed: u64, number: u64) -> u64 {
    xxh3_64_with_seed(&number.to_le_bytes(), seed)
}

/// Leaves in `tokens` the odds and ids of those that may be drawn.
fn shortlist(log_probabilities: &[f32], sampling: Sampling, tokens: &mut Vec<(f32, u32)>) {
    let likelier = |a: &(f32, u32), b: &(f32, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    tokens.clear();
    tokens.extend(log_probabilities.iter().copied().zip(0..));
    if let Some(count) = sampling.top_k.filter(|&count| count < tokens.len()) {
        tokens.select_nth_unstable_by(count, likelier);
        tokens.truncate(count);
    }
    let top = log_probabilities.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    tokens.iter_mut().for_each(|token| token.0 = ((token.0 - top) / sampling.temperature).exp());
    if sampling.top_p < 1.0 {
        let total = tokens.iter().map(|token| f64::from(token.0)).sum::<f64>() as f32;
        // Tokens below this hold less than the excluded share between them, and need no sorting.
        let least = (1.0 - sampling.top_p) * total / tokens.len() as f32;
        tokens.retain(|token| token.0 >= least);
        tokens.sort_unstable_by(likelier);
        let mut lacking = sampling.top_p * total;
        tokens.retain(|token| {
            let needed = lacking > 0.0;
            lacking -= token.0;
            needed
        });
    }
}

/// A race: each token waits an exponential time at the rate of its odds, and the first wins. Rounding changes the
/// winner only in a near tie, where it would shift every later token of a cumulative sum.
fn draw(tokens: &[(f32, u32)], luck: u64) -> u32 {
    let (mut earliest, mut winner) = (f64::INFINITY, EOS);
    for &(odds, id) in tokens {
        let uniform = (hash(luck, id.into()) >> 11) as f64 / (1_u64 << 53) as f64;
        // The wait is at least `uniform` over the odds, which spares most logarithms.
        if uniform < earliest * f64::from(odds) {
            let wait = -(-uniform).ln_1p() / f64::from(odds);
            if wait < earliest {
                (earliest, winner) = (wait, id);
            }
        }
    }
    winner
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_come_as_often_as_the_settings_say() {
        const DRAWS: u64 = 40_000;
        let log_probabilities = [0.0, 0.1, 0.4, 0.2, 0.3_f32].map(f32::ln);
        for (temperature, top_k, top_p, odds) in [
            (1.0, None, 1.0, [0, 1, 4, 2, 3]),
            (0.5, None, 1.0, [0, 1, 16, 4, 9]),
            (1.0, Some(3), 1.0, [0, 0, 4, 2, 3]),
            (1.0, Some(9), 0.6, [0, 0, 4, 0, 3]),
            (0.5, Some(2), 0.6, [0, 0, 1, 0, 0]),
        ] {
            let (mut tokens, mut counts) = (Vec::new(), [0; 5]);
            shortlist(&log_probabilities, Sampling { temperature, top_k, top_p, seed: 0 }, &mut tokens);
            (0..DRAWS).for_each(|at| counts[draw(&tokens, hash(1, at)) as usize] += 1);
            for (count, share) in counts.into_iter().zip(odds) {
                let expected = f64::from(share) / f64::from(odds.iter().sum::<i32>());
                assert!((f64::from(count) / DRAWS as f64 - expected).abs() < 0.01, "{counts:?} for {odds:?}");
                assert_eq!(count == 0, share == 0);
            }
        }
    }
}

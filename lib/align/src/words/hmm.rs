//! The posterior links of one direction. Each emitted token picks one token of the other side, its origin, or none.
//!
//! Tables are `[emitted, origins]`.

use std::array::from_fn;

/// The longest jump between the origins of neighbours that has a probability of its own.
pub const REACH: usize = 7;
/// The jumps from `-REACH` to `REACH`, and then a leap to any position.
pub const JUMPS: usize = 2 * REACH + 2;
const LEAP: usize = JUMPS - 1;
const LANES: usize = 8;

pub type Jumps = [f32; JUMPS];

/// What an emitted token does, apart from the choice of a word.
pub struct Step<'a> {
    /// The odds of having no origin.
    pub alone: f32,
    pub jumps: &'a Jumps,
}

/// For tokens that choose independently of each other: turns odds into posteriors.
pub fn normalise(table: &mut [f32], origins: usize, steps: &[Step]) {
    for (row, step) in table.chunks_exact_mut(origins).zip(steps) {
        let scale = 1.0 / (sum(row) + step.alone);
        row.iter_mut().for_each(|odds| *odds *= scale);
    }
}

/// The forward-backward algorithm. `ending` leads from the last origin to the place after the sentence. `jumped` gets
/// the expected jumps to each token, unless it is empty.
pub fn posteriors(odds: &[f32], origins: usize, steps: &[Step], ending: &Jumps, jumped: &mut [Jumps]) -> Vec<f32> {
    // State 0 stands before the sentence. A token without an origin keeps the state.
    let width = (origins + 1).next_multiple_of(LANES);
    let real = 1..origins + 1;
    let anywhere = 1.0 / origins as f32;
    let mut padded = vec![0.0; width + 2 * REACH];
    let mut spread = vec![0.0; width];
    let mut states = vec![0.0; (steps.len() + 1) * width];
    let mut table = vec![0.0; odds.len()];
    let mut scales = Vec::with_capacity(steps.len());
    states[0] = 1.0;
    for (at, (step, row)) in steps.iter().zip(table.chunks_exact_mut(origins)).enumerate() {
        let (before, after) = states[at * width..][..2 * width].split_at_mut(width);
        padded[REACH..][..width].copy_from_slice(before);
        convolve(&padded, from_fn(|tap| step.jumps[2 * REACH - tap]), step.jumps[LEAP] * anywhere, &mut spread);
        for ((cell, reached), odds) in row.iter_mut().zip(&spread[real.clone()]).zip(&odds[at * origins..]) {
            *cell = reached * odds;
        }
        let scale = 1.0 / (sum(row) + step.alone);
        after.iter_mut().zip(&*before).for_each(|(after, before)| *after = before * step.alone * scale);
        for (cell, after) in row.iter_mut().zip(&mut after[real.clone()]) {
            *cell *= scale;
            *after += *cell;
        }
        scales.push(scale);
    }

    let mut future = vec![ending[LEAP] * anywhere; width];
    for (future, jump) in future[..=origins].iter_mut().rev().zip(&ending[REACH + 1..LEAP]) {
        *future += jump;
    }
    let total = dot(&future, &states[steps.len() * width..]);
    future.iter_mut().for_each(|future| *future /= total);
    padded.fill(0.0);
    for (at, (step, row)) in steps.iter().zip(table.chunks_exact_mut(origins)).enumerate().rev() {
        let arrivals = &mut padded[REACH + 1..][..origins];
        let cells = row.iter_mut().zip(arrivals).zip(&future[real.clone()]).zip(&odds[at * origins..]);
        for (((cell, arrival), future), odds) in cells {
            *cell *= future;
            *arrival = odds * future * scales[at];
        }
        let leap = step.jumps[LEAP] * anywhere * sum(&padded);
        if let Some(jumped) = jumped.get_mut(at) {
            let before = &states[at * width..][..width];
            *jumped = from_fn(|jump| if jump == LEAP { leap } else { step.jumps[jump] * dot(before, &padded[jump..]) });
        }
        convolve(&padded, from_fn(|tap| step.jumps[tap]), leap, &mut spread);
        let kept = step.alone * scales[at];
        future.iter_mut().zip(&spread).for_each(|(future, spread)| *future = spread + *future * kept);
    }
    table
}

/// `out[i] = floor + Σ taps[t] · padded[i + t]`
fn convolve(padded: &[f32], taps: [f32; LEAP], floor: f32, out: &mut [f32]) {
    for (block, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let window = &padded[block * LANES..][..LANES + LEAP - 1];
        let mut sums = [floor; LANES];
        for (offset, tap) in taps.iter().enumerate() {
            sums = from_fn(|lane| sums[lane] + tap * window[offset + lane]);
        }
        *out = sums;
    }
}

/// Of whole blocks of lanes.
fn dot(one: &[f32], other: &[f32]) -> f32 {
    let blocks = one.as_chunks::<4>().0.iter().zip(other.as_chunks::<4>().0);
    blocks.fold([0.0; 4], |sums, (one, other)| from_fn(|lane| sums[lane] + one[lane] * other[lane])).iter().sum()
}

/// In lanes, since the compiler may not reorder a sum of floats.
pub fn sum(values: &[f32]) -> f32 {
    let (blocks, rest) = values.as_chunks::<4>();
    blocks.iter().fold([0.0; 4], |sums, block| from_fn(|lane| sums[lane] + block[lane])).iter().chain(rest).sum()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn posteriors_and_jumps_equal_the_sums_over_every_alignment() {
        let mut random = StdRng::seed_from_u64(1);
        for (emitted, origins) in [(1, 1), (5, 2), (4, 7), (3, 8), (3, 19)] {
            let odds = Vec::from_iter((0..emitted * origins).map(|_| random.random::<f32>()));
            let jumps: Vec<Jumps> = (0..=emitted).map(|_| from_fn(|_| random.random())).collect();
            let steps = Vec::from_iter(jumps[1..].iter().map(|jumps| Step { alone: random.random(), jumps }));
            let near = |from: usize, to: usize| (to + REACH).checked_sub(from).filter(|&jump| jump < LEAP);
            let chance =
                |jumps: &Jumps, from, to| near(from, to).map_or(0.0, |jump| jumps[jump]) + jumps[LEAP] / origins as f32;
            let (mut total, mut links, mut moves) = (0.0, vec![0.0; odds.len()], vec![[0.0; JUMPS]; emitted]);
            for code in 0..(origins + 1).pow(emitted as u32) {
                let (mut weight, mut state, mut path) = (1.0, 0, Vec::new());
                for (at, step) in steps.iter().enumerate() {
                    match code / (origins + 1).pow(at as u32) % (origins + 1) {
                        0 => weight *= step.alone,
                        next => {
                            weight *= chance(step.jumps, state, next) * odds[at * origins + next - 1];
                            path.push((at, std::mem::replace(&mut state, next), next));
                        }
                    }
                }
                weight *= chance(&jumps[0], state, origins + 1);
                total += weight;
                for (at, from, to) in path {
                    links[at * origins + to - 1] += weight;
                    let share = weight / chance(steps[at].jumps, from, to);
                    moves[at][LEAP] += share * steps[at].jumps[LEAP] / origins as f32;
                    near(from, to).into_iter().for_each(|jump| moves[at][jump] += share * steps[at].jumps[jump]);
                }
            }
            let mut jumped = vec![[0.0; JUMPS]; emitted];
            let found = posteriors(&odds, origins, &steps, &jumps[0], &mut jumped);
            let expected = links.iter().chain(moves.as_flattened());
            for (found, expected) in found.iter().chain(jumped.as_flattened()).zip(expected) {
                assert!((found - expected / total).abs() < 1e-4, "{emitted} by {origins}");
            }
        }
    }
}

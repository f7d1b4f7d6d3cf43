//! Forward and backward passes as graphs, each for one capacity. The capacities follow the batches that come.

use patois_kernels::shim::{Graphs, Mark};
use tch::{Kind, Tensor};

use crate::batch::{self, Batch, Example};
use crate::pass::Pass;
use crate::size::Size;
use crate::transformer::Transformer;

const MOST_GRAPHS: usize = 32;

/// What stays the same over a lane's passes.
pub struct Lesson<'a> {
    pub model: &'a Transformer,
    pub pass: Pass<'a>,
    pub loss: Tensor,
    /// `[TALLIES]`
    pub tallies: Tensor,
    pub smoothing: f64,
}

impl Lesson<'_> {
    pub fn learn(&self, batch: &Batch, finished: Mark) {
        let losses = self.model.learn(&self.pass, batch, self.smoothing, finished);
        let _ = self.loss.shallow_clone().g_add_(&losses.sum(None));
        let _ = self.tallies.shallow_clone().index_add_(0, &batch.tallies, &losses);
    }
}

/// A graph's key is its capacity and whether it stops after each layer. They all read their batch from one buffer.
#[derive(Default)]
pub struct Recorded(Option<Graphs<(Size, bool), Tensor>>);

/// The capacity for a batch, and whether it is larger than all those known.
fn choose(known: &[Size], need: Size) -> (Size, bool) {
    let suits = |size: &&Size| size.holds(need) && size.rows() <= need.rows() + need.rows() / 10 + 256;
    if let Some(&size) = known.iter().filter(suits).min_by_key(|size| (size.rows(), size.predictions, size.longest)) {
        return (size, false);
    }
    let snug = need.with_room(32);
    // The largest gets more room, so that it is seldom outgrown.
    if known.iter().all(|size| size.rows() < snug.rows()) { (need.with_room(8), true) } else { (snug, false) }
}

impl Recorded {
    /// As [`Lesson::learn`]. `finished` is called only if it `stops`.
    pub fn learn(&mut self, lesson: &Lesson, examples: &[Example], stops: bool, finished: Mark) {
        let known: Vec<_> = self.0.iter().flat_map(Graphs::keys).map(|(size, _)| size).collect();
        let (size, largest) = choose(&known, Size::of(examples));
        let numbers = lesson.pass.upload(&batch::pack(examples, size));
        let (length, device) = (numbers.size()[0], numbers.device());
        // Smaller graphs reuse the memory of a larger one before them, but not the other way round.
        self.0.take_if(|graphs| largest || graphs.buffers().size()[0] < length);
        let graphs = self.0.get_or_insert_with(|| {
            Graphs::new(device, MOST_GRAPHS, Tensor::empty([2 * length], (Kind::Int64, device)))
        });
        graphs.buffers().narrow(0, 0, length).copy_(&numbers);
        graphs.run(
            (size, stops),
            lesson,
            |lesson, numbers, (size, stops), mark| {
                lesson.learn(&Batch::on_device(numbers, size), if stops { mark } else { &|_| () });
            },
            finished,
        );
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::batch::Sequence;

    #[test]
    fn a_few_capacities_serve_a_long_run_with_little_filler() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for (pairs, windows) in [(150, 0), (1200, 0), (0, 32), (100, 8)] {
            let (mut known, mut recordings, mut needed, mut spent) = (Vec::new(), 0, 0, 0);
            for _ in 0..400 {
                let text = |length: f64| Sequence::sentence(&vec![9; length as usize], 0);
                let mut examples = Vec::new();
                for _ in 0..pairs + random.random_range(0..=pairs / 100) {
                    let length = 24.0 * random.random_range(-0.8..0.8_f64).exp();
                    let source = text(length * random.random_range(0.7..1.1));
                    examples.push(Example::Pair { source, target: text(length) });
                }
                for _ in 0..windows {
                    let answers = vec![(0, 9); random.random_range(33..39)];
                    examples.push(Example::Masked { text: text(random.random_range(220.0..255.0)), answers });
                }
                let need = Size::of(&examples);
                let (size, largest) = choose(&known, need);
                assert!(size.holds(need), "{size:?} for {need:?}");
                known.retain(|_| !largest);
                if !known.contains(&size) {
                    known.push(size);
                    recordings += 1;
                }
                (needed, spent) = (needed + need.rows(), spent + size.rows());
            }
            let filler = spent as f64 / needed as f64 - 1.0;
            assert!(
                recordings <= MOST_GRAPHS / 2 && filler < 0.07,
                "{pairs} pairs: {recordings} graphs, {filler} filler"
            );
        }
    }
}

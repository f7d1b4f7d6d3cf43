//! Where each parameter lies in the flat buffers that hold weights, gradients and moments.

use std::ops::Range;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::Tensor;

#[derive(Clone, Copy)]
pub struct Parameter(pub(crate) usize);

#[derive(Clone, Copy)]
pub enum Init {
    Constant(f32),
    Uniform {
        deviation: f32,
    },
    /// Waves over the rows, so that neighbouring positions are alike before anything is learned.
    Sinusoid {
        deviation: f32,
    },
}

pub struct Entry {
    pub name: String,
    pub shape: Vec<i64>,
    offset: i64,
    /// For a layer's weight matrix, the shape of the blocks that it is made of.
    block: Option<[i64; 2]>,
    init: Init,
}

impl Entry {
    fn size(&self) -> i64 {
        self.shape.iter().product()
    }

    pub fn view(&self, flat: &Tensor) -> Tensor {
        flat.narrow(0, self.offset, self.size()).view(&self.shape[..])
    }
}

/// Vector loads and tensor cores want every parameter aligned.
pub const ALIGNMENT: i64 = 64;

#[derive(Default)]
pub struct Parameters {
    pub entries: Vec<Entry>,
    pub size: i64,
    /// They lie last in the buffers.
    pub matrices: Vec<Matrices>,
}

/// Blocks of one shape that lie side by side, so that one batched product serves them all.
pub struct Matrices {
    pub offset: i64,
    /// `[blocks, rows, columns]`
    pub shape: [i64; 3],
}

impl Matrices {
    pub fn view(&self, flat: &Tensor) -> Tensor {
        flat.narrow(0, self.offset, self.shape.iter().product()).view(self.shape)
    }
}

impl Parameters {
    pub fn add(&mut self, name: String, shape: &[i64], init: Init) -> Parameter {
        self.entries.push(Entry { name, shape: shape.to_vec(), offset: 0, block: None, init });
        Parameter(self.entries.len() - 1)
    }

    /// `blocks` matrices of one shape, stacked.
    pub fn add_matrices(&mut self, name: String, blocks: i64, block: [i64; 2], init: Init) -> Parameter {
        let parameter = self.add(name, &[blocks * block[0], block[1]], init);
        self.entries[parameter.0].block = Some(block);
        parameter
    }

    /// Gives every parameter its place, once all are added.
    pub fn lay_out(&mut self) {
        let mut entries: Vec<_> = self.entries.iter_mut().collect();
        entries.sort_by_key(|entry| entry.block);
        for alike in entries.chunk_by_mut(|a, b| a.block == b.block) {
            let offset = self.size;
            for entry in &mut *alike {
                entry.offset = self.size;
                self.size += (entry.size() + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
            }
            if let Some([rows, columns]) = alike[0].block {
                assert_eq!(rows * columns % ALIGNMENT, 0, "the width is a multiple of 8");
                self.matrices
                    .push(Matrices { offset, shape: [(self.size - offset) / (rows * columns), rows, columns] });
            }
        }
    }

    /// Where the matrices whose names begin so lie, with neighbours joined.
    pub fn matrices_of(&self, prefix: &str) -> Vec<Range<i64>> {
        let chosen = self.entries.iter().filter(|entry| entry.block.is_some() && entry.name.starts_with(prefix));
        let mut ranges: Vec<_> = chosen.map(|entry| entry.offset..entry.offset + entry.size()).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.chunk_by(|a, b| a.end == b.start).map(|run| run[0].start..run[run.len() - 1].end).collect()
    }

    pub fn views(&self, flat: &Tensor) -> Vec<Tensor> {
        self.entries.iter().map(|entry| entry.view(flat)).collect()
    }

    pub fn named(&self, flat: &Tensor) -> Vec<(String, Tensor)> {
        self.entries.iter().map(|entry| (entry.name.clone(), entry.view(flat))).collect()
    }

    /// Drawn on the host, so that every trainer starts from the same bits.
    pub fn initial(&self, seed: u64) -> Tensor {
        let (mut values, mut random) = (vec![0.0f32; self.size as usize], ChaCha8Rng::seed_from_u64(seed));
        for entry in &self.entries {
            let values = &mut values[entry.offset as usize..][..entry.size() as usize];
            match entry.init {
                Init::Constant(value) => values.fill(value),
                Init::Uniform { deviation } => {
                    values.fill_with(|| (random.random::<f32>() - 0.5) * deviation * 12f32.sqrt());
                }
                Init::Sinusoid { deviation } => {
                    let width = entry.shape[1] as usize;
                    for (at, value) in values.iter_mut().enumerate() {
                        let (row, column) = (at / width, at % width);
                        let angle = row as f64 * 1000f64.powf(-((column / 2 * 2) as f64) / width as f64);
                        let wave = if column % 2 == 0 { angle.sin() } else { angle.cos() };
                        *value = wave as f32 * deviation * 2f32.sqrt();
                    }
                }
            }
        }
        Tensor::from_slice(&values)
    }
}

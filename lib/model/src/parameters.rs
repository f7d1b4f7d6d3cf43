//! Where each parameter lies in the flat buffers that hold weights, gradients and moments.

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
    pub offset: i64,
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
}

impl Parameters {
    pub fn add(&mut self, name: String, shape: &[i64], init: Init) -> Parameter {
        let entry = Entry { name, shape: shape.to_vec(), offset: self.size, init };
        self.size += (entry.size() + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        self.entries.push(entry);
        Parameter(self.entries.len() - 1)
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

//! Writes one direction of a model in the formats of other programs. Its language vectors go into the position tables.

mod ctranslate2;
mod transformers;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use patois_corpus::{MASK, PAD, Tokenizer, write_atomically};
use patois_job::{ExportFormat, Shape};
use serde_json::Value;
use tch::Tensor;

/// Patois never writes a special token but the end mark. As a bias, that rule holds in any search, and in f16.
const IMPOSSIBLE: f64 = -1e4;
const STACKS: [&str; 2] = ["encoder", "decoder"];

pub struct Export<'a> {
    pub shape: Shape,
    pub weights: HashMap<String, Tensor>,
    pub tokenizer: &'a Tokenizer,
    /// The numbers of the source and target languages.
    pub languages: [usize; 2],
}

impl Export<'_> {
    pub fn write(&self, format: ExportFormat, folder: &Path) -> Result<()> {
        match format {
            ExportFormat::Hf => transformers::write(self, folder),
            ExportFormat::Ctranslate2 => ctranslate2::write(self, folder),
        }
    }

    fn weight(&self, name: &str) -> Result<Tensor> {
        Ok(self.weights.get(name).with_context(|| format!("the weights lack {name}"))?.shallow_clone())
    }

    fn positions(&self, language: usize) -> Result<Tensor> {
        Ok(self.weight("embedding.positions")? + self.weight("embedding.languages")?.get(language as i64))
    }

    fn output_bias(&self) -> Result<Tensor> {
        let banned = Tensor::from_slice(&[PAD, MASK].map(i64::from));
        Ok(self.weight("output.bias")?.index_fill(0, &banned, IMPOSSIBLE))
    }
}

fn bytes(tensor: &Tensor) -> Vec<u8> {
    let mut bytes = vec![0; byte_count(tensor)];
    tensor.copy_data_u8(&mut bytes, tensor.numel());
    bytes
}

fn byte_count(tensor: &Tensor) -> usize {
    tensor.numel() * tensor.kind().elt_size_in_bytes()
}

fn write_json(path: &Path, value: &Value) -> Result<()> {
    write_atomically(path, |file| Ok(serde_json::to_writer_pretty(file, value)?))
}

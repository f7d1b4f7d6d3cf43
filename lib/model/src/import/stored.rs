//! The tensors of a model's file, whichever class of transformers saved it.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use patois_corpus::ModelFiles;
use pytorch_reader::{DType, PytorchReader};
use tch::{Kind, Tensor};

/// What a model with a head puts before the names of its encoder's weights.
const PREFIXES: [&str; 3] = ["bert.", "roberta.", "transformer."];
/// In a shape, a length that may be any.
pub const ANY: i64 = -1;

pub struct Stored(HashMap<String, Tensor>);

impl Stored {
    pub fn read(files: ModelFiles) -> Result<Self> {
        let (tensors, path) = match files("model.safetensors")? {
            Some(path) => (Tensor::read_safetensors(&path).map_err(Into::into), path),
            None => {
                let lacking = "it has neither model.safetensors nor pytorch_model.bin; save its weights as one file";
                let path = files("pytorch_model.bin")?.context(lacking)?;
                (read_pickled(&path), path)
            }
        };
        let tensors = tensors.with_context(|| format!("cannot read {}; fetch it again", path.display()))?;
        let plain = |name: &str| {
            let name = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
            name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
        };
        Ok(Self(tensors.into_iter().map(|(name, tensor)| (plain(&name), tensor)).collect()))
    }

    /// In f32, under the first of the names that the file has.
    pub fn find(&self, names: &[&str], shape: &[i64]) -> Result<Option<Tensor>> {
        let Some((name, tensor)) = names.iter().find_map(|&name| self.0.get_key_value(name)) else { return Ok(None) };
        let size = tensor.size();
        let fits = |(&found, &needed): (&i64, &i64)| found == needed || (needed == ANY && found > 0);
        ensure!(
            size.len() == shape.len() && size.iter().zip(shape).all(fits),
            "its weight {name} is {size:?}, which does not fit its config.json; use the files of one model"
        );
        Ok(Some(tensor.to_kind(Kind::Float)))
    }

    pub fn get(&self, names: &[&str], shape: &[i64]) -> Result<Tensor> {
        self.find(names, shape)?.with_context(|| format!("its weights lack {}; use the files of one model", names[0]))
    }
}

/// The reader runs none of a pickle's code. Unlike libtorch's, it also knows the older format, in which XLM came.
fn read_pickled(path: &Path) -> Result<Vec<(String, Tensor)>> {
    let (reader, mut tensors) = (PytorchReader::new(path)?, Vec::new());
    for (name, tensor) in reader.tensors() {
        let kind = match tensor.dtype() {
            DType::F64 => Kind::Double,
            DType::F32 => Kind::Float,
            DType::F16 => Kind::Half,
            DType::BF16 => Kind::BFloat16,
            _ => continue,
        };
        let shape: Vec<_> = tensor.shape().iter().map(|&length| length as i64).collect();
        tensors.push((name.clone(), Tensor::f_from_data_size(&tensor.read()?, &shape, kind)?));
    }
    Ok(tensors)
}

//! A checkpoint's folder while it is filled. What is written through it need not be read back for its checksum.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use safetensors::Dtype;
use serde_json::json;
use tch::{Kind, Tensor};
use xxhash_rust::xxh3::Xxh3;

use super::CHUNK_BYTES;

pub struct Draft<'a> {
    pub(super) folder: &'a Path,
    pub(super) checksums: BTreeMap<String, u64>,
}

impl Draft<'_> {
    pub fn join(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn write(&mut self, name: &str, chunks: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
        let (mut file, mut hasher) = (File::create(self.join(name))?, Xxh3::new());
        for chunk in chunks {
            hasher.update(chunk.as_ref());
            file.write_all(chunk.as_ref())?;
        }
        self.checksums.insert(name.to_owned(), hasher.digest());
        Ok(())
    }

    /// As safetensors, whose own writers copy each tensor whole and take no stream.
    pub fn write_tensors(&mut self, name: &str, tensors: &[(impl AsRef<str>, Tensor)]) -> Result<()> {
        let (mut header, mut end) = (serde_json::Map::new(), 0);
        for (name, tensor) in tensors {
            ensure!(tensor.kind() == Kind::Float, "{} is not f32", name.as_ref());
            let start = end;
            end += tensor.numel() * size_of::<f32>();
            let entry = json!({ "dtype": Dtype::F32, "shape": tensor.size(), "data_offsets": [start, end] });
            header.insert(name.as_ref().to_owned(), entry);
        }
        let mut header = serde_json::to_vec(&header)?;
        header.resize(header.len().next_multiple_of(8), b' ');
        let parts =
            tensors.iter().flat_map(|(_, tensor)| tensor.view([-1]).split((CHUNK_BYTES / size_of::<f32>()) as i64, 0));
        let data = parts.map(|part| {
            let mut bytes = vec![0; part.numel() * size_of::<f32>()];
            part.copy_data_u8(&mut bytes, part.numel());
            bytes
        });
        self.write(name, [(header.len() as u64).to_le_bytes().to_vec(), header].into_iter().chain(data))
    }
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;

    #[test]
    fn tensors_are_standard_safetensors_with_the_checksum_of_their_file() {
        let folder = tempfile::tempdir().unwrap();
        let mut draft = Draft { folder: folder.path(), checksums: BTreeMap::new() };
        let flat = Tensor::arange(CHUNK_BYTES as i64 + 7, (Kind::Float, Device::Cpu));
        let tensors =
            [("matrix", flat.narrow(0, 5, 6).view([2, 3])), ("chunks", flat), ("one", Tensor::from_slice(&[1.5f32]))];
        draft.write_tensors("file", &tensors).unwrap();
        let read = BTreeMap::from_iter(Tensor::read_safetensors(draft.join("file")).unwrap());
        assert!(read.len() == tensors.len() && tensors.iter().all(|(name, tensor)| read[*name] == *tensor));
        assert_eq!(draft.checksums["file"], super::super::checksum(&draft.join("file")).unwrap());
    }
}

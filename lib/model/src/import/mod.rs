//! Reads a Hugging Face encoder as it is. Trimming it to a corpus is a step of its own.

mod config;
mod stored;
mod weights;

use anyhow::{Context, Result, ensure};
use patois_corpus::{ForeignVocabulary, ModelFiles, read_json};
use patois_job::POSITIONS;
use tch::Tensor;

use crate::{Architecture, Hardware, Network, Sequence};
use config::{Config, Family};
use stored::Stored;

pub struct Encoder {
    pub vocabulary: ForeignVocabulary,
    /// Those with a vector of their own. One more vector serves all others.
    pub languages: Vec<String>,
    pub architecture: Architecture,
    pub weights: Vec<(String, Tensor)>,
}

impl Encoder {
    /// Asks for the weights last, so a model that is refused is not downloaded.
    pub fn load(files: ModelFiles) -> Result<Self> {
        let path = files("config.json")?.context("it has no config.json; name a model that transformers saved")?;
        let config = Config::new(&read_json(&path)?)?;
        let vocabulary = match config.family {
            Family::Xlm => ForeignVocabulary::load_xlm(files)?,
            Family::Bert | Family::XlmRoberta => ForeignVocabulary::load(files)?,
        };
        let (architecture, weights) = weights::convert(&config, &Stored::read(files)?)?;
        let (tokens, rows) = (vocabulary.size(), architecture.vocabulary);
        ensure!(
            tokens <= rows,
            "its tokenizer has {tokens} tokens and its weights {rows}; use the model's own tokenizer"
        );
        let languages = config.languages.into_iter().map(|(name, _)| name).collect();
        Ok(Self { vocabulary, languages, architecture, weights })
    }

    /// For [`Network::hidden_states`]. Its ids are the original's, so it neither trains nor translates.
    pub fn network(&self, hardware: Hardware) -> Result<Network> {
        let mut network = Network::blank(self.architecture, hardware);
        network.load(self.weights.iter().map(|(name, weight)| (name.clone(), weight.shallow_clone())).collect())?;
        Ok(network)
    }

    /// The text as the original reads it, between its start and end marks. What does not fit is left out.
    pub fn sequence(&self, text: &str, language: &str) -> Result<Sequence> {
        let mut ids = self.vocabulary.encode(text)?;
        ids.drain(ids.len().min(POSITIONS) - 1..ids.len() - 1);
        let languages = vec![self.language(language) as u16; ids.len()];
        Ok(Sequence { positions: (0..ids.len() as u16).collect(), languages, ids, tally: 0 })
    }

    fn language(&self, name: &str) -> usize {
        self.languages.iter().position(|known| known == name).unwrap_or(self.languages.len())
    }

    /// With just these rows of the word table, and these languages.
    pub fn trimmed(&self, rows: &[u32], languages: &[String]) -> (Architecture, Vec<(String, Tensor)>) {
        let architecture = Architecture { vocabulary: rows.len(), languages: languages.len(), ..self.architecture };
        let words = Tensor::from_slice(&Vec::from_iter(rows.iter().map(|&row| i64::from(row))));
        let languages = Tensor::from_slice(&Vec::from_iter(languages.iter().map(|name| self.language(name) as i64)));
        let trim = |(name, weight): &(String, Tensor)| match name.as_str() {
            "embedding.words" | "output.bias" => (name.clone(), weight.index_select(0, &words)),
            "embedding.languages" => (name.clone(), weight.index_select(0, &languages)),
            _ => (name.clone(), weight.contiguous()),
        };
        (architecture, self.weights.iter().map(trim).collect())
    }
}

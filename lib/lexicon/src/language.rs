//! All that one language's sample teaches by itself.

use serde::{Deserialize, Serialize};

use crate::language_model::LanguageModel;
use crate::letters::Letters;
use crate::words::Vocabulary;

#[derive(Serialize, Deserialize)]
pub struct Language {
    pub vocabulary: Vocabulary,
    pub letters: Letters,
    pub model: LanguageModel,
}

impl Language {
    pub fn new(vocabulary: Vocabulary, sentences: &[Vec<u32>]) -> Self {
        Self { letters: Letters::new(&vocabulary), model: LanguageModel::train(&vocabulary, sentences), vocabulary }
    }
}

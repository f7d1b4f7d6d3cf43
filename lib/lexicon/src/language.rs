//! All that one language's sample teaches by itself.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::fluency::Fluency;
use crate::letters::Letters;
use crate::words::Vocabulary;

#[derive(Serialize, Deserialize)]
pub struct Language {
    pub vocabulary: Vocabulary,
    pub letters: Letters,
    pub fluency: Fluency,
}

impl Language {
    pub fn new(vocabulary: Vocabulary, sentences: &[Vec<u32>]) -> Result<Self> {
        Ok(Self { letters: Letters::new(&vocabulary), fluency: Fluency::train(&vocabulary, sentences)?, vocabulary })
    }
}

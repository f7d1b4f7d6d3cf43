//! Beam search over phrases with n-gram models. It serves the statistical system, its recaser and the lexicon.

mod chart;
mod coverage;
mod lattice;
mod search;
pub mod tokens;

pub use chart::{Chart, Choice};
pub use lattice::Lattice;
pub use search::{Decoder, Orientation};

/// Language models that score a translation at once: one over its words, and one over their tags or classes.
pub const MODELS: usize = 2;

/// A target word's id in each language model.
pub type Word = [u32; MODELS];

//! Phrase-based and factored statistical translation: from aligned text to tables, tuned weights and translations.

mod aligned;
mod casing;
mod choices;
mod estimate;
mod extract;
mod features;
mod morphology;
mod moses_in;
mod moses_out;
mod table;
mod target;
mod text;
mod translator;
mod tune;

pub use aligned::{Aligned, AlignedCorpus};
pub use estimate::estimate_table;
pub use features::Weights;
pub use moses_in::import_table;
pub use moses_out::export;
pub use table::MOST_ENTRIES;
pub use target::{TargetSettings, train_target};
pub use text::{join, tokenize_line};
pub use translator::{Translation, Translator};
pub use tune::{Tuned, Tuning, tune};

//! What can be known of a job before it trains. None of it needs libtorch.

mod estimate;
mod leaks;
mod rehearsal;
mod texts;
mod wrong_language;

pub use estimate::{Estimate, Machine, StatisticalEstimate, TrainingStage};
pub use leaks::{Leak, find_leaks};
pub use rehearsal::Rehearsal;
pub use texts::{Role, Text, texts};
pub use wrong_language::{WrongLanguage, find_wrong_language};

//! The job file, and the recipes that turn it into stages.

mod file;
mod flags;
mod inputs;
mod load;
mod recipe;
mod stage;
mod system;
mod training;
mod validate;
mod work;
mod write;

pub use file::*;
pub use flags::{Flags, parse_aligned, parse_named_file, parse_setting};
pub use inputs::{Input, Reader};
pub use recipe::{
    Prepared, PreparedCorpus, next_preparation_stage, next_stage, outline, preparation_outline, prepared,
};
pub use stage::*;
pub use system::*;
pub use training::*;
pub use work::*;

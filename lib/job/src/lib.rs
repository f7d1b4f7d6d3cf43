//! The job file, and the recipes that turn it into stages.

mod file;
mod flags;
mod load;
mod validate;
mod write;
mod recipe;
mod stage;
mod work;

pub use file::*;
pub use flags::{Flags, parse_aligned, parse_named_file, parse_setting};
pub use recipe::{next_stage, outline};
pub use stage::*;
pub use work::*;

//! The job file, and the recipes that turn it into stages.

mod file;
mod recipe;
mod stage;
mod work;

pub use file::*;
pub use recipe::{next_stage, outline};
pub use stage::*;
pub use work::*;

//! The job file, and the recipes that turn it into stages.

mod export;
mod file;
mod flags;
mod inputs;
mod load;
mod longer;
mod recipe;
mod schema;
mod stage;
mod start;
mod statistical;
mod suggest;
mod system;
mod training;
mod translating;
mod validate;
mod validating;
mod work;
mod write;

pub use export::{ExportFormat, export_obstacle};
pub use file::*;
pub use flags::{Flags, parse_aligned, parse_named_file, parse_setting};
pub use inputs::{Input, Reader};
pub use longer::Length;
pub use recipe::{
    Prepared, PreparedCorpus, next_preparation_stage, next_stage, outline, preparation_outline, prepared,
};
pub use schema::schema;
pub use stage::*;
pub use start::{START_FILES, StartModel};
pub use statistical::*;
pub use system::*;
pub use training::*;
pub use translating::{MODEL_FOLDER, Sampling, find_model};
pub use validate::check_direction;
pub use validating::*;
pub use work::*;

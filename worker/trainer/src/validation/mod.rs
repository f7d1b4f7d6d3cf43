//! How well a model translates, with references or without, and which of a stage's weights do so best.

mod exam;
mod marks;
pub mod rows;
mod selection;

pub use exam::{Exam, read_pairs};
pub use marks::{Marker, Referenced};
pub use selection::{Candidate, Selection};

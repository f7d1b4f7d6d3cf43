//! The XLM transformer over packed sentences, with an explicit backward pass, its optimiser and its search.

mod batch;
pub mod export;
mod flops;
pub mod import;
mod layers;
mod learner;
mod muon;
mod network;
mod optimiser;
mod parameters;
mod pass;
mod recorded;
mod search;
mod size;
mod transformer;

pub use batch::{Example, Sequence, deal};
pub use learner::{Learner, Reduced, TALLIES};
pub use network::{Hardware, Network};
pub use optimiser::Moments;
pub use search::{Request, Scored, Search};
pub use transformer::Architecture;

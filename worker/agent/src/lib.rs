//! The node agent: it keeps one trainer for each device, and runs on them what the coordinator assigns.
//!
//! [`work`] is `patois worker`. [`train`] is `patois train`: the same agent and the coordinator in one process.

pub mod cache;
mod child;
mod devices;
pub mod libtorch;
mod local;
mod node;
mod probe;
mod slot;
mod worker;

pub use devices::Devices;
pub use local::{Update, prepare, train};
pub use patois_proto::{State, Status};
pub use worker::{DEFAULT_ADVERTISE, Options, work};

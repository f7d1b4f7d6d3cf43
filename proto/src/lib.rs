//! The contracts between Patois's processes.

pub mod cluster;
mod command;
mod figures;
mod status;
pub mod trainer;

pub use status::{PAUSING, State, Status};

/// The gRPC contract, generated from `patois.proto`.
pub mod rpc {
    tonic::include_proto!("patois.v1");
}

/// Clients, workers and coordinators must agree on it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The same contract, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

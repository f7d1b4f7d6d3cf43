//! The contracts between Patois's processes.

pub mod cluster;
mod status;
pub mod trainer;

pub use status::{PAUSING, State, Status};

/// The gRPC contract, generated from `patois.proto`.
pub mod rpc {
    tonic::include_proto!("patois.v1");
}

/// Clients, workers and coordinators must agree on it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

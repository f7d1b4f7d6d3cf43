//! Everything that reaches below tch: the libtorch shim, fused operations and collectives.

#![allow(unsafe_code)]

pub mod collective;
pub mod ops;
pub mod shim;

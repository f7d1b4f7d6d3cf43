//! The contracts between Patois's processes.

pub mod trainer;

//! The core in a simulated cluster: each rule by itself, then all of them under random faults.

mod elastic;
mod failover;
mod faults;
mod nodes;
mod queue;
mod random;
mod stages;
mod world;

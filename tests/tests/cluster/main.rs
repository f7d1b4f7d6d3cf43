//! Clusters and their faults, with real processes and a real etcd. One binary, so that the tests that wait overlap, and
//! all share the undisturbed run.

mod damage;
mod elastic;
mod failover;
mod hangs;
mod jobs;
mod nodes;
mod queue;
mod resources;
mod signals;

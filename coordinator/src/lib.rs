//! The coordinator: it turns jobs into stages, deals them to trainers, and keeps what must survive a crash.
//!
//! [`core`] decides, without I/O or a clock. The driver behind a [`Handle`] carries its effects out on a
//! [`store::Store`], the storage folder and the workers' sessions. [`serve`] puts that behind gRPC over etcd, and
//! [`Client`] is the other end.

mod access;
pub mod client;
pub mod core;
pub mod credentials;
mod discovery;
mod driver;
mod garbage;
mod handle;
mod history;
pub mod http;
pub mod metrics;
mod page;
mod scribe;
mod serve;
mod service;
mod signals;
mod storage;
pub mod store;
mod transfer;
mod versioned;

pub use client::{Client, Coordinators};
pub use driver::Driver;
pub use handle::{Handle, job_id};
pub use patois_proto::{State, Status};
pub use serve::{Options, serve};
pub use signals::Signals;
pub use storage::{Storage, checkpoints_of_run};

pub const DEFAULT_ETCD: &str = "http://127.0.0.1:2379";
pub const DEFAULT_LISTEN: &str = "127.0.0.1:7700";
/// Where clients and workers find a coordinator that listens on [`DEFAULT_LISTEN`].
pub const DEFAULT_URL: &str = "http://127.0.0.1:7700";

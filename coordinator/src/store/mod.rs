//! Small durable records under keys of the form `kind/name`, with one writer at a time.

mod embedded;
mod etcd;

use std::fmt;

pub use embedded::Embedded;
pub use etcd::{Candidate, Etcd, EtcdAccess};

/// Leaves room under etcd's 1.5 MiB for a request.
pub const VALUE_LIMIT: usize = 1 << 20;

pub trait Store: Send {
    fn get(&mut self, key: &str) -> impl Future<Output = Result<Option<Vec<u8>>, StoreError>> + Send;

    /// The entries of one kind, such as `jobs/`, in order of key.
    fn list(&mut self, kind: &str) -> impl Future<Output = Result<Vec<(String, Vec<u8>)>, StoreError>> + Send;

    /// Durable when it returns, unless it is [`Embedded`] and the disk is full.
    fn put(&mut self, key: &str, value: Vec<u8>) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// A missing key is no error.
    fn delete(&mut self, key: &str) -> impl Future<Output = Result<(), StoreError>> + Send;
}

/// A write that gave this error may have happened all the same, so the caller must read its state anew.
#[derive(Debug)]
pub struct StoreError(String);

impl fmt::Display for StoreError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for StoreError {}

fn check_size(key: &str, value: &[u8]) -> Result<(), StoreError> {
    if value.len() > VALUE_LIMIT {
        return Err(StoreError(format!("{key} would take {} bytes, and the limit is {VALUE_LIMIT}", value.len())));
    }
    Ok(())
}

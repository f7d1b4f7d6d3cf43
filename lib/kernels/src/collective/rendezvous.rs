//! Where a group's members find each other: a key-value store that rank 0 serves.

use std::ffi::{CString, c_char, c_int, c_void};
use std::net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs};
use std::os::fd::IntoRawFd;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tch::Device;

use super::{JOIN_DEADLINE, Lifeline};
use crate::shim::ffi::{Failure, Handle};

unsafe extern "C" {
    fn patois_store_open(
        host: *const c_char,
        port: u16,
        listener: c_int,
        timeout_ms: i64,
        store: *mut *mut c_void,
    ) -> Failure;
    fn patois_store_set(store: *const c_void, key: *const c_char, value: *const u8, length: usize) -> Failure;
    fn patois_store_get(store: *const c_void, key: *const c_char, value: *mut u8, length: usize) -> Failure;
    fn patois_store_free(store: *mut c_void);
}

pub struct Rendezvous {
    address: String,
    listener: Option<TcpListener>,
    pub(super) lifeline: Arc<Lifeline>,
}

impl Rendezvous {
    /// For rank 0: a free port on `host` alone. Left to bind for itself, libtorch would take every interface.
    pub fn listen(host: &str) -> Result<Self> {
        let listener = TcpListener::bind((resolve(host)?, 0))
            .with_context(|| format!("cannot listen on {host}: give an address of this machine"))?;
        Ok(Self { address: listener.local_addr()?.to_string(), listener: Some(listener), lifeline: Arc::default() })
    }

    /// For the other ranks: rank 0's [`Self::address`].
    pub fn at(address: &str) -> Self {
        Self { address: address.to_owned(), listener: None, lifeline: Arc::default() }
    }

    /// For the joining, and for the group after it.
    pub fn with_lifeline(self, lifeline: Arc<Lifeline>) -> Self {
        Self { lifeline, ..self }
    }

    pub fn address(&self) -> String {
        self.address.clone()
    }

    /// Refuses a member that does not belong to rank 0's group, before it can write anything.
    pub(super) fn open(self, generation: u64, rank: u32, world: u32, device: Device) -> Result<Store> {
        ensure!((rank == 0) == self.listener.is_some(), "rank 0 must listen, and no other rank may");
        let address: SocketAddr = self.address.parse().context("the address is not IP:PORT")?;
        let host = CString::new(address.ip().to_string())?;
        let listener = self.listener.map_or(-1, IntoRawFd::into_raw_fd);
        let timeout_ms = JOIN_DEADLINE.as_millis() as i64;
        // SAFETY: `host` outlives the call, which takes over the listener and hands out a store.
        let handle = unsafe {
            Handle::new(patois_store_free, |store| {
                patois_store_open(host.as_ptr(), address.port(), listener, timeout_ms, store).result()
            })
        }?;
        let mut store = Store { handle, prefix: String::new() };
        let kind = if device.is_cuda() { "GPUs" } else { "CPUs" };
        let ours = format!("{:64}", format!("generation {generation} of {world} {kind}"));
        if rank == 0 {
            store.set("group", ours.as_bytes())?;
        }
        let theirs = String::from_utf8(store.get::<64>("group")?.to_vec())?;
        ensure!(ours == theirs, "rank 0 leads {}, not {}", theirs.trim_end(), ours.trim_end());
        store.prefix = format!("g{generation}");
        Ok(store)
    }
}

pub(super) fn resolve(host: &str) -> Result<IpAddr> {
    let found = (host, 0).to_socket_addrs().with_context(|| format!("cannot resolve the host {host}"))?.next();
    Ok(found.with_context(|| format!("the host {host} has no address"))?.ip())
}

/// Every key carries the generation.
pub(super) struct Store {
    pub handle: Handle,
    pub prefix: String,
}

impl Store {
    pub fn set(&self, key: &str, value: &[u8]) -> Result<()> {
        let key = self.key(key)?;
        // SAFETY: the handle holds a store, and the key and the value outlive the call.
        unsafe { patois_store_set(self.handle.raw(), key.as_ptr(), value.as_ptr(), value.len()) }.result()
    }

    /// Waits until the key is set.
    pub fn get<const N: usize>(&self, key: &str) -> Result<[u8; N]> {
        let key = self.key(key)?;
        let mut value = [0; N];
        // SAFETY: the handle holds a store, and the call writes `N` bytes or none.
        unsafe { patois_store_get(self.handle.raw(), key.as_ptr(), value.as_mut_ptr(), N) }.result()?;
        Ok(value)
    }

    fn key(&self, key: &str) -> Result<CString> {
        Ok(CString::new(format!("{}/{key}", self.prefix))?)
    }
}

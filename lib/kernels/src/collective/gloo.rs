//! Sums between CPUs, over libtorch's Gloo.

use std::ffi::{CString, c_char, c_int, c_void};
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use tch::{Device, Tensor};

use super::rendezvous::Store;
use crate::shim::ffi::{Failure, Handle, RawTensor, raw};

unsafe extern "C" {
    fn patois_gloo_join(
        store: *const c_void,
        prefix: *const c_char,
        host: *const c_char,
        rank: c_int,
        world: c_int,
        gloo: *mut *mut c_void,
    ) -> Failure;
    fn patois_gloo_all_reduce(gloo: *const c_void, tensor: RawTensor, timeout_ms: i64) -> Failure;
    fn patois_gloo_free(gloo: *mut c_void);
}

pub(super) struct Gloo(Handle);

impl Gloo {
    pub fn join(store: &Store, host: IpAddr, rank: u32, world: u32) -> Result<Self> {
        let (prefix, host) = (CString::new(store.prefix.as_str())?, CString::new(host.to_string())?);
        let (rank, world) = (rank.try_into()?, world.try_into()?);
        // SAFETY: the strings outlive the call, which hands out a process group.
        let gloo = with_patient_threads(|| unsafe {
            Handle::new(patois_gloo_free, |gloo| {
                patois_gloo_join(store.handle.raw(), prefix.as_ptr(), host.as_ptr(), rank, world, gloo).result()
            })
        });
        gloo.map(Self)
    }

    pub fn all_reduce(&self, tensor: &Tensor, deadline: Duration) -> Result<()> {
        ensure!(tensor.device() == Device::Cpu, "a group of CPUs was given a tensor on {:?}", tensor.device());
        // SAFETY: the handle holds a process group, and the call waits until it is done with the tensor.
        unsafe { patois_gloo_all_reduce(self.0.raw(), raw(tensor), deadline.as_millis().try_into()?) }.result()
    }
}

/// Threads that `start` starts do not preempt others when they wake. Gloo's socket thread would preempt its sending
/// thread and spin on that one's lock for a whole time slice: with every core busy, a small sum took 4 ms, not 0.3.
fn with_patient_threads<T>(start: impl FnOnce() -> T) -> T {
    // SAFETY: these calls read and set only this thread's policy, which new threads inherit.
    let policy = unsafe { libc::sched_getscheduler(0) };
    let set = |policy| unsafe { libc::sched_setscheduler(0, policy, &std::mem::zeroed()) };
    if policy != libc::SCHED_OTHER {
        return start();
    }
    set(libc::SCHED_BATCH);
    let started = start();
    set(policy);
    started
}

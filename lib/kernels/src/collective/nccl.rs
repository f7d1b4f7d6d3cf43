//! Sums between GPUs. The communicator is non-blocking, so that no call hangs on a dead peer; cudarc's safe one is not.

use std::ffi::{CStr, c_char, c_int};
use std::net::IpAddr;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use cudarc::nccl::sys::{self, ncclDataType_t, ncclRedOp_t, ncclResult_t};
use tch::{Device, Kind, Tensor};

use super::rendezvous::Store;
use super::{JOIN_DEADLINE, Lifeline, nccl_setup, poll};
use crate::shim::{set_cuda_device, stream};

/// The release whose `ncclConfig_t` cudarc is built with. Later ones accept it.
const CONFIG_VERSION: i32 = 22800;
const LEAVE_DEADLINE: Duration = Duration::from_secs(5);

/// Loads NCCL, which needs no GPU, and gives its version, such as `2.28.9`.
pub fn nccl_version() -> Result<String> {
    // SAFETY: this only opens the library. Without the question, cudarc would panic where there is none.
    ensure!(
        unsafe { sys::is_culib_present() },
        "libnccl.so is not on the library path: start the trainer through `patois`, with a CUDA build of torch"
    );
    let mut version = 0;
    // SAFETY: it writes one integer.
    finished(unsafe { sys::ncclGetVersion(&mut version) })?;
    let name = format!("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
    ensure!(version >= CONFIG_VERSION, "NCCL {name} is too old: use the one that comes with torch");
    Ok(name)
}

pub(super) struct Nccl {
    communicator: Communicator,
    index: usize,
    lifeline: Arc<Lifeline>,
}

#[derive(Clone, Copy)]
struct Communicator(sys::ncclComm_t);

// SAFETY: NCCL lets any thread use a communicator, one at a time, and this is not `Sync`.
unsafe impl Send for Communicator {}

impl Nccl {
    pub fn join(
        store: &Store,
        host: IpAddr,
        [rank, world]: [u32; 2],
        index: usize,
        lifeline: Arc<Lifeline>,
    ) -> Result<Self> {
        set_cuda_device(index)?;
        nccl_setup::prepare(store, host, rank, world, index)?;
        nccl_version()?;
        let mut id = sys::ncclUniqueId { internal: [0; 128] };
        if rank == 0 {
            // SAFETY: it fills the id.
            finished(unsafe { sys::ncclGetUniqueId(&mut id) })?;
            store.set("nccl", &id.internal.map(|byte| byte as u8))?;
        }
        id.internal = store.get("nccl")?.map(|byte| byte as c_char);
        let mut communicator = null_mut();
        // SAFETY: NCCL writes the communicator and copies the configuration before it returns.
        finished(unsafe {
            sys::ncclCommInitRankConfig(&mut communicator, world.try_into()?, id, rank.try_into()?, &mut non_blocking())
        })?;
        let nccl = Self { communicator: Communicator(communicator), index, lifeline };
        poll(JOIN_DEADLINE, || nccl.lifeline.check().and(nccl.settled()))?;
        Ok(nccl)
    }

    pub fn all_reduce(&self, tensor: &Tensor, deadline: Duration) -> Result<()> {
        let device = tensor.device();
        ensure!(device == Device::Cuda(self.index), "GPU {} was given a tensor on {device:?}", self.index);
        let kind = match tensor.kind() {
            Kind::Float => ncclDataType_t::ncclFloat32,
            Kind::BFloat16 => ncclDataType_t::ncclBfloat16,
            Kind::Int => ncclDataType_t::ncclInt32,
            Kind::Int64 => ncclDataType_t::ncclInt64,
            other => bail!("a tensor of {other:?} cannot be summed across GPUs"),
        };
        let stream = stream::current(self.index)?;
        let (data, count) = (tensor.data_ptr(), tensor.numel());
        // SAFETY: the tensor is contiguous, and libtorch reuses freed memory only in its streams' order.
        finished(unsafe {
            sys::ncclAllReduce(data, data, count, kind, ncclRedOp_t::ncclSum, self.communicator.0, stream.cast())
        })?;
        // Until it settles, the sum is not on the stream, and a later kernel could get ahead of it.
        poll(deadline, || self.lifeline.check().and(self.settled()))
    }

    /// Whether the last call has taken effect on the host.
    pub fn settled(&self) -> Result<bool> {
        self.communicator.settled()
    }
}

impl Drop for Nccl {
    /// Leaving can hang, so it runs in a thread that is abandoned at a deadline.
    fn drop(&mut self) {
        let (communicator, index, flush) = (self.communicator, self.index, self.lifeline.check().is_ok());
        let leaving = std::thread::spawn(move || set_cuda_device(index).map(|()| communicator.leave(flush)));
        _ = poll(2 * LEAVE_DEADLINE, || Ok(leaving.is_finished()));
    }
}

impl Communicator {
    fn settled(self) -> Result<bool> {
        let mut state = ncclResult_t::ncclSuccess;
        // SAFETY: the communicator lives until `leave` ends.
        finished(unsafe { sys::ncclCommGetAsyncError(self.0, &mut state) })?;
        finished(state)
    }

    /// A healthy member first flushes what its peers still wait for. Aborting also ends a kernel that is stuck.
    fn leave(self, flush: bool) {
        // SAFETY: the owner is gone, so no other thread is inside NCCL with this communicator.
        unsafe {
            if flush && self.settled().unwrap_or(false) && finished(sys::ncclCommFinalize(self.0)).is_ok() {
                _ = poll(LEAVE_DEADLINE, || self.settled());
            }
            sys::ncclCommAbort(self.0);
        }
    }
}

/// False while the call goes on in the background.
fn finished(result: ncclResult_t) -> Result<bool> {
    match result {
        ncclResult_t::ncclSuccess => Ok(true),
        ncclResult_t::ncclInProgress => Ok(false),
        failure => {
            // SAFETY: both give static strings, and the second ignores its argument.
            let [kind, detail] = unsafe {
                [sys::ncclGetErrorString(failure), sys::ncclGetLastError(null_mut())]
                    .map(|text| CStr::from_ptr(text).to_string_lossy())
            };
            bail!("NCCL: {kind}: {detail}")
        }
    }
}

/// `NCCL_CONFIG_INITIALIZER` of nccl.h, but for `blocking`.
fn non_blocking() -> sys::ncclConfig_t {
    const UNSET: c_int = c_int::MIN;
    sys::ncclConfig_t {
        size: size_of::<sys::ncclConfig_t>(),
        magic: 0xcafe_beef,
        version: CONFIG_VERSION as u32,
        blocking: 0,
        cgaClusterSize: UNSET,
        minCTAs: UNSET,
        maxCTAs: UNSET,
        netName: null(),
        splitShare: UNSET,
        trafficClass: UNSET,
        commName: null(),
        collnetEnable: UNSET,
        CTAPolicy: UNSET,
        shrinkShare: UNSET,
        nvlsCTAs: UNSET,
        nChannelsPerNetPeer: UNSET,
        nvlinkCentricSched: UNSET,
    }
}

//! A GPU's queues of work.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use anyhow::Result;
use tch::Device;

use super::ffi::{Failure, Handle};

unsafe extern "C" {
    safe fn patois_cuda_stream(index: c_int, stream: &mut *mut c_void) -> Failure;
    fn patois_stream_new(index: c_int, urgent: bool, stream: *mut *mut c_void) -> Failure;
    fn patois_stream_swap(stream: *const c_void) -> Failure;
    fn patois_stream_follow(other: *const c_void) -> Failure;
    fn patois_stream_free(stream: *mut c_void);
}

/// The `CUstream` on which libtorch queues this thread's work.
pub fn current(index: usize) -> Result<*mut c_void> {
    let mut stream = null_mut();
    patois_cuda_stream(index as c_int, &mut stream).result()?;
    Ok(stream)
}

/// A stream beside the current one. On the CPU its work simply runs.
pub struct SideStream(Option<Handle>);

/// Swaps the streams back, also in a panic, since a trainer outlives those.
struct Swapped<'a>(&'a Handle);

impl Drop for Swapped<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle holds a stream.
        _ = unsafe { patois_stream_swap(self.0.raw()) }.result();
    }
}

impl SideStream {
    /// An urgent stream's blocks are scheduled before others that wait.
    pub fn new(device: Device, urgent: bool) -> Result<Self> {
        let Device::Cuda(index) = device else { return Ok(Self(None)) };
        // SAFETY: the call hands out a stream.
        unsafe { Handle::new(patois_stream_free, |stream| patois_stream_new(index as c_int, urgent, stream).result()) }
            .map(|stream| Self(Some(stream)))
    }

    /// Queues `work` here, after all that the current stream holds. What it touches must live until [`Self::join`].
    pub fn fork<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(stream) = &self.0 else { return work() };
        // SAFETY: the handle holds a stream: this one, and after the swap the other.
        unsafe { patois_stream_swap(stream.raw()) }.result()?;
        let _swapped = Swapped(stream);
        // SAFETY: as above.
        unsafe { patois_stream_follow(stream.raw()) }.result()?;
        work()
    }

    /// The current stream goes on only after all that was queued here. The host does not wait.
    pub fn join(&self) -> Result<()> {
        // SAFETY: the handle holds a stream.
        self.0.as_ref().map_or(Ok(()), |stream| unsafe { patois_stream_follow(stream.raw()) }.result())
    }
}

//! Copies between host and GPU that do not stall the host.

use std::ffi::{c_int, c_void};

use anyhow::Result;
use tch::{Device, Tensor};

use super::ffi::{Failure, Handle, RawTensor, raw, tensors};
use super::stream::SideStream;

unsafe extern "C" {
    fn patois_upload(host: RawTensor, index: c_int, result: *mut *mut c_void) -> Failure;
    fn patois_download(source: RawTensor, result: *mut *mut c_void, copied: *mut *mut c_void) -> Failure;
    fn patois_event_query(event: *const c_void, done: &mut bool) -> Failure;
    fn patois_event_wait(event: *const c_void) -> Failure;
    pub(super) fn patois_event_free(event: *mut c_void);
}

/// Queues a copy to a GPU through pinned memory; `host` may be changed at once. On the CPU, the same tensor.
/// Like tch's operations, it panics when the device fails.
pub fn upload(host: &Tensor, device: Device) -> Tensor {
    assert!(!super::graphs::is_recording(), "a graph would replay these values for ever: put them in its buffers");
    let Device::Cuda(index) = device else { return host.to_device(device) };
    // SAFETY: `host` outlives the call, which hands out one tensor.
    let [uploaded] = unsafe { tensors(|result| patois_upload(raw(host), index as c_int, result)) }
        .unwrap_or_else(|error| panic!("cannot copy to GPU {index}: {error}"));
    uploaded
}

/// A copy to the host of a tensor as it is once the work queued so far has run.
pub struct Download {
    host: Tensor,
    copied: Option<Handle>,
    /// What another stream reads meanwhile.
    _snapshot: Option<Tensor>,
}

impl Download {
    pub fn start(tensor: &Tensor) -> Result<Self> {
        if !tensor.device().is_cuda() {
            let mut host = tensor.f_empty_like()?;
            host.f_copy_(tensor)?;
            return Ok(Self { host, copied: None, _snapshot: None });
        }
        let mut host = None;
        // SAFETY: `tensor` outlives the call, which hands out one tensor and one event.
        let copied = unsafe {
            Handle::new(patois_event_free, |event| {
                [host] = tensors(|result| patois_download(raw(tensor), result, event))?.map(Some);
                Ok(())
            })
        }?;
        Ok(Self { host: host.expect("set beside the event"), copied: Some(copied), _snapshot: None })
    }

    /// For a large tensor. The GPU's work waits only for a copy within its own memory, which `stream` then sends.
    pub fn start_aside(tensor: &Tensor, stream: &mut SideStream) -> Result<Self> {
        // Without room for that copy, the work waits.
        let Some(Ok(mut snapshot)) = tensor.device().is_cuda().then(|| tensor.f_empty_like()) else {
            return Self::start(tensor);
        };
        snapshot.f_copy_(tensor)?;
        let download = stream.fork(|| Self::start(&snapshot))?;
        Ok(Self { _snapshot: Some(snapshot), ..download })
    }

    /// Whether [`Self::wait`] would return at once, with the tensor or with the device's error.
    pub fn ready(&self) -> bool {
        self.copied.as_ref().is_none_or(|event| {
            let mut done = false;
            // SAFETY: the handle holds an event.
            unsafe { patois_event_query(event.raw(), &mut done) }.result().is_err() || done
        })
    }

    pub fn wait(self) -> Result<Tensor> {
        if let Some(event) = &self.copied {
            // SAFETY: the handle holds an event.
            unsafe { patois_event_wait(event.raw()) }.result()?;
        }
        Ok(self.host)
    }
}

//! The shim's calling convention.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use anyhow::{Result, bail};
use tch::Tensor;

/// A borrowed `at::Tensor`.
pub type RawTensor = *const c_void;

/// What every entry point returns: null, or a message from `strdup`.
#[must_use]
#[repr(transparent)]
pub struct Failure(*mut c_char);

impl Failure {
    pub fn result(self) -> Result<()> {
        if self.0.is_null() {
            return Ok(());
        }
        // SAFETY: only the shim makes a `Failure`, and it hands over the string.
        let message = unsafe {
            let message = CStr::from_ptr(self.0).to_string_lossy().into_owned();
            libc::free(self.0.cast());
            message
        };
        bail!(message)
    }
}

pub fn raw(tensor: &Tensor) -> RawTensor {
    tensor.as_ptr().cast()
}

/// Takes the tensors that `call` hands out.
///
/// # Safety
/// Unless it fails, `call` must write `N` pointers from `new at::Tensor`.
pub unsafe fn tensors<const N: usize>(call: impl FnOnce(*mut *mut c_void) -> Failure) -> Result<[Tensor; N]> {
    let mut results = [null_mut(); N];
    call(results.as_mut_ptr()).result()?;
    // SAFETY: the caller's promise.
    Ok(results.map(|tensor| unsafe { Tensor::from_ptr(tensor.cast()) }))
}

/// An object of the shim's, freed on drop.
pub struct Handle {
    pointer: *mut c_void,
    free: unsafe extern "C" fn(*mut c_void),
}

// SAFETY: events, streams, graphs, stores and process groups are tied to no thread.
unsafe impl Send for Handle {}

impl Handle {
    /// # Safety
    /// Unless it fails, `call` must write a pointer that `free` takes.
    pub unsafe fn new(
        free: unsafe extern "C" fn(*mut c_void),
        call: impl FnOnce(*mut *mut c_void) -> Result<()>,
    ) -> Result<Self> {
        let mut pointer = null_mut();
        call(&mut pointer)?;
        Ok(Self { pointer, free })
    }

    pub fn raw(&self) -> *const c_void {
        self.pointer
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { (self.free)(self.pointer) }
    }
}

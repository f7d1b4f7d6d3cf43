//! Times on a device's own clock.

use std::ffi::{c_int, c_void};
use std::time::Instant;

use anyhow::{Result, bail};
use tch::Device;

use super::ffi::{Failure, Handle};
use super::transfer::patois_event_free;

unsafe extern "C" {
    fn patois_event_timed(index: c_int, event: *mut *mut c_void) -> Failure;
    fn patois_event_milliseconds(start: *const c_void, end: *const c_void, milliseconds: &mut f64) -> Failure;
}

/// When the device is done with all that has been queued so far. Taking one does not wait for that.
pub struct Moment(Clock);

enum Clock {
    Host(Instant),
    Gpu(Handle),
}

impl Moment {
    pub fn now(device: Device) -> Result<Self> {
        let Device::Cuda(index) = device else { return Ok(Self(Clock::Host(Instant::now()))) };
        // SAFETY: the call hands out an event.
        unsafe { Handle::new(patois_event_free, |event| patois_event_timed(index as c_int, event).result()) }
            .map(|event| Self(Clock::Gpu(event)))
    }

    /// Waits for this moment, if it has yet to come.
    pub fn seconds_since(&self, earlier: &Self) -> Result<f64> {
        match (&earlier.0, &self.0) {
            (Clock::Host(start), Clock::Host(end)) => Ok(end.duration_since(*start).as_secs_f64()),
            (Clock::Gpu(start), Clock::Gpu(end)) => {
                let mut milliseconds = 0.0;
                // SAFETY: both handles hold events.
                unsafe { patois_event_milliseconds(start.raw(), end.raw(), &mut milliseconds) }.result()?;
                Ok(milliseconds / 1000.0)
            }
            _ => bail!("the two moments are not of one device"),
        }
    }
}

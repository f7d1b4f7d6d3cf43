//! How full a device is, in bytes.

use std::ffi::c_int;

use anyhow::{Context, Result};
use tch::Device;

use super::Gpu;
use super::ffi::Failure;

unsafe extern "C" {
    safe fn patois_reserved_bytes(index: c_int, bytes: &mut i64) -> Failure;
}

/// What libtorch has taken of a GPU, or what this process has resident. It waits for nothing.
pub fn memory_in_use(device: Device) -> Result<u64> {
    let Device::Cuda(index) = device else { return kernel_figure("/proc/self/status", "VmRSS:") };
    let mut bytes = 0;
    patois_reserved_bytes(index as c_int, &mut bytes).result()?;
    Ok(bytes as u64)
}

/// All that the GPU or the machine has.
pub fn memory_limit(device: Device) -> Result<u64> {
    let Device::Cuda(index) = device else { return kernel_figure("/proc/meminfo", "MemTotal:") };
    Ok(Gpu::describe(index)?.memory_bytes as u64)
}

fn kernel_figure(file: &str, key: &str) -> Result<u64> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {file}"))?;
    let kibibytes = |line: &str| line.strip_prefix(key)?.split_whitespace().next()?.parse::<u64>().ok();
    Ok(1024 * text.lines().find_map(kibibytes).with_context(|| format!("{file} lacks {key}"))?)
}

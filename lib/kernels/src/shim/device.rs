//! What a device can do, and the settings that a process makes once.

use std::ffi::c_int;

use anyhow::{Context, Result, ensure};
use cudarc::driver::result as driver;
use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
};

use super::ffi::Failure;

unsafe extern "C" {
    safe fn patois_set_cuda_device(index: c_int) -> Failure;
}

/// Stops glibc from giving freed tensors back to the system, only to fault their pages in again at the next step.
/// Call it before starting threads.
pub fn retain_freed_memory() {
    // Other arenas than the first are made of 64 MiB heaps, which are unmapped whatever the threshold.
    for (setting, value) in [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_MAX, 0), (libc::M_TRIM_THRESHOLD, -1)] {
        // SAFETY: mallopt takes the allocator's lock, and these values are documented.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Whether oneDNN multiplies bf16 in hardware. Elsewhere it emulates it, more slowly than f32.
pub fn cpu_has_bf16() -> bool {
    // Every processor with AMX has these instructions too.
    #[cfg(target_arch = "x86_64")]
    let in_hardware = is_x86_feature_detected!("avx512bf16");
    #[cfg(not(target_arch = "x86_64"))]
    let in_hardware = false;
    let limit = std::env::var("ONEDNN_MAX_CPU_ISA").or_else(|_| std::env::var("DNNL_MAX_CPU_ISA"));
    in_hardware && !limit.is_ok_and(|limit| excludes_bf16(&limit))
}

fn excludes_bf16(limit: &str) -> bool {
    let earlier = ["SSE41", "AVX", "AVX2", "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE", "AVX512_CORE_VNNI"];
    earlier.iter().any(|name| name.eq_ignore_ascii_case(limit))
}

pub fn cuda_has_bf16(index: usize) -> bool {
    Gpu::describe(index).is_ok_and(|gpu| gpu.capability.0 >= 8)
}

/// Makes the GPU this thread's current one, so that no library opens a context on GPU 0 by default.
pub fn set_cuda_device(index: usize) -> Result<()> {
    ensure_gpu(index)?;
    patois_set_cuda_device(index as c_int).result().with_context(|| format!("cannot use GPU {index}"))
}

fn ensure_gpu(index: usize) -> Result<()> {
    let count = tch::Cuda::device_count() as usize;
    ensure!(index < count, "there is no GPU {index}: libtorch sees {count}; `patois doctor` lists the devices");
    Ok(())
}

#[derive(Clone, Debug)]
pub struct Gpu {
    pub name: String,
    pub uuid: [u8; 16],
    pub capability: (i32, i32),
    pub memory_bytes: usize,
}

impl Gpu {
    pub fn describe(index: usize) -> Result<Self> {
        // This also shows that there is a driver, without which cudarc panics.
        ensure_gpu(index)?;
        driver::init()?;
        let device = driver::device::get(index as c_int)?;
        // SAFETY: the driver has just given out this device.
        unsafe {
            Ok(Self {
                name: driver::device::get_name(device)?,
                uuid: driver::device::get_uuid(device)?.bytes.map(|byte| byte as u8),
                capability: (
                    driver::device::get_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                    driver::device::get_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
                ),
                memory_bytes: driver::device::total_mem(device)?,
            })
        }
    }
}

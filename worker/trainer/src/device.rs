//! Makes a device this process's own.

use std::sync::Mutex;

use anyhow::{Result, bail};
use patois_job::Precision;
use patois_kernels::ops::{Ops, hand_written};
use patois_kernels::shim::set_cuda_device;
use patois_model::Hardware;
use patois_proto::trainer::Device;

/// Every lane has gradients of its own, and needs some hundred tokens to be efficient. Threads beyond these go to
/// libtorch, within each lane.
const MOST_LANES: usize = 8;

#[derive(Clone, Copy)]
pub struct Claimed {
    pub device: tch::Device,
    lanes: usize,
    graphs: bool,
    /// For a GPU in bf16.
    kernels: Option<&'static dyn Ops>,
}

fn switch(variable: &str, default: bool) -> Result<bool> {
    match std::env::var_os(variable).unwrap_or_default().to_string_lossy().as_ref() {
        "" => Ok(default),
        "0" => Ok(false),
        "1" => Ok(true),
        other => bail!("{variable} is `{other}`: set it to 0 or 1, or unset it"),
    }
}

impl Claimed {
    /// Call it once, on the thread that will compute.
    pub fn new(device: Device) -> Result<Self> {
        let (graphs, kernels) = (switch("PATOIS_CUDA_GRAPHS", true)?, switch("PATOIS_CUDA_KERNELS", false)?);
        match device {
            Device::Cuda { index } => {
                set_cuda_device(index)?;
                let kernels = kernels.then(|| hand_written(index)).transpose()?;
                Ok(Self { device: tch::Device::Cuda(index), lanes: 1, graphs, kernels })
            }
            Device::Cpu { threads } => {
                let each = threads.max(1).div_ceil(MOST_LANES);
                // OpenMP and MKL keep this setting for each thread.
                tch::set_num_threads(each as i32);
                rayon::broadcast(|_| tch::set_num_threads(each as i32));
                Ok(Self { device: tch::Device::Cpu, lanes: threads.max(1) / each, graphs: false, kernels: None })
            }
        }
    }

    /// The first GPU, else every core.
    pub fn best() -> Device {
        match tch::Cuda::device_count() {
            0 => Device::Cpu { threads: rayon::current_num_threads() },
            _ => Device::Cuda { index: 0 },
        }
    }

    /// [`Hardware::product_rate`], which a process measures once for each precision.
    pub fn product_rate(&self, precision: Precision) -> Result<f64> {
        static KNOWN: Mutex<Vec<(Precision, f64)>> = Mutex::new(Vec::new());
        let known = || KNOWN.lock().expect("no holder panics");
        if let Some(&(_, rate)) = known().iter().find(|(other, _)| *other == precision) {
            return Ok(rate);
        }
        let rate = self.hardware(precision).product_rate()?;
        known().push((precision, rate));
        Ok(rate)
    }

    pub fn hardware(&self, precision: Precision) -> Hardware {
        let hardware = Hardware::new(self.device, precision, self.lanes);
        let ops = self.kernels.filter(|_| hardware.kind == tch::Kind::BFloat16).unwrap_or(hardware.ops);
        Hardware { ops, graphs: self.graphs, ..hardware }
    }
}

//! Makes a device this process's own.

use anyhow::Result;
use patois_job::Precision;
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
}

impl Claimed {
    /// Call it once, on the thread that will compute.
    pub fn new(device: Device) -> Result<Self> {
        match device {
            Device::Cuda { index } => {
                set_cuda_device(index)?;
                Ok(Self { device: tch::Device::Cuda(index), lanes: 1 })
            }
            Device::Cpu { threads } => {
                let each = threads.max(1).div_ceil(MOST_LANES);
                // OpenMP and MKL keep this setting for each thread.
                tch::set_num_threads(each as i32);
                rayon::broadcast(|_| tch::set_num_threads(each as i32));
                Ok(Self { device: tch::Device::Cpu, lanes: threads.max(1) / each })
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

    pub fn hardware(&self, precision: Precision) -> Hardware {
        Hardware::new(self.device, precision, self.lanes)
    }
}

//! Tries each thing that training needs from this machine.

use std::any::Any;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use patois_job::Precision;
use patois_kernels::collective::{Group, Rendezvous, nccl_version};
use patois_kernels::shim::{self, Download, Gpu};
use patois_model::Hardware;
use patois_proto::trainer::Check;
use tch::{Cuda, Device, Kind, Tensor};

const LOOPBACK: &str = "127.0.0.1";

pub fn checks() -> Vec<Check> {
    let mut checks = vec![check("libtorch", libtorch), check("cpu", cpu), check("gloo", gloo)];
    let gpus = Cuda::device_count() as usize;
    checks.extend((0..gpus).map(|index| check(&format!("gpu {index}"), || gpu(index))));
    checks.push(if gpus == 0 { check("gpu", no_gpu) } else { check("nccl", nccl_version) });
    checks
}

/// In a thread, since tch reports a broken device by panicking.
fn check(name: &str, probe: impl FnOnce() -> Result<String> + Send) -> Check {
    let outcome = thread::scope(|scope| scope.spawn(probe).join()).unwrap_or_else(|panic| Err(panic_message(panic)));
    Check { name: name.to_owned(), ok: outcome.is_ok(), detail: outcome.unwrap_or_else(|error| format!("{error:#}")) }
}

pub fn panic_message(panic: Box<dyn Any + Send>) -> anyhow::Error {
    anyhow!("{}", panic.downcast_ref::<String>().and_then(|text| text.lines().next()).unwrap_or("it panicked"))
}

fn libtorch() -> Result<String> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let folder = maps.lines().find_map(|line| line.get(line.find('/')?..)?.strip_suffix("/lib/libtorch_cpu.so"));
    let build = if maps.contains("libtorch_cuda.so") { "with" } else { "without" };
    Ok(format!("{}, built {build} CUDA", folder.context("libtorch_cpu.so is not loaded")?))
}

fn cpu() -> Result<String> {
    Ok(format!("{} cores, {}", thread::available_parallelism()?, multiply(Device::Cpu)?))
}

fn gpu(index: usize) -> Result<String> {
    let Gpu { name, capability: (major, minor), memory_bytes, .. } = Gpu::describe(index)?;
    shim::set_cuda_device(index)?;
    let precision = multiply(Device::Cuda(index))?;
    Ok(format!("{name}, compute capability {major}.{minor}, {} GiB, {precision}", memory_bytes >> 30))
}

/// Having no GPU is no fault, but having one that libtorch cannot use deserves a word.
fn no_gpu() -> Result<String> {
    let advice = if fs::exists("/proc/driver/nvidia/version")? {
        "; an NVIDIA driver is loaded, so check CUDA_VISIBLE_DEVICES and that the driver is new enough for torch's CUDA"
    } else {
        ""
    };
    Ok(format!("libtorch sees none, so training uses the CPU{advice}"))
}

/// A product of small whole numbers, in the way that training would take it.
fn multiply(device: Device) -> Result<String> {
    let hardware = Hardware::new(device, Precision::Auto, 1);
    let whole = Tensor::arange(64 * 64, (Kind::Int64, Device::Cpu)).remainder(3).view([1, 64, 64]);
    let matrix = shim::upload(&whole.to_kind(hardware.kind), device);
    let product = Download::start(&hardware.ops.products().batched(&matrix, &matrix))?.wait()?;
    let name = match hardware.precision() {
        Precision::Bf16 => "bf16",
        Precision::Integer => "16-bit integers",
        Precision::F32 | Precision::Auto => "f32",
    };
    ensure!(product.round().to_kind(Kind::Int64) == whole.bmm(&whole), "a matrix product in {name} came out wrong");
    Ok(format!("trains in {name}"))
}

fn gloo() -> Result<String> {
    let member = |rendezvous, rank: u32| {
        let group = Group::join(rendezvous, LOOPBACK, 0, rank, 2, Device::Cpu)?;
        let values = Tensor::from_slice(&[rank as f32 + 1.0; 1024]);
        group.all_reduce(&values)?;
        ensure!(values == values.full_like(3.0), "the sum of two ranks came out wrong");
        Ok(group)
    };
    let leader = Rendezvous::listen(LOOPBACK)?;
    let follower = Rendezvous::at(&leader.address());
    let follower = thread::spawn(move || member(follower, 1));
    let _leader = member(leader, 0)?;
    follower.join().map_err(|_| anyhow!("the second rank panicked"))??;
    Ok(format!("two ranks summed a tensor on {LOOPBACK}"))
}

//! Sums across a group of trainers: Gloo on CPUs, NCCL on GPUs.

mod buckets;
mod gloo;
mod nccl;
mod nccl_setup;
mod rendezvous;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tch::{Device, Kind, Tensor};

use crate::shim::{Download, upload};
pub use buckets::Buckets;
use gloo::Gloo;
use nccl::Nccl;
pub use nccl::nccl_version;
pub use rendezvous::Rendezvous;
use rendezvous::Store;

/// How long a member waits for the others to join.
const JOIN_DEADLINE: Duration = Duration::from_secs(120);
/// How long a sum on the CPU waits for a silent peer, which may only be validating or generating.
const REDUCE_DEADLINE: Duration = Duration::from_secs(600);

pub struct Group {
    rank: u32,
    world: u32,
    backend: Backend,
    deadline: Duration,
}

enum Backend {
    Solo,
    // Rank 0's store serves the others, so it lives as long as the group. Gloo holds its own reference.
    Gloo(Gloo),
    Nccl { nccl: Nccl, _store: Store },
}

impl Group {
    pub fn solo() -> Self {
        Self { rank: 0, world: 1, backend: Backend::Solo, deadline: REDUCE_DEADLINE }
    }

    /// Waits for all `world` members, and proves the group with a sum. This member listens on `host` alone.
    pub fn join(
        rendezvous: Rendezvous,
        host: &str,
        generation: u64,
        rank: u32,
        world: u32,
        device: Device,
    ) -> Result<Self> {
        ensure!(rank < world, "there is no rank {rank} in a group of {world}");
        let address = rendezvous.address();
        let joined = || {
            let host = rendezvous::resolve(host)?;
            let store = rendezvous.open(generation, rank, world, device)?;
            let backend = match device {
                Device::Cpu => Backend::Gloo(Gloo::join(&store, host, rank, world)?),
                Device::Cuda(index) => {
                    Backend::Nccl { nccl: Nccl::join(&store, host, rank, world, index)?, _store: store }
                }
                other => bail!("there are no collectives for {other:?}"),
            };
            let group = Self { rank, world, backend, deadline: JOIN_DEADLINE };
            group.prove(device)?;
            Ok(group.with_deadline(REDUCE_DEADLINE))
        };
        joined().with_context(|| format!("rank {rank} of {world} cannot join generation {generation} at {address}"))
    }

    /// Sets how long a sum waits for a silent peer. On a GPU it bounds only the queueing.
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    pub fn rank(&self) -> u32 {
        self.rank
    }

    pub fn world(&self) -> u32 {
        self.world
    }

    /// Sums a contiguous f32, bf16, i32 or i64 tensor in place. On the CPU it returns when that is done. On a GPU it
    /// only queues the sum on libtorch's current stream: poll a [`Download`] and [`Self::check`] for the outcome.
    /// After an error the tensor holds nothing of use, and the group must be dropped.
    pub fn all_reduce(&self, tensor: &Tensor) -> Result<()> {
        ensure!(tensor.is_contiguous(), "only a contiguous tensor can be summed across a group");
        match &self.backend {
            Backend::Solo => Ok(()),
            Backend::Gloo(gloo) => gloo.all_reduce(tensor, self.deadline),
            Backend::Nccl { nccl, .. } => nccl.all_reduce(tensor, self.deadline),
        }
        .context("a sum across the group failed")
    }

    /// Fails once NCCL has seen a queued sum fail.
    pub fn check(&self) -> Result<()> {
        match &self.backend {
            Backend::Solo | Backend::Gloo(_) => Ok(()),
            Backend::Nccl { nccl, .. } => nccl.settled().map(drop),
        }
    }

    fn prove(&self, device: Device) -> Result<()> {
        let present = upload(&Tensor::arange(i64::from(self.world), (Kind::Int, Device::Cpu)), device)
            .eq(i64::from(self.rank))
            .to_kind(Kind::Int);
        self.all_reduce(&present)?;
        let download = Download::start(&present)?;
        poll(self.deadline, || self.check().map(|()| download.ready()))?;
        let present = Vec::<i32>::try_from(download.wait()?)?;
        ensure!(present.iter().all(|&count| count == 1), "the group's first sum is {present:?}, not all ones");
        Ok(())
    }
}

fn poll(deadline: Duration, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = std::time::Instant::now();
    while !done()? {
        let waited = start.elapsed();
        ensure!(waited < deadline, "the other members did not answer in {} s", deadline.as_secs());
        // Queueing a sum takes microseconds; joining takes seconds.
        std::thread::sleep((waited / 8).min(Duration::from_millis(5)));
    }
    Ok(())
}

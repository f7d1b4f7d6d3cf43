//! Sums across a group of trainers: Gloo on CPUs, NCCL on GPUs.

mod buckets;
mod gloo;
mod lifeline;
mod nccl;
mod nccl_setup;
mod rendezvous;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tch::{Device, Kind, Tensor};

use crate::shim::{Download, upload};
pub use buckets::Buckets;
use gloo::Gloo;
pub use lifeline::{GroupFailure, Lifeline};
use nccl::Nccl;
pub use nccl::nccl_version;
pub use rendezvous::Rendezvous;
use rendezvous::Store;

/// How long a member waits for the others to join.
const JOIN_DEADLINE: Duration = Duration::from_secs(120);
/// How long a sum waits for a silent peer, which may only be slow.
const REDUCE_DEADLINE: Duration = Duration::from_secs(600);

pub struct Group {
    rank: u32,
    world: u32,
    backend: Backend,
    deadline: Duration,
    lifeline: Arc<Lifeline>,
}

enum Backend {
    Solo,
    // Rank 0's store serves the others, so it lives as long as the group. Gloo holds its own reference.
    Gloo(Arc<Mutex<Gloo>>),
    Nccl { nccl: Nccl, _store: Store },
}

impl Group {
    pub fn solo() -> Self {
        Self { rank: 0, world: 1, backend: Backend::Solo, deadline: REDUCE_DEADLINE, lifeline: Arc::default() }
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
        let (address, lifeline) = (rendezvous.address(), rendezvous.lifeline.clone());
        let joined = || {
            let (host, own) = (rendezvous::resolve(host)?, lifeline.clone());
            let connect = move || {
                let store = rendezvous.open(generation, rank, world, device)?;
                Ok(match device {
                    Device::Cpu => Backend::Gloo(Arc::new(Mutex::new(Gloo::join(&store, host, rank, world)?))),
                    Device::Cuda(index) => {
                        Backend::Nccl { nccl: Nccl::join(&store, host, [rank, world], index, own)?, _store: store }
                    }
                    other => bail!("there are no collectives for {other:?}"),
                })
            };
            let backend = lifeline.waiting(|| lifeline.aside(connect))?;
            let group = Self { rank, world, backend, deadline: JOIN_DEADLINE, lifeline };
            group.prove(device)?;
            anyhow::Ok(group.with_deadline(REDUCE_DEADLINE))
        };
        joined()
            .context(GroupFailure(format!("rank {rank} of {world} cannot join generation {generation} at {address}")))
    }

    /// Sets how long a sum waits for a silent peer.
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    pub fn rank(&self) -> u32 {
        self.rank
    }

    pub fn world(&self) -> u32 {
        self.world
    }

    /// For the others so far. On a GPU that leaves out what overlaps with this member's own work.
    pub fn waited(&self) -> Duration {
        self.lifeline.waited()
    }

    /// Sums a contiguous f32, bf16, i32 or i64 tensor in place, and returns when that is done. After an error the
    /// group must be dropped, and the tensor too: a peer that wakes up may still write to it.
    pub fn all_reduce(&self, tensor: &Tensor) -> Result<()> {
        self.confirm(tensor, || self.queue_sum(tensor))
    }

    /// On a GPU the sum is only put on libtorch's current stream.
    fn queue_sum(&self, tensor: &Tensor) -> Result<()> {
        ensure!(tensor.is_contiguous(), "only a contiguous tensor can be summed across a group");
        let sum = || match &self.backend {
            Backend::Solo => Ok(()),
            Backend::Gloo(gloo) => {
                let (gloo, tensor, deadline) = (gloo.clone(), tensor.shallow_clone(), self.deadline);
                self.lifeline.aside(move || gloo.lock().expect("no holder panics").all_reduce(&tensor, deadline))
            }
            Backend::Nccl { nccl, .. } => nccl.all_reduce(tensor, self.deadline),
        };
        self.lifeline.waiting(sum).with_context(failed_sum)
    }

    /// Returns once the sums that `queue` queues have ended well. An aborted sum leaves rubbish and lets the stream
    /// run on, so nothing that changes the state may be queued behind one that is not confirmed.
    fn confirm(&self, summed: &Tensor, queue: impl FnOnce() -> Result<()>) -> Result<()> {
        let Backend::Nccl { nccl, .. } = &self.backend else { return queue() };
        let first = summed.f_view([-1])?.f_slice(0, 0, 1, 1)?;
        let own_work = Download::start(&first)?;
        queue()?;
        let sums = Download::start(&first)?;
        let reach = |mark: &Download| {
            poll(self.deadline, || self.lifeline.check().and(nccl.settled()).map(|_| mark.ready()))
                .with_context(failed_sum)
        };
        reach(&own_work)?;
        self.lifeline.waiting(|| reach(&sums))?;
        sums.wait().map(drop)
    }

    fn prove(&self, device: Device) -> Result<()> {
        let present = upload(&Tensor::arange(i64::from(self.world), (Kind::Int, Device::Cpu)), device)
            .eq(i64::from(self.rank))
            .to_kind(Kind::Int);
        self.all_reduce(&present)?;
        let present = Vec::<i32>::try_from(Download::start(&present)?.wait()?)?;
        ensure!(present.iter().all(|&count| count == 1), "the group's first sum is {present:?}, not all ones");
        Ok(())
    }
}

fn failed_sum() -> GroupFailure {
    GroupFailure("a sum across the group failed".into())
}

fn poll(deadline: Duration, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = std::time::Instant::now();
    while !done()? {
        let waited = start.elapsed();
        ensure!(waited < deadline, "the other members did not answer in {} s", deadline.as_secs());
        // The GPU idles for as long as this oversleeps.
        std::thread::sleep((waited / 500).min(Duration::from_millis(5)));
    }
    Ok(())
}

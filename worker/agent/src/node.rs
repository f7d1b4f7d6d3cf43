//! A node's trainers, and its side of a session with the coordinator.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use patois_coordinator::Signals;
use patois_coordinator::metrics::{self, TrainingMetrics};
use patois_proto::rpc::from_worker::Message;
use patois_proto::rpc::to_worker::Order;
use patois_proto::rpc::{DeviceKind, FromWorker, Join, Kill, Leave, ToWorker, TrainerReport};
use patois_proto::trainer::{Command, Device, Report};
use prometheus::{IntGauge, Registry};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_stream::{Stream, StreamExt};

use crate::slot::Slot;

/// For a gang to save and leave. Kubernetes and Slurm give 30 s after SIGTERM.
const GRACE: Duration = Duration::from_secs(25);
/// Wrappers such as `timeout` signal both the process and its group. A signal this soon after the first is the same.
const ECHO: Duration = Duration::from_secs(1);

pub enum Ending {
    /// On a signal.
    Left,
    /// The coordinator went away.
    Lost,
}

pub struct Node {
    join: Join,
    slots: Vec<UnboundedSender<ToWorker>>,
    tasks: JoinSet<()>,
    reports: UnboundedReceiver<(u32, u64, Report)>,
    /// The ticket that each busy slot works on.
    busy: BTreeMap<u32, u64>,
    registry: Registry,
    connected: IntGauge,
}

impl Node {
    /// With `echo`, what trainers print goes to standard error.
    pub fn start(devices: &[Device], host: &str, echo: bool) -> Result<Self> {
        let registry = Registry::new();
        let training = TrainingMetrics::new(&registry, "patois_worker", &["run", "trainer"])?;
        let gauge = |name: &str, help: &str| metrics::add(&registry, IntGauge::new(name, help));
        let connected = gauge("patois_worker_connected", "1 while the worker has a coordinator.")?;
        gauge("patois_worker_trainers", "Trainers on this worker.")?.set(devices.len() as i64);
        let mut join = Join { name: format!("{host}/{}", std::process::id()), devices: Vec::new() };
        let (sender, reports) = unbounded_channel();
        let (mut slots, mut tasks) = (Vec::new(), JoinSet::new());
        for (index, &device) in (0..).zip(devices) {
            join.push_devices(if matches!(device, Device::Cpu { .. }) { DeviceKind::Cpu } else { DeviceKind::Cuda });
            let (slot, orders) = unbounded_channel();
            let command = Command::Serve { device, host: host.into() };
            tasks.spawn(
                Slot { index, command, echo, orders, reports: sender.clone(), metrics: training.clone() }.serve(),
            );
            slots.push(slot);
        }
        Ok(Self { join, slots, tasks, reports, busy: BTreeMap::new(), registry, connected })
    }

    pub fn registry(&self) -> Registry {
        self.registry.clone()
    }

    /// The first message of a session.
    pub fn join(&self) -> FromWorker {
        FromWorker { message: Some(Message::Join(self.join.clone())) }
    }

    /// Returns with every trainer idle. At a signal the coordinator is asked to stop what runs here and to end the
    /// session; a second signal does not wait for that.
    pub async fn session(
        &mut self,
        mut orders: impl Stream<Item = ToWorker> + Unpin,
        coordinator: UnboundedSender<FromWorker>,
        signals: &mut Signals,
    ) -> Ending {
        // If the coordinator is gone, its orders end too.
        let tell = |message| drop(coordinator.send(FromWorker { message: Some(message) }));
        let mut signalled: Option<Instant> = None;
        self.connected.set(1);
        loop {
            tokio::select! {
                order = orders.next() => match order {
                    Some(order) => self.pass_on(order),
                    None => break,
                },
                Some((slot, ticket, report)) = self.next_report() => {
                    let report_json = serde_json::to_string(&report).expect("a report is plain data");
                    tell(Message::Report(TrainerReport { slot, ticket, report_json }));
                }
                () = signals.next() => match signalled {
                    None => {
                        signalled = Some(Instant::now());
                        tell(Message::Leave(Leave {}));
                    }
                    Some(first) if first.elapsed() > ECHO => break,
                    Some(_) => {}
                },
                () = sleep_until(signalled.unwrap_or_else(Instant::now) + GRACE), if signalled.is_some() => break,
            }
        }
        self.connected.set(0);
        // The next leader knows nothing of these assignments, and will give their work out again.
        for (slot, ticket) in self.busy.clone() {
            self.pass_on(ToWorker { slot, ticket, order: Some(Order::Kill(Kill {})) });
        }
        while !self.busy.is_empty() && self.next_report().await.is_some() {}
        if signalled.is_some() { Ending::Left } else { Ending::Lost }
    }

    fn pass_on(&mut self, order: ToWorker) {
        let Some(slot) = self.slots.get(order.slot as usize) else { return };
        if matches!(order.order, Some(Order::Run(_))) {
            self.busy.insert(order.slot, order.ticket);
        }
        let _ = slot.send(order);
    }

    async fn next_report(&mut self) -> Option<(u32, u64, Report)> {
        let (slot, ticket, report) = self.reports.recv().await?;
        if report.closes() {
            self.busy.remove(&slot);
        }
        Some((slot, ticket, report))
    }

    /// Returns when every trainer is gone.
    pub async fn close(self) {
        drop(self.slots);
        self.tasks.join_all().await;
    }
}

impl fmt::Display for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}; trainers: {}", self.join.name, self.slots.len())
    }
}

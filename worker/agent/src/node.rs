//! A node's trainers, and its side of a session with the coordinator. They work on between sessions.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use anyhow::Result;
use patois_coordinator::Signals;
use patois_coordinator::metrics::{self, TrainingMetrics};
use patois_job::Work;
use patois_proto::cluster::{self, DeviceKind, NodeTrainer, Running};
use patois_proto::rpc::from_worker::Message;
use patois_proto::rpc::to_worker::Order as Wire;
use patois_proto::rpc::{FromWorker, Join, Leave, Probe, Probed, Run, ToWorker, TrainerReport};
use patois_proto::trainer::{Assignment, Command, Condition, Device, Fault, Order, Report, Role};
use prometheus::{IntGauge, Registry};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_stream::{Stream, StreamExt};

use crate::cache::{self, Cache};
use crate::probe;
use crate::slot::{Slot, Wanted};

/// For a gang to save, which leaves time to exit within 25 s. Kubernetes and Slurm give 30 s after SIGTERM.
const GRACE: Duration = Duration::from_secs(23);
/// Wrappers such as `timeout` signal both the process and its group. A signal this soon after the first is the same.
const ECHO: Duration = Duration::from_secs(1);

/// What a node is known by, and where others reach it.
#[derive(Default)]
pub struct Identity {
    /// The default is the host's name and the process id.
    pub name: Option<String>,
    /// The host on which its trainers listen.
    pub advertise: String,
    pub probe: String,
    /// Where it serves `/metrics`, as `HOST:PORT`.
    pub metrics: Option<String>,
}

pub struct Node {
    /// Kept up to date, for the next session.
    own: cluster::Node,
    slots: Vec<UnboundedSender<(u64, Wanted)>>,
    tasks: JoinSet<()>,
    reports: UnboundedReceiver<(u32, u64, Report)>,
    signals: Signals,
    signalled: Option<Instant>,
    /// It waits no longer for its gangs to save.
    impatient: bool,
    registry: Registry,
    connected: IntGauge,
    training: TrainingMetrics,
}

impl Node {
    /// From now on, a signal makes its gangs save and stop. With `echo`, what trainers print goes to standard error.
    pub fn start(devices: &[Device], own: Identity, cache: Option<cache::Settings>, echo: bool) -> Result<Self> {
        let Identity { name, advertise, probe, metrics } = own;
        let cache = cache.map(Cache::new);
        let registry = Registry::new();
        let training = TrainingMetrics::new(&registry)?;
        let gauge = |name: &str, help: &str| metrics::add(&registry, IntGauge::new(name, help));
        let connected = gauge("patois_worker_connected", "1 while the worker has a coordinator.")?;
        gauge("patois_worker_trainers", "Trainers on this worker.")?.set(devices.len() as i64);
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let name = name.unwrap_or_else(|| format!("{host}:{}", std::process::id()));
        let instance = RandomState::new().hash_one(&name);
        let mut own = cluster::Node { name, host, instance, probe, metrics, trainers: Vec::new() };
        let signals = Signals::new()?;
        let (sender, reports) = unbounded_channel();
        let (mut slots, mut tasks) = (Vec::new(), JoinSet::new());
        for (index, &device) in (0..).zip(devices) {
            let kind = if matches!(device, Device::Cpu { .. }) { DeviceKind::Cpu } else { DeviceKind::Cuda };
            own.trainers.push(NodeTrainer { kind, condition: Condition::Starting, running: None });
            let (slot, orders) = unbounded_channel();
            let command = Command::Serve { device, host: advertise.clone() };
            let (reports, metrics, cache) = (sender.clone(), training.clone(), cache.clone());
            tasks.spawn(Slot { index, command, echo, orders, reports, metrics, cache }.serve());
            slots.push(slot);
        }
        let (signalled, impatient) = (None, false);
        Ok(Self { own, slots, tasks, reports, signals, signalled, impatient, registry, connected, training })
    }

    pub fn registry(&self) -> Registry {
        self.registry.clone()
    }

    /// 1 while it has a coordinator.
    pub fn connected(&self) -> IntGauge {
        self.connected.clone()
    }

    /// The first message of a session. [`Self::session`] must follow, since it tells what has happened since.
    pub fn join(&self) -> FromWorker {
        let node_json = serde_json::to_string(&self.own).expect("a node is plain data");
        FromWorker { message: Some(Message::Join(Join { node_json })) }
    }

    pub fn is_leaving(&self) -> bool {
        self.signalled.is_some()
    }

    /// Lasts until the coordinator ends it or goes away, or until the node has waited long enough to leave.
    pub async fn session(
        &mut self,
        mut orders: impl Stream<Item = ToWorker> + Unpin,
        coordinator: UnboundedSender<FromWorker>,
    ) {
        // If the coordinator is gone, its orders end too.
        let tell = |message| drop(coordinator.send(FromWorker { message: Some(message) }));
        let mut probes = JoinSet::new();
        self.connected.set(1);
        while !self.impatient {
            tokio::select! {
                order = orders.next() => match order {
                    Some(ToWorker { order: Some(Wire::Probe(Probe { round, addresses })), .. }) => {
                        probes.spawn(async move { Probed { round, unreachable: probe::unreachable(addresses).await } });
                    }
                    Some(order) => self.pass_on(order).into_iter().for_each(tell),
                    None => break,
                },
                Some(Ok(probed)) = probes.join_next() => tell(Message::Probed(probed)),
                news = self.news() => news.into_iter().for_each(tell),
            }
        }
        self.connected.set(0);
    }

    /// Keeps account of the trainers until `until` ends; `None` if a signal came first. Their reports are dropped: a
    /// leader learns what matters from the next [`Self::join`], and from storage.
    pub async fn alone<T>(&mut self, until: impl Future<Output = T>) -> Option<T> {
        let mut until = std::pin::pin!(until);
        while !self.is_leaving() {
            tokio::select! {
                value = &mut until => return Some(value),
                _ = self.news() => {}
            }
        }
        None
    }

    /// What a coordinator should hear next.
    async fn news(&mut self) -> Option<Message> {
        let deadline = self.signalled.unwrap_or_else(Instant::now) + GRACE;
        tokio::select! {
            Some((slot, ticket, report)) = self.reports.recv() => {
                let trainer = &mut self.own.trainers[slot as usize];
                if let Report::Condition(condition) = &report {
                    trainer.condition = condition.clone();
                }
                if let (Report::Failed { cause, .. }, Some(Running { job, .. })) = (&report, &trainer.running) {
                    tracing::info!("trainer {slot} failed in job {job}: {cause}");
                }
                trainer.running.take_if(|_| report.closes());
                return Some(message(slot, ticket, &report));
            }
            () = self.signals.next() => match self.signalled {
                None => return Some(self.leave()),
                Some(first) => self.impatient |= first.elapsed() > ECHO,
            },
            () = sleep_until(deadline), if self.signalled.is_some() => self.impatient = true,
        }
        None
    }

    /// The node gives the order itself, since the coordinator may be going down too.
    fn leave(&mut self) -> Message {
        self.signalled = Some(Instant::now());
        for (slot, trainer) in self.slots.iter().zip(&self.own.trainers) {
            let Some(Running { ticket, role, .. }) = &trainer.running else { continue };
            let is_task = matches!(role, Role::Task { .. });
            let _ = slot.send((*ticket, if is_task { Wanted::Kill } else { Wanted::Tell(Order::Stop { save: true }) }));
        }
        Message::Leave(Leave {})
    }

    /// Gives the refusal, if there is one.
    fn pass_on(&mut self, ToWorker { slot, ticket, order }: ToWorker) -> Option<Message> {
        let wanted = match order? {
            Wire::Run(Run { job, assignment_json }) => {
                match serde_json::from_str::<Box<Assignment>>(&assignment_json) {
                    Ok(assignment) => {
                        let Assignment { stage, role, .. } = &*assignment;
                        let running = Running {
                            ticket,
                            job: job.clone(),
                            key: stage.key.clone(),
                            mode: stage.mode,
                            role: role.clone(),
                        };
                        self.own.trainers.get_mut(slot as usize)?.running = Some(running);
                        if matches!(stage.work, Work::Train(_)) {
                            self.training.begin(&[&job, &slot.to_string()]);
                        }
                        Wanted::Run { job, assignment }
                    }
                    Err(error) => {
                        let cause = format!("a worker cannot read its assignment ({error}); update its Patois");
                        return Some(message(slot, ticket, &Report::Failed { cause, fault: Fault::Hopeless }));
                    }
                }
            }
            Wire::Stop(_) => Wanted::Tell(Order::Stop { save: false }),
            Wire::Abandon(_) => Wanted::Tell(Order::Abandon),
            Wire::Kill(_) => Wanted::Kill,
            Wire::Probe(_) => return None,
        };
        let _ = self.slots.get(slot as usize)?.send((ticket, wanted));
        None
    }

    /// Returns when every trainer is gone. After a signal, their gangs first get time to save.
    pub async fn close(mut self) {
        while self.is_leaving() && !self.impatient && self.own.trainers.iter().any(|trainer| trainer.running.is_some())
        {
            self.news().await;
        }
        drop(self.slots);
        self.tasks.join_all().await;
    }
}

fn message(slot: u32, ticket: u64, report: &Report) -> Message {
    let report_json = serde_json::to_string(report).expect("a report is plain data");
    Message::Report(TrainerReport { slot, ticket, report_json })
}

impl fmt::Display for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}; trainers: {}", self.own.name, self.slots.len())
    }
}

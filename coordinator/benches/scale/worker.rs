//! A worker with one trainer that computes nothing, and says all that a real one would.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use patois_coordinator::client::find_leader;
use patois_job::{Mode, Objective, TrainReport};
use patois_proto::cluster::{DeviceKind, Node, NodeTrainer, Running};
use patois_proto::rpc::from_worker::Message;
use patois_proto::rpc::to_worker::Order;
use patois_proto::rpc::{FromWorker, Join, Probed, ToWorker, TrainerReport};
use patois_proto::trainer::{Assignment, Checkpoint, Condition, Held, Progress, Report, Role};
use serde_json::json;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::jobs::{GANG, task_output};

const STEP: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Fleet {
    pub urls: Vec<String>,
    pub reports: AtomicU64,
    /// Gangs that were told to stop, abandoned or killed; but not small ones, which stop in order to grow.
    pub interrupted: AtomicU64,
    started: AtomicU64,
    groups: Mutex<HashMap<GroupName, Weak<Mutex<Group>>>>,
}

/// A stage's key, and a generation.
type GroupName = (String, u64);

/// Stands in for the collectives.
#[derive(Default)]
struct Group {
    joined: u32,
    step: u64,
    stopped: bool,
}

struct Duty {
    running: Running,
    assignment: Assignment,
    group: Arc<Mutex<Group>>,
}

struct Trainer {
    fleet: Arc<Fleet>,
    session: Option<UnboundedSender<FromWorker>>,
    held: Option<Held>,
    duty: Option<Duty>,
}

impl Fleet {
    pub fn new(urls: Vec<String>) -> Self {
        Self { urls, ..Self::default() }
    }

    /// Aborting the task kills the worker.
    pub fn start_worker(self: &Arc<Self>) -> JoinHandle<()> {
        let (fleet, instance) = (self.clone(), self.started.fetch_add(1, Relaxed));
        tokio::spawn(async move {
            let trainer = Mutex::new(Trainer { fleet: fleet.clone(), session: None, held: None, duty: None });
            let work = async {
                let mut clock = tokio::time::interval(STEP);
                loop {
                    clock.tick().await;
                    trainer.lock().unwrap().work();
                }
            };
            let serve = async {
                loop {
                    fleet.session(instance, &trainer).await;
                    tokio::time::sleep(RETRY).await;
                }
            };
            tokio::join!(work, serve);
        })
    }

    async fn session(&self, instance: u64, trainer: &Mutex<Trainer>) -> Option<()> {
        let mut leader = find_leader(&crate::open(&self.urls)).await.ok()?;
        let (session, messages) = unbounded_channel();
        trainer.lock().unwrap().join(instance, session);
        let mut orders = leader.work(UnboundedReceiverStream::new(messages)).await.ok()?.into_inner();
        loop {
            let order = orders.message().await.ok()??;
            trainer.lock().unwrap().obey(order);
        }
    }

    fn group(&self, key: &str, generation: u64) -> Arc<Mutex<Group>> {
        let mut groups = self.groups.lock().unwrap();
        let known = groups.entry((key.into(), generation)).or_default();
        let group = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&group);
        group
    }
}

impl Trainer {
    fn send(&self, message: Message) {
        let _ = self.session.as_ref().map(|session| session.send(FromWorker { message: Some(message) }));
    }

    fn say(&self, report: Report) {
        self.fleet.reports.fetch_add(1, Relaxed);
        let ticket = self.duty.as_ref().map_or(0, |duty| duty.running.ticket);
        self.send(Message::Report(TrainerReport { slot: 0, ticket, report_json: json!(report).to_string() }));
    }

    fn close(&mut self, report: Report) {
        self.say(Report::Condition(Condition::Ready(self.held.clone())));
        self.say(report);
        self.duty = None;
    }

    fn join(&mut self, instance: u64, session: UnboundedSender<FromWorker>) {
        let running = self.duty.as_ref().map(|duty| duty.running.clone());
        let trainers =
            vec![NodeTrainer { kind: DeviceKind::Cuda, condition: Condition::Ready(self.held.clone()), running }];
        let name = format!("node{instance}");
        let node = Node { host: name.clone(), probe: name.clone(), name, instance, metrics: None, trainers };
        self.session = Some(session);
        self.send(Message::Join(Join { node_json: json!(node).to_string() }));
    }

    fn obey(&mut self, ToWorker { ticket, order, .. }: ToWorker) {
        let duty = self.duty.as_ref().filter(|duty| duty.running.ticket == ticket);
        match (order, duty) {
            (Some(Order::Run(run)), _) => {
                self.begin(ticket, run.job, serde_json::from_str(&run.assignment_json).unwrap())
            }
            (Some(Order::Probe(probe)), _) => {
                self.send(Message::Probed(Probed { round: probe.round, unreachable: Vec::new() }))
            }
            (Some(order), Some(duty)) => {
                let was_stopped = std::mem::replace(&mut duty.group.lock().unwrap().stopped, true);
                let is_full = matches!(&duty.running.role, Role::Member(member) if member.world as usize == GANG);
                self.fleet.interrupted.fetch_add(u64::from(is_full && !was_stopped), Relaxed);
                if let Order::Kill(_) = order {
                    self.held = None;
                    self.close(Report::Stopped);
                }
            }
            _ => {}
        }
    }

    fn begin(&mut self, ticket: u64, job: String, assignment: Assignment) {
        let (key, mode, role) = (assignment.stage.key.clone(), assignment.stage.mode, assignment.role.clone());
        let (mut group, mut listens) = (Arc::default(), false);
        if let Role::Member(member) = &role {
            (group, listens) = (self.fleet.group(&key, member.generation), member.rank == 0 && member.world > 1);
            let mut group = group.lock().unwrap();
            (group.joined, group.step) = (group.joined + 1, member.first_step());
        }
        self.held.take_if(|held| held.key != key);
        self.duty = Some(Duty { running: Running { ticket, job, key, mode, role }, assignment, group });
        if listens {
            self.say(Report::Listening { address: "nowhere".into() });
        }
    }

    /// Rank 0 makes the step, and the others follow it.
    fn work(&mut self) {
        let Some(Duty { assignment: Assignment { stage, role, root, checkpoint_steps, .. }, group, .. }) = &self.duty
        else {
            return;
        };
        let (Role::Member(member), Mode::Gang { steps }) = (role, stage.mode) else {
            return self.close(Report::Done { output: task_output(&stage.work) });
        };
        let (generation, leads, mut group) = (member.generation, member.rank == 0, group.lock().unwrap());
        let is_whole = group.joined == member.world;
        let makes_step = leads && is_whole && !member.only_saves && !group.stopped && group.step < steps;
        group.step += u64::from(makes_step);
        let (step, stopped) = (group.step, group.stopped || member.only_saves);
        drop(group);
        let folder = stage.folder().join(format!("checkpoints/{step}-g{generation}"));
        let (last, seconds) = (step == steps, step as f64 * STEP.as_secs_f64());
        if is_whole {
            self.held = Some(Held { key: stage.key.clone(), steps, generation, step });
            let tokens = [(Objective::Translate, 4000 * (step - member.first_step()))].into();
            self.say(Report::Progress(Progress {
                step,
                steps,
                loss: 2.5,
                own_seconds: 0.2,
                tokens,
                ..Progress::default()
            }));
        }
        if leads
            && (last || member.only_saves || (makes_step && checkpoint_steps.is_some_and(|every| step % every == 0)))
        {
            let manifest =
                json!({"stage": stage.name, "step": step, "generation": generation, "last": last, "seconds": seconds});
            std::fs::create_dir_all(root.join(&folder)).unwrap();
            std::fs::write(root.join(&folder).join("manifest.json"), manifest.to_string()).unwrap();
            self.say(Report::Saved(Checkpoint { folder: folder.clone(), step, generation, last }));
        }
        if last && is_whole {
            self.close(Report::Done {
                output: json!(TrainReport { checkpoint: folder, seconds, step: steps, chosen: vec![steps] }),
            });
        } else if stopped {
            self.close(Report::Stopped);
        }
    }
}

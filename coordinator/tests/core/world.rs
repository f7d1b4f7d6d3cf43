//! A simulated cluster around the core. It checks the invariants at every effect.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use patois_coordinator::core::*;
use patois_job::{Finished, Job, Mode, Stage, Submission, Work};
use patois_proto::Status;
use patois_proto::rpc::DeviceKind;
use patois_proto::trainer::{Checkpoint, Report, Role};
use serde_json::json;

/// Jobs of one seed share their first stage, and their gang's folder.
fn plan(submission: &Submission, finished: &[Finished]) -> anyhow::Result<Option<Stage>> {
    let Job { seed, steps, .. } = submission.job;
    let stages = [
        ("prepare", Mode::Map { tasks: 4 }),
        ("train", Mode::Gang { steps: steps.unwrap() }),
        ("publish", Mode::Publish),
    ];
    Ok(stages.get(finished.len()).map(|&(name, mode)| Stage {
        name: name.into(),
        key: format!("{name}{seed}"),
        mode,
        work: Work::Tokenizer { samples: Vec::new(), vocabulary: 0 },
    }))
}

const PLANNER: Planner = Planner { next_stage: plan, outline: |_| vec!["prepare", "train", "publish"] };

pub fn checkpoint(stage: &Stage, step: u64, generation: u64, last: bool) -> Checkpoint {
    Checkpoint { folder: stage.folder().join(format!("checkpoints/{step}-g{generation}")), step, generation, last }
}

#[derive(Clone)]
pub struct Running {
    pub job: String,
    pub ticket: u64,
    pub stage: Stage,
    pub role: Role,
    pub step: u64,
    listened: bool,
    pub stopping: bool,
    pub killed: bool,
}

pub struct World {
    pub core: Core,
    pub now: f64,
    pub workers: BTreeMap<WorkerId, DeviceKind>,
    pub running: BTreeMap<Slot, Running>,
    pub records: BTreeMap<String, StageRecord>,
    pub finished: Vec<Finished>,
    /// Every assignment so far.
    pub history: Vec<Running>,
    /// The coordinator dies after so many more effects.
    pub fuse: Option<usize>,
    jobs: BTreeMap<String, JobRecord>,
    tasks: BTreeMap<String, BTreeMap<u32, KeptTask>>,
    generations: BTreeSet<(String, u64)>,
    sessions: WorkerId,
}

impl World {
    pub fn new() -> Self {
        let mut world = Self {
            core: Core::new(PLANNER, Vec::new()),
            now: 0.0,
            workers: BTreeMap::new(),
            running: BTreeMap::new(),
            records: BTreeMap::new(),
            finished: Vec::new(),
            history: Vec::new(),
            fuse: None,
            jobs: BTreeMap::new(),
            tasks: BTreeMap::new(),
            generations: BTreeSet::new(),
            sessions: 0,
        };
        world.send(Event::Settled);
        world
    }

    pub fn status(&self, id: &str) -> Status {
        self.core.status(id).unwrap()
    }

    pub fn submit(&mut self, id: &str, seed: u64, steps: u64, workers: Option<u32>) {
        let job = Job { seed, steps: Some(steps), workers, ..Job::default() };
        self.send(Event::Submit { id: id.into(), submission: Box::new(Submission { job, digests: BTreeMap::new() }) });
    }

    pub fn join(&mut self, kind: DeviceKind, trainers: usize) -> WorkerId {
        self.sessions += 1;
        let worker = self.sessions;
        self.workers.insert(worker, kind);
        self.send(Event::Joined { worker, name: format!("w{worker}"), devices: vec![kind; trainers] });
        worker
    }

    pub fn lose(&mut self, worker: WorkerId) {
        self.workers.remove(&worker);
        self.running.retain(|slot, _| slot.worker != worker);
        self.send(Event::Lost { worker });
    }

    pub fn report(&mut self, slot: Slot, report: Report) {
        let ticket = self.running[&slot].ticket;
        if report.closes() {
            self.running.remove(&slot);
        }
        self.send(Event::Report { slot, ticket, report });
    }

    /// The trainer does the next thing that a sound one would. Rank 0 saves at every step.
    pub fn advance(&mut self, slot: Slot) {
        let Some(run) = self.running.get_mut(&slot) else { return };
        let report = match (&run.role, run.stage.mode) {
            _ if run.killed || run.stopping => Report::Stopped,
            (Role::Task { index }, _) => Report::Done { output: json!(index) },
            (Role::Member(member), _) if member.rank == 0 && member.world > 1 && !run.listened => {
                run.listened = true;
                Report::Listening { address: format!("g{}", member.generation) }
            }
            (Role::Member(member), Mode::Gang { steps }) if run.step < steps => {
                run.step += 1;
                if member.rank > 0 {
                    return;
                }
                Report::Saved(checkpoint(&run.stage, run.step, member.generation, run.step == steps))
            }
            (Role::Member(member), _) => Report::Done { output: json!(member.rank) },
        };
        self.report(slot, report);
    }

    /// Lets the trainers work, a second for each round, until the condition holds.
    #[track_caller]
    pub fn run_until(&mut self, condition: impl Fn(&Self) -> bool) {
        for _ in 0..1000 {
            self.now += 1.0;
            for slot in self.running.keys().copied().collect::<Vec<_>>() {
                if condition(self) {
                    return;
                }
                self.advance(slot);
            }
            if condition(self) {
                return;
            }
        }
        panic!("stuck: {:#?}", self.core.statuses().collect::<Vec<_>>());
    }

    pub fn send(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for effect in self.core.handle(self.now, event) {
                if self.fuse == Some(0) {
                    return self.restart();
                }
                self.fuse = self.fuse.map(|fuse| fuse - 1);
                events.extend(self.carry_out(effect));
            }
        }
    }

    /// Workers lose their sessions and kill their trainers; the store stays.
    fn restart(&mut self) {
        (self.fuse, self.workers, self.running) = Default::default();
        self.core = Core::new(PLANNER, self.jobs.values().cloned().collect());
        self.send(Event::Settled);
    }

    fn finished(&self, stage: &Stage) -> Option<Finished> {
        self.finished.iter().find(|finished| finished.stage == *stage).cloned()
    }

    fn carry_out(&mut self, effect: Effect) -> Option<Event> {
        match effect {
            Effect::SaveJob(record) => drop(self.jobs.insert(record.status.id.clone(), *record)),
            Effect::Survey { job, stage } => {
                let record = self.records.get(&stage.key).cloned().unwrap_or_default();
                let tasks = self.tasks.get(&stage.key).cloned().unwrap_or_default();
                let survey = Box::new(Survey { finished: self.finished(&stage), record, tasks });
                return Some(Event::Surveyed { job, survey });
            }
            Effect::Claim { stage, record, .. } => {
                let before = self.records.insert(stage.key, record.clone()).unwrap_or_default();
                assert_eq!(record, StageRecord { generation: before.generation + 1, ..before });
            }
            Effect::Commit { stage, record, .. } => {
                let before = self.records.insert(stage.key, record.clone()).unwrap();
                let newest = &record.checkpoints.last().unwrap().checkpoint;
                assert_eq!(newest.generation, before.generation, "a stale generation committed");
                let mut ends = before.checkpoints.iter().filter(|entry| entry.checkpoint.last);
                assert!(ends.all(|entry| record.checkpoints.contains(entry)), "a stage's last checkpoint was dropped");
            }
            Effect::KeepTask { stage, index, task, .. } => {
                assert!(
                    self.tasks.entry(stage.key).or_default().insert(index, task).is_none(),
                    "a task was done twice"
                );
            }
            Effect::Finish { finished, .. } => {
                assert!(self.finished(&finished.stage).is_none(), "a stage was finished twice");
                assert!(self.running.values().all(|run| run.stage.key != finished.stage.key), "finished too early");
                let outputs = if let Mode::Map { tasks } = finished.stage.mode { tasks } else { 1 };
                assert_eq!(finished.outputs, Vec::from_iter((0..outputs).map(|index| json!(index))));
                self.finished.push(finished);
            }
            Effect::Run { job, slot, ticket, stage, role, .. } => {
                let (listened, stopping, killed) = Default::default();
                self.start(slot, Running { job, ticket, stage, role, step: 0, listened, stopping, killed });
            }
            Effect::Stop { slot, ticket } | Effect::Kill { slot, ticket } => {
                // The order may be for a worker that has just been lost.
                let run = self.running.get_mut(&slot)?;
                assert_eq!(run.ticket, ticket);
                *if matches!(effect, Effect::Kill { .. }) { &mut run.killed } else { &mut run.stopping } = true;
            }
            Effect::Release { worker } => {
                assert!(self.running.keys().all(|slot| slot.worker != worker), "a busy worker was released");
                self.workers.remove(&worker);
            }
            Effect::Log { .. } | Effect::Progressed { .. } | Effect::Restarted { .. } => {}
        }
        None
    }

    fn start(&mut self, slot: Slot, mut run: Running) {
        let kind = self.workers[&slot.worker];
        assert!(self.finished(&run.stage).is_none(), "a finished stage ran again");
        for (at, other) in self.running.iter().filter(|(_, other)| other.stage.key == run.stage.key) {
            assert_eq!(other.job, run.job, "two jobs run one stage");
            assert_ne!(other.role, run.role, "one part runs twice");
            if let (Role::Member(theirs), Role::Member(ours)) = (&other.role, &run.role) {
                assert_eq!(theirs.generation, ours.generation, "two generations run at once");
                assert_eq!(self.workers[&at.worker], kind, "a gang mixes kinds of device");
            }
        }
        if let (Role::Member(member), Mode::Gang { steps }) = (&run.role, run.stage.mode) {
            let record = &self.records[&run.stage.key];
            assert_eq!(member.generation, record.generation, "announced before it was stored");
            let fresh = self.generations.insert((run.stage.key.clone(), member.generation));
            assert_eq!(fresh, member.rank == 0, "a generation was reused, or rank 0 was not first");
            assert_eq!(member.rendezvous, (member.rank > 0).then(|| format!("g{}", member.generation)));
            let committed = record.checkpoints.iter().map(|entry| entry.checkpoint.step).filter(|&step| step <= steps);
            assert_eq!(member.resume.first().map(|checkpoint| checkpoint.step), committed.max());
            assert!(member.resume.is_sorted_by(|newer, older| newer.step >= older.step));
            run.step = member.resume.first().map_or(0, |checkpoint| checkpoint.step);
        }
        self.history.push(run.clone());
        assert!(self.running.insert(slot, run).is_none(), "a busy trainer got more work");
    }
}

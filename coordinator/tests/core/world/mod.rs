//! A simulated cluster around the core, which checks the invariants at every effect.
//!
//! Time passes in rounds. In each, a trainer does one thing, such as a task or a step, and then all messages that are
//! not held up arrive, in a seeded order.

mod disk;
mod gang;
mod invariants;
mod leader;
mod machine;
mod trainer;

use std::collections::{BTreeMap, BTreeSet};

use patois_coordinator::core::{Core, Event, Planner, Stored, WorkerId};
use patois_job::{Finished, Job, Mode, Stage, Submission, Work};
use patois_proto::cluster::{DeviceKind, WorkerState};
use patois_proto::trainer::{Member, Role};
use patois_proto::{State, Status};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use disk::Disk;
pub use disk::checkpoint;
use invariants::Invariants;
use machine::{Machine, Session};

pub const ROUND: f64 = 0.5;
pub const TASKS: u32 = 4;
const PLANNER: Planner = Planner { next_stage: plan, outline: |_| vec!["prepare", "train", "publish"] };

fn plan(submission: &Submission, finished: &[Finished]) -> anyhow::Result<Option<Stage>> {
    let Job { seed, steps, .. } = submission.job;
    let stages = [
        ("prepare", Mode::Map { tasks: TASKS }),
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

/// It saves every fifth step. Jobs on the same data share their first stage, and their gang's folder.
pub fn job(data: u64, steps: u64) -> Job {
    let mut job = Job { seed: data, steps: Some(steps), ..Job::default() };
    job.train.checkpoint_steps = Some(5);
    job
}

/// A machine's number, and a trainer's on it.
pub type Place = (usize, usize);

/// An assignment that a leader has given out.
pub struct Given {
    pub job: String,
    pub stage: String,
    pub role: Role,
}

pub struct World {
    pub core: Core,
    pub now: f64,
    pub random: ChaCha8Rng,
    pub disk: Disk,
    pub machines: Vec<Machine>,
    /// Pairs of machines that cannot reach each other, the lower first.
    pub cuts: BTreeSet<[usize; 2]>,
    /// Members wait for a dead peer until they are told not to, and do not fail by themselves.
    pub peers_hang: bool,
    /// The leader dies after so many more effects.
    pub fuse: Option<usize>,
    /// The share of workers' messages after which the leader has no time to schedule.
    pub backlog: f64,
    /// Prints every event and effect.
    pub traces: bool,
    pub history: Vec<Given>,
    /// The jobs' logs and the cluster's events.
    pub log: Vec<String>,
    /// By all gangs, so a step that is done again counts twice.
    pub steps_made: u64,
    /// When the next leader is elected, if there is none.
    election: Option<f64>,
    sessions: BTreeMap<WorkerId, Session>,
    sessions_opened: WorkerId,
    /// Stage keys and generations that a member has left.
    broken_groups: BTreeSet<(String, u64)>,
    /// Jobs that found the disk full, and when.
    awaiting_room: Vec<(String, f64)>,
    invariants: Invariants,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            core: Core::new(PLANNER, Stored::default(), 0.0),
            now: 0.0,
            random: ChaCha8Rng::seed_from_u64(seed),
            disk: Disk::default(),
            machines: Vec::new(),
            cuts: BTreeSet::new(),
            peers_hang: false,
            fuse: None,
            backlog: 0.0,
            traces: false,
            history: Vec::new(),
            log: Vec::new(),
            steps_made: 0,
            election: None,
            sessions: BTreeMap::new(),
            sessions_opened: 0,
            broken_groups: BTreeSet::new(),
            awaiting_room: Vec::new(),
            invariants: Invariants::default(),
        }
    }

    /// Machines with so many ready CPU trainers each.
    pub fn of(trainers: &[usize]) -> Self {
        let mut world = Self { traces: true, ..Self::new(0) };
        for &count in trainers {
            world.join(DeviceKind::Cpu, count);
        }
        world.run_for(2.0);
        world
    }

    /// Job "a" at step 7 of 100 on all the trainers, with step 5 committed.
    pub fn training(trainers: &[usize]) -> Self {
        let mut world = Self::of(trainers);
        world.submit("a", job(1, 100));
        world.run_to_step("a", 7);
        world
    }

    pub fn submit(&mut self, id: &str, job: Job) {
        self.send(Event::Submit { id: id.into(), submission: Box::new(Submission { job, ..Default::default() }) });
    }

    pub fn round(&mut self) {
        self.now += ROUND;
        self.lead();
        self.connect();
        self.places().into_iter().for_each(|place| self.work(place));
        self.step_gangs();
        self.exchange();
    }

    pub fn run_for(&mut self, seconds: f64) {
        let end = self.now + seconds;
        self.run_until(|world| world.now >= end);
    }

    #[track_caller]
    pub fn run_until(&mut self, condition: impl Fn(&Self) -> bool) {
        let limit = self.now + 1000.0;
        while !condition(self) {
            assert!(self.now < limit, "stuck: {:#?}", Vec::from_iter(self.core.statuses()));
            self.round();
        }
    }

    #[track_caller]
    pub fn run_to_step(&mut self, id: &str, step: u64) {
        self.run_until(|world| world.status(id).progress.is_some_and(|progress| progress.step >= step));
    }

    /// Until a generation that has not made a step yet has made one. Gives its terms.
    #[track_caller]
    pub fn run_to_next_gang(&mut self, id: &str) -> Member {
        let before = self.gangs(id).len() - usize::from(self.status(id).progress.is_none());
        self.run_until(|world| world.gangs(id).len() > before && world.status(id).progress.is_some());
        self.gangs(id).pop().unwrap()
    }

    #[track_caller]
    pub fn run_to_end(&mut self, id: &str) -> Status {
        self.run_until(|world| world.status(id).state.has_ended());
        self.status(id)
    }

    #[track_caller]
    pub fn finish(&mut self, id: &str) -> Status {
        let status = self.run_to_end(id);
        assert_eq!(status.state, State::Done, "{}", status.reason);
        status
    }

    pub fn status(&self, id: &str) -> Status {
        self.core.status(id).unwrap()
    }

    #[track_caller]
    pub fn assert_waits(&self, id: &str, state: State, why: &str) {
        let status = self.status(id);
        assert!(status.state == state && status.workers == 0 && status.reason.contains(why), "{status:#?}");
    }

    pub fn worker_state(&self, machine: usize) -> Option<WorkerState> {
        let workers = self.core.workers();
        workers.iter().find(|worker| worker.name == self.machines[machine].name).map(|worker| worker.state)
    }

    /// What rank 0 was told, for each of the job's generations.
    pub fn gangs(&self, id: &str) -> Vec<Member> {
        let terms = |given: &Given| match &given.role {
            Role::Member(member) if member.rank == 0 && given.job == id => Some(member.clone()),
            _ => None,
        };
        self.history.iter().filter_map(terms).collect()
    }

    /// The trainers that run something of the job's, in order of rank.
    pub fn working_on(&self, id: &str) -> Vec<Place> {
        let mut places = self.places();
        places.retain(|&place| self.run(place).is_some_and(|run| run.job == id));
        places.sort_by_key(|&place| self.member(place).map(|member| member.rank));
        places
    }

    pub fn logged(&self, words: &str) -> bool {
        self.log.iter().any(|line| line.contains(words))
    }
}

use patois_job::{Finished, Job, Mode, Stage, Submission, Work};
use patois_proto::cluster::{DeviceKind, Node, NodeTrainer};
use patois_proto::trainer::{Condition, Fault, Phase, Progress, Report, Role, Usage};

use super::*;
use crate::core::{Core, Effect, Event, Planner, Slot, Stored};

const START: f64 = 1000.0;

/// A leader whose one worker has two trainers. The job takes one of them.
struct Leader {
    core: Core,
    metrics: ClusterMetrics,
    now: f64,
    /// The latest assignment, and the steps that it has made.
    member: Option<(Slot, u64, u64)>,
}

fn plan(_: &Submission, _: &[Finished]) -> Result<Option<Stage>> {
    let work = Work::Tokenizer { samples: Vec::new(), vocabulary: 0 };
    Ok(Some(Stage { name: "train".into(), key: "key".into(), mode: Mode::Gang { steps: 100 }, work }))
}

impl Leader {
    fn start(min_workers: u32) -> Self {
        let core = Core::new(Planner { next_stage: plan, outline: |_| vec!["train"] }, Stored::default(), START);
        let mut leader = Self { core, metrics: ClusterMetrics::new().unwrap(), now: START, member: None };
        let trainer = NodeTrainer { kind: DeviceKind::Cpu, condition: Condition::Ready(None), running: None };
        leader.send(Event::Joined { worker: 0, node: Node { trainers: vec![trainer; 2], ..Node::default() } });
        let job = Job { workers: Some(min_workers), min_workers: Some(min_workers), ..Job::default() };
        let submission = Box::new(Submission { job, ..Default::default() });
        leader.send(Event::Submit { id: "a".into(), submission });
        leader.wait(0.0);
        leader
    }

    fn send(&mut self, event: Event) {
        for effect in self.core.handle(self.now, event) {
            self.metrics.observer().hear(self.now, &effect);
            match effect {
                Effect::Survey { job, .. } => {
                    self.send(Event::Surveyed { job, survey: Box::new(Ok(Default::default())) })
                }
                Effect::Run { slot, ticket, role: Role::Member(_), .. } => self.member = Some((slot, ticket, 0)),
                _ => {}
            }
        }
    }

    fn wait(&mut self, seconds: f64) {
        self.now += seconds;
        self.send(Event::Tick);
        self.metrics.observer().survey(self.now, &self.core);
    }

    /// Each takes a second, and waits a quarter of it for data.
    fn make_steps(&mut self, count: u64) {
        for _ in 0..count {
            self.wait(1.0);
            let (slot, ticket, step) = self.member.as_mut().unwrap();
            *step += 1;
            let seconds = [(Phase::Data, 0.25), (Phase::ForwardBackward, 0.75)];
            let seconds = seconds.map(|(phase, each)| (phase, each * *step as f64)).into();
            let usage = Box::new(Usage { seconds, ..Usage::default() });
            let report = Report::Progress(Progress { step: *step, steps: 100, usage, ..Progress::default() });
            let event = Event::Report { slot: *slot, ticket: *ticket, report };
            self.send(event);
        }
    }

    /// The sum of the series that start so, if there are any.
    fn metric(&self, series: &str) -> Option<f64> {
        let page = TextEncoder::new().encode_to_string(&self.metrics.registry.gather()).unwrap();
        let lines = page.lines().filter(|line| line.starts_with(series));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).reduce(|a, b| a + b)
    }
}

#[test]
fn every_second_of_every_trainer_is_booked_once_and_under_its_cause() {
    let mut leader = Leader::start(1);
    leader.make_steps(5);
    leader.wait(7.0);
    let (slot, ticket, _) = leader.member.unwrap();
    leader.send(Event::Report { slot, ticket, report: Report::Failed { cause: String::new(), fault: Fault::Crash } });
    leader.make_steps(9);

    let lost = |cause| leader.metric(&format!("patois_cluster_lost_seconds_total{{cause=\"{cause}\"")).unwrap();
    let causes = ["regrouping", "recovery", "repeated", "data", "idle"];
    assert_eq!(causes.map(lost), [1.0, 7.0 + 1.0, 4.0, 2.0, leader.now - START]);
    assert_eq!(leader.metric("patois_productive_seconds_total"), Some(6.0));
    assert_eq!(leader.metric("patois_cluster_lost_seconds_total"), Some(2.0 * (leader.now - START) - 6.0));
    assert_eq!(leader.metric("patois_steps_total"), Some(14.0));
    assert_eq!(leader.metric("patois_restarts_total{cause=\"crash\""), Some(1.0));
}

#[test]
fn a_job_has_series_from_its_submission_until_soon_after_its_end_and_totals_stay() {
    let mut leader = Leader::start(1);
    assert_eq!(["patois_steps_total", "patois_restarts_total"].map(|name| leader.metric(name)), [Some(0.0); 2]);
    leader.make_steps(3);
    leader.send(Event::Cancel { id: "a".into() });
    leader.wait(15.0);
    assert_eq!(["patois_steps_total", "patois_job_training"].map(|name| leader.metric(name)), [Some(3.0), Some(0.0)]);
    leader.wait(15.0);
    assert_eq!(leader.metric("patois_steps_total"), None);
    leader.metrics.step_down();
    assert_eq!(leader.metric("patois_jobs"), None);
    assert_eq!(leader.metric("patois_cluster_steps_total"), Some(3.0));
    assert_eq!(leader.metric("patois_cluster_ended_jobs_total{state=\"cancelled\""), Some(1.0));
}

#[test]
fn a_job_that_the_cluster_is_too_small_for_tells_what_is_missing() {
    let mut leader = Leader::start(5);
    leader.wait(60.0);
    assert_eq!(leader.metric("patois_job_missing_trainers"), Some(3.0));
    assert_eq!(leader.metric("patois_queue_wait_seconds"), Some(60.0));
}

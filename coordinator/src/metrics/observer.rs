//! The leader's series, kept from the core's effects and from a look at it a few times a second.

use std::collections::{BTreeMap, HashMap};

use patois_proto::State;
use patois_proto::cluster::WorkerState::{self, *};
use patois_proto::trainer::{Phase, Progress, Role, Usage};

use super::counts::seconds_in;
use super::ledger::{Heading, Ledger};
use super::run::Run;
use super::sheet::{Publish, Sheet};
use crate::core::{Core, Effect, Occupation, Slot, Standing};

/// For which an ended job's series stay, so that a scrape sees its last counts and scores.
const LINGER_SECONDS: f64 = 20.0;
const CONNECTED: [WorkerState; 5] = [Ready, Quarantined, Draining, Drained, Leaving];

#[derive(Default)]
pub struct Observer {
    /// These two last as long as the process.
    cluster: Ledger,
    ended: [u64; State::ALL.len()],
    runs: BTreeMap<String, Run>,
    members: HashMap<Slot, Member>,
    /// `None` on a standby.
    census: Option<Census>,
}

struct Member {
    job: String,
    ticket: u64,
    /// Its last report.
    before: Progress,
    has_stepped: bool,
    /// Its time since that report. The next one tells where it went.
    unbooked: f64,
    /// Its steps up to this one had been made before.
    repeats_until: u64,
}

struct Census {
    time: f64,
    jobs: [usize; State::ALL.len()],
    workers: [usize; CONNECTED.len()],
    /// Busy and idle.
    trainers: (usize, usize),
}

impl Observer {
    pub fn step_down(&mut self) {
        (self.runs, self.members, self.census) = Default::default();
    }

    pub fn run(&mut self, job: &str) -> &mut Run {
        self.runs.entry(job.into()).or_default()
    }

    fn count(&mut self, job: &str, add: impl Fn(&mut Ledger)) {
        add(&mut self.cluster);
        self.runs.get_mut(job).into_iter().for_each(|run| add(&mut run.ledger));
    }

    pub fn hear(&mut self, now: f64, effect: &Effect) {
        match effect {
            Effect::SaveJob(record) if record.status.state.has_ended() => {
                let (state, run) = (record.status.state, self.run(&record.status.id));
                let Standing { stage, step, steps, .. } = run.standing;
                run.stand(now, Standing { state, stage, step, steps, ..Standing::default() });
                self.ended[state as usize] += 1;
            }
            Effect::Run { job, slot, ticket, role: Role::Member(member), .. } => {
                let before = Progress { step: member.first_step(), ..Progress::default() };
                let furthest = self.run(job).furthest;
                self.admit(job, (*slot, *ticket), before, furthest);
            }
            Effect::Progressed { job, slot, ticket, rank, progress, .. } => {
                // What an adopted member did before was counted by an earlier leader, or in an earlier session.
                if self.members.get(slot).is_none_or(|member| member.ticket != *ticket) {
                    self.admit(job, (*slot, *ticket), progress.clone(), 0);
                }
                self.progressed(*slot, *rank, progress);
                if *rank == 0 {
                    self.run(job).step(now, progress);
                }
            }
            Effect::Sampled { job, validations } => self.run(job).validated(validations),
            Effect::Commit { job, .. } => {
                self.run(job).saved = now;
                self.count(job, |ledger| ledger.checkpoints += 1);
            }
            Effect::Restarted { job, fault } => {
                self.run(job).recovering = true;
                self.count(job, |ledger| *ledger.restarts.entry(*fault).or_default() += 1);
                self.dismiss(|_, member| (member.job == *job).then_some(true));
            }
            Effect::Finish { job, .. } => {
                let run = self.run(job);
                (run.recovering, run.furthest) = (false, 0);
            }
            _ => {}
        }
    }

    fn admit(&mut self, job: &str, (slot, ticket): (Slot, u64), before: Progress, repeats_until: u64) {
        let member = Member { job: job.into(), ticket, before, has_stepped: false, unbooked: 0.0, repeats_until };
        if let Some(earlier) = self.members.insert(slot, member) {
            self.book_interlude(&earlier.job, earlier.unbooked, false);
        }
    }

    /// Closes the books of the members for which `has_gone` tells whether their gang broke.
    fn dismiss(&mut self, has_gone: impl Fn(Slot, &Member) -> Option<bool>) {
        let gone = self.members.iter().filter_map(|(&slot, member)| Some((slot, has_gone(slot, member)?)));
        for (slot, broken) in Vec::from_iter(gone) {
            if let Some(member) = self.members.remove(&slot) {
                self.book_interlude(&member.job, member.unbooked, broken);
            }
        }
    }

    fn book_interlude(&mut self, job: &str, seconds: f64, broken: bool) {
        let heading = self.runs.get(job).filter(|_| !broken).map_or(Heading::Recovery, Run::interlude);
        self.count(job, |ledger| ledger.book(heading, seconds));
    }

    /// Divides the member's time since its last report as its own clock did.
    fn progressed(&mut self, slot: Slot, rank: u32, now: &Progress) {
        let Some(member) = self.members.get_mut(&slot) else { return };
        let before = std::mem::replace(&mut member.before, now.clone());
        let phases = Phase::ALL.map(|phase| (phase, seconds_in(phase, &before, now)));
        let measured: f64 = phases.iter().map(|(_, seconds)| seconds).sum();
        let unbooked = if measured > 0.0 { std::mem::take(&mut member.unbooked) } else { 0.0 };
        let repeats = now.step.min(member.repeats_until).saturating_sub(before.step);
        let repeated = unbooked * repeats as f64 / now.step.saturating_sub(before.step).max(1) as f64;
        member.has_stepped = true;
        let job = member.job.clone();
        self.count(&job, |ledger| {
            if rank == 0 {
                ledger.work.add_steps(&before, now);
            }
            ledger.work.add_usage(&before, now);
            ledger.book(Heading::Repeated, repeated);
            for (phase, seconds) in phases.into_iter().filter(|(_, seconds)| *seconds > 0.0) {
                ledger.book(Heading::of(phase), (unbooked - repeated).max(0.0) * seconds / measured);
            }
        });
    }

    pub fn survey(&mut self, now: f64, core: &Core) {
        for (job, standing) in core.standings() {
            self.run(job).stand(now, standing);
        }
        self.runs.retain(|_, run| !run.standing.state.has_ended() || now - run.since < LINGER_SECONDS);
        self.pass_time(self.census.as_ref().map_or(0.0, |last| now - last.time), core);
        let workers = core.workers();
        self.census = Some(Census {
            time: now,
            jobs: State::ALL.map(|state| core.states().filter(|other| *other == state).count()),
            workers: CONNECTED.map(|state| workers.iter().filter(|worker| worker.state == state).count()),
            trainers: core.trainers(),
        });
    }

    fn pass_time(&mut self, seconds: f64, core: &Core) {
        let occupations: HashMap<_, _> = core.occupations().collect();
        self.dismiss(|slot, member| match occupations.get(&slot) {
            Some(Occupation::Member { ticket, .. }) if *ticket == member.ticket => None,
            None | Some(Occupation::Between { broken: true, .. }) => Some(true),
            Some(_) => Some(false),
        });
        for (slot, occupation) in occupations {
            match (occupation, self.members.get_mut(&slot).filter(|member| member.has_stepped)) {
                (_, Some(member)) => member.unbooked += seconds,
                (Occupation::Idle, _) => self.cluster.book(Heading::Idle, seconds),
                (Occupation::Unavailable, _) => self.cluster.book(Heading::Unavailable, seconds),
                (Occupation::Task { job }, _) => self.count(job, |ledger| ledger.book(Heading::Tasks, seconds)),
                (Occupation::Member { job, .. }, _) => self.book_interlude(job, seconds, false),
                (Occupation::Between { job, broken }, _) => self.book_interlude(job, seconds, broken),
            }
        }
    }
}

impl Publish for Observer {
    fn publish(&self, sheet: &mut Sheet) {
        sheet.begin("patois_cluster", &[]);
        self.cluster.publish(sheet, &[&Heading::LOST_BY_JOBS[..], &Heading::LOST_BETWEEN_JOBS].concat());
        for state in State::ALL.into_iter().filter(|state| state.has_ended()) {
            let count = self.ended[state as usize];
            sheet.counter("ended_jobs_total", &[("state", &state.to_string())], count as f64, "Jobs that have ended.");
        }
        let Some(Census { time, jobs, workers, trainers: (busy, idle) }) = self.census else { return };

        sheet.begin("patois", &[]);
        for (state, count) in State::ALL.iter().zip(jobs) {
            sheet.gauge("jobs", &[("state", &state.to_string())], count as f64, "Jobs by state.");
        }
        for (state, count) in CONNECTED.iter().zip(workers) {
            sheet.gauge("workers", &[("state", &state.to_string())], count as f64, "Connected workers by state.");
        }
        for (state, count) in [("busy", busy), ("idle", idle)] {
            sheet.gauge("trainers", &[("state", state)], count as f64, "Trainers, busy or idle.");
        }
        let queued = self.runs.values().filter(|run| run.standing.state == State::Queued && run.since > 0.0);
        let longest = queued.map(|run| time - run.since).fold(0.0, f64::max);
        sheet.gauge("queue_wait_seconds", &[], longest, "The longest wait so far among the queued jobs.");

        let mut devices = HashMap::<&str, Vec<&Usage>>::new();
        for member in self.members.values().filter(|member| member.has_stepped) {
            devices.entry(&member.job).or_default().push(&member.before.usage);
        }
        for (job, run) in &self.runs {
            sheet.begin("patois", &[("run", job)]);
            run.publish(sheet, devices.get(job.as_str()).map_or(&[], Vec::as_slice));
        }
    }
}

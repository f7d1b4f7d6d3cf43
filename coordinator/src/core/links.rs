//! Finding a broken link: when a gang stalls or breaks for no known reason, its workers try to reach each other.

use std::collections::BTreeSet;

use patois_proto::trainer::Fault;

use super::faults::Failure;
use super::{Core, Effect, JobKey, Part, WorkerId};

/// A worker that has not answered by then is about to be lost.
const ANSWER_SECONDS: f64 = 15.0;

pub struct Probe {
    round: u64,
    until: f64,
    awaited: BTreeSet<WorkerId>,
    cuts: Vec<[WorkerId; 2]>,
}

impl Core {
    /// In order of rank.
    fn workers_of(&self, job: JobKey) -> Vec<WorkerId> {
        let mut parts = self.parts_of(job);
        parts.sort_by_key(|&(_, Part::Task(at) | Part::Member(at) | Part::Reserved(at) | Part::Left(at))| at);
        let mut seen = BTreeSet::new();
        parts.into_iter().map(|(slot, _)| slot.worker).filter(|worker| seen.insert(*worker)).collect()
    }

    pub(super) fn probe(&mut self, job: JobKey) {
        let workers = self.workers_of(job);
        if workers.len() < 2 || self.gang(job).probe.is_some() {
            return;
        }
        self.tickets += 1;
        let (round, until) = (self.tickets, self.now + ANSWER_SECONDS);
        for &worker in &workers {
            let others = workers.iter().filter(|&&other| other != worker);
            let addresses = others.map(|other| self.workers[other].node.probe.clone()).collect();
            self.effects.push(Effect::Probe { worker, round, addresses });
        }
        self.gang(job).probe = Some(Probe { round, until, awaited: workers.into_iter().collect(), cuts: Vec::new() });
    }

    pub(super) fn probed(&mut self, worker: WorkerId, round: u64, unreachable: &[String]) {
        let asked = |job: &JobKey| {
            self.jobs[job].gang().and_then(|gang| gang.probe.as_ref()).is_some_and(|probe| probe.round == round)
        };
        let Some(job) = self.trainers_of(worker).filter_map(|(_, trainer)| trainer.duty.as_ref()?.job).find(asked)
        else {
            return;
        };
        let is_cut = |other: &WorkerId| *other != worker && unreachable.contains(&self.workers[other].node.probe);
        let cuts = Vec::from_iter(self.workers_of(job).into_iter().filter(is_cut).map(|other| [worker, other]));
        if let Some(probe) = &mut self.gang(job).probe {
            probe.awaited.remove(&worker);
            probe.cuts.extend(cuts);
        }
    }

    /// Drops few workers that between them have every broken link: those with the most, and of equals the last rank.
    pub(super) fn review_links(&mut self, job: JobKey) {
        if self.gang(job).probe.is_none() {
            return;
        }
        let (now, workers) = (self.now, self.workers_of(job));
        let is_over =
            |probe: &mut Probe| now >= probe.until || workers.iter().all(|worker| !probe.awaited.contains(worker));
        let Some(Probe { mut cuts, .. }) = self.gang(job).probe.take_if(is_over) else { return };
        cuts.retain(|ends| ends.iter().all(|end| workers.contains(end)));
        while !cuts.is_empty() {
            let count = |worker: &&WorkerId| cuts.iter().filter(|ends| ends.contains(worker)).count();
            let Some(&culprit) = workers.iter().max_by_key(count) else { return };
            let own = Vec::from_iter(cuts.extract_if(.., |ends| ends.contains(&culprit)));
            let [from, to] = own[0].map(|end| &self.workers[&end].node);
            let cause = format!("worker {} cannot reach worker {} at {}", from.name, to.name, to.probe);
            let reason = format!("{cause}; {} is taken to be at fault", self.workers[&culprit].node.name);
            self.quarantine(&self.slots_of(culprit), job, reason);
            self.gang(job).failures.push(Failure { fault: Fault::Hang, cause });
            self.abandon(job);
        }
    }
}

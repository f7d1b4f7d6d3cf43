//! Who gets which trainers. Jobs claim theirs strictly by priority and arrival; a gang that has more than is left
//! for it shrinks or stops, and one that is due more grows.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

use patois_job::Mode;
use patois_proto::State;
use patois_proto::cluster::DeviceKind;
use patois_proto::trainer::{Condition, Role};

use super::holders::Holder;
use super::job::{Open, Phase, task_count};
use super::pool::Pool;
use super::{Core, Duty, Effect, JobKey, Part, Slot};

const KINDS: [DeviceKind; 2] = [DeviceKind::Cuda, DeviceKind::Cpu];
/// How long a new gang waits for all the trainers that it is due, before it starts with fewer.
const GATHER_SECONDS: f64 = 10.0;
/// The same for a gang that could grow; and how long state stays unsaved while its job waits.
const LINGER_SECONDS: f64 = 3.0;

/// A pool for each of [`KINDS`].
type Pools = [Pool; 2];

/// Why a job has no trainer.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    Reconnecting,
    SameStage,
    NoWorker,
    TooFew { least: usize, usable: usize },
    Behind { jobs: usize },
    NotFree,
}

impl fmt::Display for Wait {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Reconnecting => write!(to, "the coordinator has just started, and waits for workers to reconnect"),
            Self::SameStage => write!(to, "another job is running the same stage"),
            Self::NoWorker => write!(to, "no worker is connected; start one with `patois worker`"),
            Self::TooFew { usable: 0, .. } => {
                write!(to, "every worker is drained, leaving or in quarantine; see `patois workers`")
            }
            Self::TooFew { least, usable } => write!(
                to,
                "it needs {least} trainers of one kind, and the cluster has {usable} in service; start more workers, \
                 or lower `min_workers`"
            ),
            Self::Behind { jobs } => {
                write!(to, "jobs of higher priority or earlier arrival have the trainers ({jobs} ahead)")
            }
            Self::NotFree => write!(to, "its trainers are starting, or ending other work"),
        }
    }
}

impl Core {
    pub(super) fn schedule(&mut self) {
        // A survey takes an instant, in which other jobs must not take the trainers of the job that asked.
        if self.surveys > 0 {
            return;
        }
        self.review_gangs();
        let (queue, holders) = (self.queue(), self.holders());
        let holders_of = |core: &Self, job| {
            core.jobs[&job].opened().and_then(|open| holders.get(&open.stage.key)).map_or(&[][..], Vec::as_slice)
        };
        let best = queue.iter().filter_map(|&job| Some((job, self.best_holder(job, holders_of(self, job))?)));
        let unsaved = HashMap::from_iter(best.filter(|(_, holder)| holder.unsaved));
        self.advance(&queue, &unsaved);
        if self.surveys > 0 {
            return;
        }
        let mut pools = self.pools(&unsaved);
        let unsaved_keys: HashSet<_> = unsaved.values().map(|holder| &holder.held.key).collect();
        let mut ahead = 0;
        for job in self.queue() {
            // Its gang would supersede state that another job has yet to save.
            let is_others = |open: &&Open| unsaved_keys.contains(&open.stage.key) && !unsaved.contains_key(&job);
            let placed = match self.jobs[&job].opened().filter(|open| !is_others(open)).map(|open| open.stage.mode) {
                None => match self.why_none(self.jobs[&job].sizes().0, &pools) {
                    too_few @ Wait::TooFew { .. } => Err(too_few),
                    _ => Err(Wait::SameStage),
                },
                Some(_) if self.now < self.quiet_until => Err(Wait::Reconnecting),
                Some(Mode::Gang { steps }) => self.place_gang(job, steps, holders_of(self, job), &mut pools),
                Some(mode) => self.deal_tasks(job, task_count(mode), &mut pools),
            };
            let is_idle = self.jobs[&job].slots.is_empty();
            let wait = placed.err().filter(|_| is_idle);
            self.job(job).wait =
                wait.map(|wait| if let Wait::Behind { .. } = wait { Wait::Behind { jobs: ahead } } else { wait });
            ahead += usize::from(!self.jobs[&job].is_held() && !matches!(wait, Some(Wait::TooFew { .. })));
            // A brief wait is no change of state, and a gang that may yet come back still counts as running.
            if !self.jobs[&job].is_held() && !matches!(wait, None | Some(Wait::Reconnecting | Wait::NotFree)) {
                self.set_state(job, State::Queued);
            }
        }
        // A leaver first saves what it alone holds, if there is room.
        let savers = unsaved.iter().filter(|(job, _)| self.jobs[job].full.is_none());
        self.release_leavers(&savers.map(|(_, holder)| holder.slot.worker).collect());
    }

    /// Brings each job to its next open stage, as far as no other work is in that stage's folder.
    fn advance(&mut self, queue: &[JobKey], unsaved: &HashMap<JobKey, Holder>) {
        let mut planned = Vec::new();
        for &job in queue {
            let own = &self.jobs[&job];
            if let Some(damaged) = own.damaged.filter(|_| own.slots.is_empty() && !unsaved.contains_key(&job)) {
                self.rebuild(job, damaged);
            }
            if matches!(self.jobs[&job].phase, Phase::Between) {
                self.plan(job);
            }
            planned.extend(matches!(self.jobs[&job].phase, Phase::Planned(_)).then_some(job));
        }
        if planned.is_empty() {
            return;
        }
        let duties = self.trainers.values().filter_map(|trainer| Some(&trainer.duty.as_ref()?.key));
        let mut busy: HashSet<_> = duties.chain(unsaved.values().map(|holder| &holder.held.key)).collect();
        busy.extend(
            self.jobs.values().filter(|job| job.gang().is_some()).filter_map(|job| Some(&job.opened()?.stage.key)),
        );
        let is_clear = |job| match &self.jobs[&job].phase {
            Phase::Planned(stage) if !busy.contains(&stage.key) => Some((job, stage.clone())),
            _ => None,
        };
        for (job, stage) in Vec::from_iter(planned.into_iter().filter_map(is_clear)) {
            self.effects.push(Effect::Survey { job: self.jobs[&job].id().into(), stage: stage.clone() });
            self.job(job).phase = Phase::Surveying(stage);
            self.surveys += 1;
        }
    }

    fn pools(&self, unsaved: &HashMap<JobKey, Holder>) -> Pools {
        let (mut pools, kept) = (Pools::default(), BTreeSet::from_iter(unsaved.values().map(|holder| holder.slot)));
        for (&slot, trainer) in self.trainers.iter().filter(|(slot, _)| self.is_usable(**slot)) {
            let pool = &mut pools[trainer.kind as usize];
            pool.usable += 1;
            pool.unclaimed += 1;
            if trainer.duty.is_none() && trainer.condition != Condition::Starting && !kept.contains(&slot) {
                pool.add_free(slot);
            }
        }
        pools
    }

    fn why_none(&self, least: usize, pools: &Pools) -> Wait {
        match pools.iter().map(|pool| pool.usable).max().unwrap_or(0) {
            _ if self.workers.is_empty() => Wait::NoWorker,
            usable if usable < least => Wait::TooFew { least, usable },
            _ => Wait::Behind { jobs: 0 },
        }
    }

    /// A task that runs is never preempted.
    fn deal_tasks(&mut self, job: JobKey, tasks: u32, pools: &mut Pools) -> Result<(), Wait> {
        let running = self.parts_of(job);
        for (slot, _) in running.iter().filter(|(slot, _)| self.is_usable(*slot)) {
            pools[self.trainers[slot].kind as usize].claim(1);
        }
        let own = self.job(job);
        let most = if own.is_held() { 0 } else { own.sizes().1 };
        let mut wanted = (tasks as usize - own.open().outputs.len()).min(most).saturating_sub(running.len());
        let mut slots = Vec::new();
        for pool in pools.iter_mut() {
            let count = pool.claim(wanted.min(pool.free));
            slots.extend(pool.take(count));
            wanted -= count;
        }
        let awaited = pools.iter_mut().fold(0, |awaited, pool| awaited + pool.claim(wanted - awaited));
        if slots.is_empty() {
            return Err(if awaited > 0 { Wait::NotFree } else { self.why_none(1, pools) });
        }
        let outputs = &self.job(job).open().outputs;
        let is_left =
            |index: &u32| !outputs.contains_key(index) && running.iter().all(|(_, part)| *part != Part::Task(*index));
        for (slot, index) in Vec::from_iter(slots.into_iter().zip((0..tasks).filter(is_left))) {
            self.tickets += 1;
            self.occupy(job, slot, self.tickets, Part::Task(index));
            self.run(job, slot, Role::Task { index });
        }
        Ok(())
    }

    fn place_gang(&mut self, job: JobKey, steps: u64, holders: &[Slot], pools: &mut Pools) -> Result<(), Wait> {
        let (now, own) = (self.now, &self.jobs[&job]);
        let ((least, most), size) = (own.sizes(), own.gang().map_or(0, |gang| gang.terms.world as usize));
        let kind = KINDS.into_iter().find(|&kind| !own.is_held() && pools[kind as usize].unclaimed >= least);
        let due = kind.map_or(0, |kind| pools[kind as usize].claim(most));
        let short_since = &mut self.job(job).open().short_since;
        *short_since = (size < due).then(|| short_since.unwrap_or(now));
        let waited = now - short_since.unwrap_or(now);
        if size > 0 {
            self.resize(job, kind.map(|kind| (kind, &mut pools[kind as usize])), due, waited);
            return Ok(());
        }

        let (best, own) = (self.best_holder(job, holders), &self.jobs[&job]);
        let generation = own.opened().map_or(0, |open| open.record.generation);
        if now < own.expected_until && generation > best.as_ref().map_or(0, |best| best.held.generation) {
            return Err(Wait::Reconnecting);
        }
        let mut can_donate = false;
        if let Some(kind) = kind {
            let pool = &mut pools[kind as usize];
            let fits = |best: &&Holder| self.is_usable(best.slot) && self.trainers[&best.slot].kind == kind;
            let donor = best.as_ref().filter(fits).filter(|best| pool.remove(best.slot) || best.unsaved);
            let mut slots = Vec::from_iter(donor.map(|donor| donor.slot));
            // Those that were members need no copy of the state, and were placed well once.
            let members = holders.iter().filter(|&&slot| donor.is_some() && pool.remove(slot));
            slots.extend(members.take(due - slots.len()));
            slots.extend(pool.take(due - slots.len()));
            can_donate = donor.is_some();
            let loses_nothing = can_donate || best.as_ref().is_none_or(|best| !best.unsaved);
            let enough = if can_donate || waited >= GATHER_SECONDS { least } else { due };
            if loses_nothing && slots.len() >= enough {
                self.form_gang(job, steps, &slots, donor.map(|donor| donor.held.clone()), false);
                return Ok(());
            }
        }
        let must_save = self.jobs[&job].full.is_none() && (!can_donate || waited >= LINGER_SECONDS);
        if let Some(best) = best.filter(|best| best.unsaved && must_save) {
            self.form_gang(job, steps, &[best.slot], Some(best.held), true);
        }
        Err(if due > 0 { Wait::NotFree } else { self.why_none(least, pools) })
    }

    /// A group cannot change, so the gang stops and the next generation has the new size.
    fn resize(&mut self, job: JobKey, pool: Option<(DeviceKind, &mut Pool)>, due: usize, waited: f64) {
        let own = &self.jobs[&job];
        let Some(gang) = own.gang() else { return };
        let size = gang.terms.world as usize;
        let why = match pool {
            _ if !own.slots.iter().all(|&slot| self.is_usable(slot)) => "as a member must leave",
            None if own.is_held() => "as the job is paused",
            _ if size > due && self.awaits_members() => return,
            None => "as too few trainers are left for it",
            Some((kind, _)) if kind != gang.kind => "to move to another kind of device",
            Some(_) if size > due => "to give trainers to a job that is ahead of it",
            Some((_, pool)) => {
                let free = pool.take(due - size).len();
                if free == 0 || !gang.stepped || (size + free < due && waited < LINGER_SECONDS) {
                    return;
                }
                "to take more trainers"
            }
        };
        if !gang.terms.only_saves {
            self.stop_gang(job, why);
        }
    }

    pub(super) fn occupy(&mut self, job: JobKey, slot: Slot, ticket: u64, part: Part) {
        let now = self.now;
        let open = self.job(job).open();
        open.watch.start(now);
        let key = open.stage.key.clone();
        if self.jobs[&job].slots.is_empty() {
            // What other jobs have seen of this stage is about to go out of date.
            for (_, other) in self.jobs.iter_mut().filter(|(other, _)| **other != job) {
                if let Some(open) = other.opened().filter(|open| open.stage.key == key) {
                    other.phase = Phase::Planned(open.stage.clone());
                }
            }
        }
        self.set_duty(slot, Some(Duty { ticket, job: Some(job), key, part }));
        if self.jobs[&job].record.status.state == State::Queued {
            self.set_state(job, State::Running);
        }
    }

    /// Announces the duty that the trainer has been given.
    pub(super) fn run(&mut self, job: JobKey, slot: Slot, role: Role) {
        let Some(ticket) = self.duty(slot).map(|duty| duty.ticket) else { return };
        let own = self.job(job);
        let (stage, checkpoint_steps) = (own.open().stage.clone(), own.record.submission.job.train.checkpoint_steps);
        let job = own.id().into();
        self.effects.push(Effect::Run { job, slot, ticket, stage, role, checkpoint_steps });
    }
}

//! What the members of a group do: they join, take rank 0's state, step together and leave.

use patois_proto::trainer::{Fault, Held, Progress, Report};
use rand::Rng;
use serde_json::json;

use super::trainer::{Phase, Run};
use super::{Place, World, checkpoint};

const STALL_SECONDS: f64 = 5.0;

impl World {
    fn run_mut(&mut self, place: Place) -> &mut Run {
        self.trainer(place).run.as_mut().unwrap()
    }

    fn report(&mut self, place: Place, report: Report) {
        self.say(place, self.run(place).unwrap().ticket, report);
    }

    /// All that a member does without the others.
    pub(super) fn work_as_member(&mut self, place: Place) {
        let (run, member) = (self.run(place).unwrap(), self.member(place).unwrap());
        let is_broken = || self.broken_groups.contains(&(run.stage.key.clone(), member.generation));
        match run.phase {
            Phase::New => self.load(place),
            Phase::Ending { save } => self.end(place, save),
            _ if run.abandoned => match self.random.random() {
                true => self.close(place, Report::Stopped),
                false => self.fail(place, Fault::Group),
            },
            _ if !self.peers_hang && is_broken() => self.fail(place, Fault::Group),
            _ if self.now >= run.waiting_since + STALL_SECONDS => {
                self.run_mut(place).waiting_since = self.now;
                self.report(place, Report::Stalled);
            }
            _ => {}
        }
    }

    fn load(&mut self, place: Place) {
        let (run, member) = (self.run(place).unwrap(), self.member(place).unwrap().clone());
        let (key, steps) = (run.stage.key.clone(), run.steps());
        let opens = |saved: &&_| self.disk.whole(&key).contains(saved);
        let saved = member.resume.iter().filter(opens).find(|saved| !self.disk.damaged.contains(&saved.folder));
        let held = &mut self.trainer(place).held;
        held.take_if(|held| held.key != key || held.steps != steps || member.donated.is_none());
        let step = match (&member.donated, saved) {
            _ if member.rank > 0 => 0,
            (Some(donated), _) if held.as_ref() != Some(donated) => return self.fail(place, Fault::Crash),
            (Some(donated), _) => donated.step,
            (None, Some(saved)) => saved.step,
            (None, None) if member.resume.is_empty() => 0,
            (None, None) => return self.fail(place, Fault::Hopeless),
        };
        self.run_mut(place).phase = Phase::Joining(step);
        if member.rank == 0 && member.world > 1 {
            self.report(place, Report::Listening { address: format!("g{}", member.generation) });
        }
    }

    fn end(&mut self, place: Place, save: bool) {
        let Held { step, steps, .. } = self.trainer(place).held.clone().unwrap();
        let leads = self.member(place).unwrap().rank == 0;
        if leads && (save || step == steps) && !self.save(place) {
            return;
        }
        let output = if leads { json!(step) } else { json!(null) };
        self.close(place, if step == steps { Report::Done { output } } else { Report::Stopped });
    }

    /// Whether there was room.
    fn save(&mut self, place: Place) -> bool {
        if self.disk.is_full {
            self.fail(place, Fault::DiskFull);
            return false;
        }
        let Held { key, steps, generation, step } = self.trainer(place).held.clone().unwrap();
        let saved = checkpoint(&self.run(place).unwrap().stage, step, generation, step == steps);
        self.disk.checkpoints.entry(key).or_default().push(saved.clone());
        self.report(place, Report::Saved(saved));
        true
    }

    /// In order of rank, if all are there, awake and in reach of each other.
    fn whole_group(&self, of: Place) -> Option<Vec<Place>> {
        let (key, terms) = (&self.run(of)?.stage.key, self.member(of)?);
        let takes_part = |&(machine, index): &Place| {
            let run = self.run((machine, index)).filter(|run| run.stage.key == *key);
            run.is_some_and(|run| !matches!(run.phase, Phase::New | Phase::Ending { .. }))
                && self.member((machine, index)).is_some_and(|member| member.generation == terms.generation)
                && self.machines[machine].trainers[index].frozen_since.is_none()
        };
        let mut group = Vec::from_iter(self.places().into_iter().filter(takes_part));
        group.sort_by_key(|&place| self.member(place).unwrap().rank);
        let is_linked = group.iter().all(|from| group.iter().all(|to| self.reaches(from.0, to.0)));
        (group.len() == terms.world as usize && is_linked).then_some(group)
    }

    pub(super) fn step_gangs(&mut self) {
        for place in self.places() {
            let leads = self.member(place).is_some_and(|member| member.rank == 0);
            let Some(group) = leads.then(|| self.whole_group(place)).flatten() else { continue };
            group.iter().for_each(|&member| self.run_mut(member).waiting_since = self.now);
            match self.run_mut(place).phase {
                Phase::Joining(step) => self.begin_handover(&group, step),
                Phase::Receiving => self.end_handover(&group),
                _ => self.step(&group, &group),
            }
        }
    }

    /// A member that lacks rank 0's state holds nothing from the first byte on.
    fn begin_handover(&mut self, group: &[Place], step: u64) {
        let (run, terms) = (self.run(group[0]).unwrap(), self.member(group[0]).unwrap().clone());
        let state = Held { key: run.stage.key.clone(), steps: run.steps(), generation: terms.generation, step };
        for &place in group {
            let held = &mut self.trainer(place).held;
            *held = (place == group[0] || (held.is_some() && *held == terms.donated)).then(|| state.clone());
            self.run_mut(place).phase = Phase::Receiving;
        }
    }

    fn end_handover(&mut self, group: &[Place]) {
        let state = self.trainer(group[0]).held.clone().unwrap();
        let is_over = state.step == state.steps || self.member(group[0]).unwrap().only_saves;
        for &place in group {
            self.trainer(place).held = Some(state.clone());
            self.run_mut(place).phase = if is_over { Phase::Ending { save: true } } else { Phase::Stepping };
        }
    }

    /// Only `confirmed` learn that the reduction was whole.
    fn step(&mut self, group: &[Place], confirmed: &[Place]) {
        self.steps_made += 1;
        let stopping = group.iter().filter_map(|&place| self.run(place).unwrap().stopping).max();
        for &place in confirmed {
            let trainer = self.trainer(place);
            let held = trainer.held.as_mut().unwrap();
            held.step += 1;
            let (step, steps, own_seconds) = (held.step, held.steps, trainer.pace);
            self.report(place, Report::Progress(Progress { step, steps, own_seconds, ..Progress::default() }));
            let run = self.run_mut(place);
            let is_due = run.checkpoint_steps.is_some_and(|every| step % every == 0);
            if stopping.is_some() || step == steps {
                run.phase = Phase::Ending { save: is_due || stopping == Some(true) };
            } else if is_due && place == group[0] {
                self.save(place);
            }
        }
    }

    /// The trainer dies within a reduction, which only some of the others see through.
    pub fn die_within_step(&mut self, victim: Place, confirms: impl Fn(Place) -> bool) {
        let is_stepping = self.run(victim).is_some_and(|run| run.phase == Phase::Stepping);
        if let Some(group) = self.whole_group(victim).filter(|_| is_stepping) {
            let confirmed = Vec::from_iter(group.iter().copied().filter(|&place| place != victim && confirms(place)));
            self.step(&group, &confirmed);
        }
        self.fail(victim, Fault::Crash);
    }
}

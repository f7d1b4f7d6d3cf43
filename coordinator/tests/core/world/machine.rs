//! Workers, and their sessions with the leader.

use std::collections::VecDeque;

use patois_coordinator::core::{Effect, Event, Slot, WorkerId};
use patois_proto::cluster::{DeviceKind, Node};
use patois_proto::trainer::Report;
use rand::Rng;
use rand::seq::IteratorRandom;

use super::trainer::{Run, Trainer};
use super::{Place, World};

/// One worker's process. Its name is also its probe's address.
pub struct Machine {
    pub name: String,
    pub host: String,
    /// None once it has exited.
    pub trainers: Vec<Trainer>,
    pub is_leaving: bool,
    /// It reaches no leader before then.
    pub away_until: f64,
    session: Option<WorkerId>,
}

/// Each way keeps its order, and is held up until some time.
#[derive(Default)]
pub struct Session {
    machine: usize,
    events: VecDeque<Event>,
    events_from: f64,
    orders: VecDeque<Effect>,
    orders_from: f64,
}

impl Machine {
    pub fn is_alive(&self) -> bool {
        !self.trainers.is_empty()
    }
}

impl World {
    /// It connects in the next round.
    pub fn join(&mut self, kind: DeviceKind, trainers: usize) -> usize {
        let number = self.machines.len();
        let trainers = (0..trainers).map(|_| Trainer::new(kind, self.now)).collect();
        let (name, host) = (format!("w{number}"), format!("h{number}"));
        self.machines.push(Machine { name, host, trainers, is_leaving: false, away_until: 0.0, session: None });
        number
    }

    /// The leader hears of it after `unnoticed` seconds. What is on its way may be lost.
    pub fn disconnect(&mut self, machine: usize, unnoticed: f64) {
        let Some(worker) = self.machines[machine].session.take() else { return };
        self.trace(format_args!("session {worker} of w{machine} ends"));
        let session = self.sessions.get_mut(&worker).unwrap();
        session.events.truncate(self.random.random_range(0..=session.events.len()));
        session.events.push_back(Event::Lost { worker });
        session.events_from = self.now + unnoticed;
        let mut orders = std::mem::take(&mut session.orders);
        orders.truncate(self.random.random_range(0..=orders.len()));
        orders.into_iter().for_each(|order| self.receive(machine, order));
    }

    pub fn cut_off(&mut self, machine: usize, seconds: f64) {
        self.disconnect(machine, 0.0);
        self.machines[machine].away_until = self.now + seconds;
    }

    pub fn kill_machine(&mut self, machine: usize, unnoticed: f64) {
        self.trace(format_args!("w{machine} exits"));
        self.disconnect(machine, unnoticed);
        (0..self.machines[machine].trainers.len()).for_each(|index| drop(self.take_run((machine, index))));
        self.machines[machine].trainers.clear();
    }

    /// As SIGTERM does.
    pub fn signal(&mut self, machine: usize) {
        let Machine { trainers, is_leaving, .. } = &mut self.machines[machine];
        *is_leaving = true;
        trainers.iter_mut().filter_map(|trainer| trainer.run.as_mut()).for_each(|run| run.stop(true));
        self.tell(machine, |worker| Event::Leaving { worker });
    }

    /// Holds up what the machine says, and what it is told, for so many seconds.
    pub fn delay(&mut self, machine: usize, events: f64, orders: f64) {
        if let Some(session) = self.machines[machine].session.and_then(|worker| self.sessions.get_mut(&worker)) {
            (session.events_from, session.orders_from) = (self.now + events, self.now + orders);
        }
    }

    pub fn say(&mut self, (machine, index): Place, ticket: u64, report: Report) {
        self.tell(machine, |worker| Event::Report { slot: Slot { worker, index: index as u32 }, ticket, report });
    }

    fn tell(&mut self, machine: usize, event: impl FnOnce(WorkerId) -> Event) {
        if let Some(worker) = self.machines[machine].session {
            self.sessions.get_mut(&worker).unwrap().events.push_back(event(worker));
        }
    }

    pub(super) fn post(&mut self, worker: WorkerId, order: Effect) {
        let is_open = |session: &&mut Session| self.machines[session.machine].session == Some(worker);
        if let Some(session) = self.sessions.get_mut(&worker).filter(is_open) {
            session.orders.push_back(order);
        }
    }

    pub(super) fn reaches(&self, from: usize, to: usize) -> bool {
        self.machines[to].is_alive() && !self.cuts.contains(&[from.min(to), from.max(to)])
    }

    pub(super) fn connect(&mut self) {
        for number in 0..self.machines.len() {
            let machine = &self.machines[number];
            if machine.session.is_some() || !machine.is_alive() {
                continue;
            }
            if machine.is_leaving && machine.trainers.iter().all(|trainer| trainer.run.is_none()) {
                self.kill_machine(number, 0.0);
            } else if self.has_leader() && self.now >= machine.away_until {
                self.open_session(number);
            }
        }
    }

    fn open_session(&mut self, number: usize) {
        self.sessions_opened += 1;
        let (worker, machine) = (self.sessions_opened, &mut self.machines[number]);
        machine.session = Some(worker);
        let (name, host, trainers) = (machine.name.clone(), machine.host.clone(), machine.trainers.iter());
        let trainers = trainers.map(Trainer::describe).collect();
        let node = Node { probe: name.clone(), name, host, instance: number as u64, metrics: None, trainers };
        let events = VecDeque::from_iter(machine.is_leaving.then_some(Event::Leaving { worker }));
        self.sessions.insert(worker, Session { machine: number, events, ..Session::default() });
        self.send(Event::Joined { worker, node });
    }

    /// Delivers all that is not held up, and the answers to it.
    pub(super) fn exchange(&mut self) {
        loop {
            let now = self.now;
            let has_event = |session: &Session| !session.events.is_empty() && now >= session.events_from;
            let has_order = |session: &Session| !session.orders.is_empty() && now >= session.orders_from;
            let due = self.sessions.iter_mut().filter(|(_, session)| has_event(session) || has_order(session));
            let Some((&worker, session)) = due.choose(&mut self.random) else { return };
            if has_order(session) && (!has_event(session) || self.random.random()) {
                let (machine, order) = (session.machine, session.orders.pop_front().unwrap());
                self.receive(machine, order);
            } else {
                let event = session.events.pop_front().unwrap();
                if matches!(event, Event::Lost { .. }) {
                    self.sessions.remove(&worker);
                }
                self.send(event);
            }
        }
    }

    fn receive(&mut self, machine: usize, order: Effect) {
        match order {
            Effect::Run { job, slot, ticket, stage, role, checkpoint_steps } => {
                let mut run = Run::new(job, ticket, stage, role, checkpoint_steps, self.now);
                if self.machines[machine].is_leaving {
                    run.stop(true);
                }
                let earlier = self.trainer((machine, slot.index as usize)).run.replace(run);
                assert!(earlier.is_none(), "a trainer has two duties");
            }
            Effect::Order { slot, ticket, order } => self.obey((machine, slot.index as usize), ticket, order),
            Effect::Probe { round, addresses: mut unreachable, .. } => {
                let number = |name: &String| self.machines.iter().position(|other| other.name == *name).unwrap();
                unreachable.retain(|address| !self.reaches(machine, number(address)));
                self.tell(machine, |worker| Event::Probed { worker, round, unreachable });
            }
            Effect::Release { .. } => self.disconnect(machine, 0.0),
            _ => unreachable!("{order:?} is no order"),
        }
    }
}
